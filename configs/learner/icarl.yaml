name: icarl
implementation: icarl

name: independent
implementation: independent

name: ewc
implementation: ewc

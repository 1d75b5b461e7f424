name: gen
implementation: gen

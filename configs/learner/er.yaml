name: er
implementation: er

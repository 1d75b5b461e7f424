name: online
implementation: online

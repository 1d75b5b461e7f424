name: mer
implementation: mer

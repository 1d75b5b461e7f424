name: mer_mir
implementation: mer_mir

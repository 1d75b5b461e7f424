name: ae_mir
implementation: ae_mir

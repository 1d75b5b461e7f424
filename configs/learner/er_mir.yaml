name: er_mir
implementation: er_mir

name: gen_mir
implementation: gen_mir

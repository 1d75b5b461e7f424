name: mer_one_batch
implementation: mer_one_batch

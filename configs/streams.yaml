defaults:
  - streams_settings
  - shared/launch
  - benchmark: split_mnist
  - learner: er_mir
  - _self_
  - override hydra/launcher: this_machine
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

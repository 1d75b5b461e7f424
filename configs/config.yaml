defaults:
  - run_settings
  - env: catcher
  - tasks: paper
  - obs: state
  - agent: mer_dqn
  - _self_
  - override hydra/launcher: this_machine
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

# everplay makes its own run folders: Hydra's are named by the second, and collide.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${sweep_folder:${out}}
    subdir: .
  job:
    name: everplay

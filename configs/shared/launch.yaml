# @package _global_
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

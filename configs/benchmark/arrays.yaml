# @package _global_
benchmark:
  name: arrays
  dataset: arrays
  network: mlp
  width: 400

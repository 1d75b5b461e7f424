# @package _global_
benchmark:
  name: folder
  dataset: folder
  network: resnet
  width: 20
  black: -1

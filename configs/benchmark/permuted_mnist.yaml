# @package _global_
defaults:
  - /shared/mir_protocol

memory_slots: 500
examples_per_task: 1010
benchmark:
  name: permuted_mnist
  dataset: mnist
  change: permutations
  tasks: 10
  first_unchanged: true
  network: mlp
  width: 400

# @package _global_
defaults:
  - /shared/mir_protocol

memory_slots: 500
examples_per_task: 1010
benchmark:
  name: split_mnist
  dataset: mnist
  network: mlp
  width: 400
  tuned:
    online: {learning_rate: 0.1}
    er: {learning_rate: 0.1}
    icarl: {learning_rate: 0.1}

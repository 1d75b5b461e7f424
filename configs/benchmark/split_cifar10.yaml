# @package _global_
defaults:
  - /shared/mir_protocol

memory_slots: 1000
benchmark:
  name: split_cifar10
  dataset: cifar10
  network: resnet
  width: 20
  black: -1
  tuned:
    any: {criterion: 1}
    online: {learning_rate: 0.1}
    er_plus: {iterations: 1, replayed: 60, augment: crop_flip, mixup: 0.5}
    er: {learning_rate: 0.1}
    er_mir: {learning_rate: 0.05}  # as an author advises: the published 0.1 fell short in reruns

# @package _global_
defaults:
  - /shared/mir_protocol

memory_slots: 10_000
benchmark:
  name: split_mini_imagenet
  dataset: mini_imagenet
  classes_per_task: 5
  network: resnet
  width: 20
  black: -1
  tuned:
    any: {candidates: 25, criterion: 1}
    online: {learning_rate: 0.1}
    er_plus: {iterations: 1, replayed: 60, augment: crop_flip, mixup: 0.5}
    er: {learning_rate: 0.1, iterations: 3}

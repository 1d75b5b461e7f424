# @package _global_
defaults:
  - /shared/mer_protocol

examples_per_task: 200
benchmark:
  name: mnist_many_permutations
  change: permutations
  tasks: 100
  tuned:
    er_plus: {iterations: 1, augment: none}
    online: {learning_rate: 0.003}
    task_input: {learning_rate: 0.01}
    ewc: {learning_rate: 0.003, strength: 1}
    gem:
      5120: {learning_rate: 0.01, margin: 0}
      500: {learning_rate: 0.003, margin: 0.1}
    er:
      5120: {learning_rate: 0.1, replayed: 25}
      500: {learning_rate: 0.1, replayed: 25}
    er_tasks:
      5120: {learning_rate: 0.003, replayed: 10}
      500: {learning_rate: 0.01, replayed: 5}
    mer:
      5120: {learning_rate: 0.1, within_rate: 0.01, replayed: 5, batches: 10}
      500: {learning_rate: 0.03, within_rate: 0.03, replayed: 5, batches: 10}
    mer_one_batch:
      5120: {learning_rate: 0.03, across_rate: 0.1, replayed: 25}
      500: {learning_rate: 0.1, across_rate: 0.03, replayed: 5}
    mer_boosted:
      5120: {learning_rate: 0.03, across_rate: 0.03, replayed: 100, boost: 10}
      500: {learning_rate: 0.03, across_rate: 0.03, replayed: 5, boost: 10}

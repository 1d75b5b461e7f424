# @package _global_
defaults:
  - /shared/mer_protocol

benchmark:
  name: mnist_rotations
  change: rotations
  tuned:
    online: {learning_rate: 0.0003}
    er_plus: {iterations: 1}
    reptile: {across_rate: 0.03}
    ewc: {learning_rate: 0.001, strength: 100}
    gem:
      5120: {learning_rate: 0.01, margin: 1}
      500: {learning_rate: 0.01, margin: 0}
      200: {learning_rate: 0.01, margin: 0}
    er:
      5120: {learning_rate: 0.1, replayed: 25}
      500: {learning_rate: 0.1, replayed: 5}
      200: {learning_rate: 0.1, replayed: 10}
    er_tasks:
      5120: {learning_rate: 0.03, replayed: 100}
      500: {learning_rate: 0.01, replayed: 100}
      200: {learning_rate: 0.01, replayed: 50}
    mer:
      5120: {learning_rate: 0.03, within_rate: 0.03, replayed: 100, batches: 10}
      500: {learning_rate: 0.1, within_rate: 0.01, replayed: 10, batches: 10}
      200: {learning_rate: 0.1, within_rate: 0.01, replayed: 10, batches: 5}
    mer_one_batch:
      5120: {learning_rate: 0.03, across_rate: 0.1, replayed: 100}
      500: {learning_rate: 0.1, across_rate: 0.03, replayed: 10}
      200: {learning_rate: 0.1, across_rate: 0.03, replayed: 25}
    mer_boosted:
      5120: {learning_rate: 0.03, across_rate: 0.03, replayed: 100, boost: 5}
      500: {learning_rate: 0.03, across_rate: 0.03, replayed: 50, boost: 5}
      200: {learning_rate: 0.03, across_rate: 0.03, replayed: 50, boost: 5}

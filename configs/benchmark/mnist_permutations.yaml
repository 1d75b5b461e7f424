# @package _global_
defaults:
  - /shared/mer_protocol

benchmark:
  name: mnist_permutations
  change: permutations
  tuned:
    er_plus: {iterations: 1, augment: none}
    online: {learning_rate: 0.003}
    ewc: {learning_rate: 0.01, strength: 10}
    gem:
      5120: {learning_rate: 0.01, margin: 1}
      500: {learning_rate: 0.01, margin: 1}
      200: {learning_rate: 0.01, margin: 0}
    er:
      5120: {learning_rate: 0.1, replayed: 25}
      500: {learning_rate: 0.1, replayed: 10}
      200: {learning_rate: 0.1, replayed: 10}
    er_tasks:
      5120: {learning_rate: 0.01, replayed: 25}
      500: {learning_rate: 0.01, replayed: 25}
      200: {learning_rate: 0.01, replayed: 10}
    mer:
      5120: {learning_rate: 0.03, within_rate: 0.03, replayed: 100, batches: 10}
      500: {learning_rate: 0.03, within_rate: 0.03, replayed: 25, batches: 10}
      200: {learning_rate: 0.03, within_rate: 0.03, replayed: 10, batches: 10}
    mer_one_batch:
      5120: {learning_rate: 0.03, across_rate: 0.1, replayed: 50}
      500: {learning_rate: 0.03, across_rate: 0.3, replayed: 10}
      200: {learning_rate: 0.1, across_rate: 0.03, replayed: 5}
    mer_boosted:
      5120: {learning_rate: 0.01, across_rate: 0.1, replayed: 100, boost: 10}
      500: {learning_rate: 0.01, across_rate: 0.1, replayed: 25, boost: 10}
      200: {learning_rate: 0.03, across_rate: 0.1, replayed: 5, boost: 2}

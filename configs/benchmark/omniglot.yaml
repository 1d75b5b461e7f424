# @package _global_
memory_slots: 5120
benchmark:
  name: omniglot
  dataset: omniglot
  change: alphabets
  heads: true
  batch_size: 1
  network: conv4
  width: 64
  validation_share: 0.1
  tuned:
    any: {distinct: false, separate_means: false, learning_rate: 0.01}
    er: {learning_rate: 0.03}
    mer: {learning_rate: 0.03, within_rate: 0.3, batches: 1}

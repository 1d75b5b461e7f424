# @package _global_
# The MER paper's MNIST benchmarks. docs/methods.md says where the tuned values come from.
memory_slots: 5120
examples_per_task: 1000
benchmark:
  dataset: mnist
  tasks: 20
  batch_size: 1
  network: glorot_mlp
  width: 100
  tuned:
    any: {distinct: false, separate_means: false}
    independent: {learning_rate: 0.01}
    iid_online: {learning_rate: 0.01}
    task_input: {learning_rate: 0.003}
    reptile: {learning_rate: 0.01, across_rate: 0.3}
    mer_mir: {candidates: 200}

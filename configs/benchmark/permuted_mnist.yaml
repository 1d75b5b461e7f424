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
  network: ${oc.select:benchmark.tuned.networks.${learner.implementation},mlp}
  width: 400
  tuned:
    networks: {gen: gated_mlp, gen_mir: gated_mlp}
    gen: {learning_rate: 0.1, replay_weight: 2, depth: 1, beta: 0.2, warm_up: 250}
    gen_mir:
      iterations: 15
      search_generator: false  # as in the paper's Table 1
      search_steps: 2
      kl_weight: 0.1
      entropy_weight: 1
    er_plus: {learning_rate: 0.2, augment: none}

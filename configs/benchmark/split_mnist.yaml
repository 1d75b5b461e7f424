# @package _global_
defaults:
  - /shared/mir_protocol

memory_slots: 500
examples_per_task: 1010
benchmark:
  name: split_mnist
  dataset: mnist
  network: ${oc.select:benchmark.tuned.networks.${learner.implementation},mlp}
  width: 400
  tuned:
    networks: {gen: gated_mlp, gen_mir: gated_mlp}
    online: {learning_rate: 0.1}
    er: {learning_rate: 0.1}
    er_ace: {learning_rate: 0.1}
    der_pp: {learning_rate: 0.1, logit_weight: 1, label_weight: 1}
    er_plus: {learning_rate: 0.2, iterations: 10}
    icarl: {learning_rate: 0.1}

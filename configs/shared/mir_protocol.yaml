# @package _global_
# The MIR paper's benchmarks, as its authors' code runs them.
benchmark:
  batch_size: 10
  always_hold_out: true
  tuned:
    any: {replay_from: past_tasks}
    ewc: {learning_rate: 0.05}
    gem: {learning_rate: 0.1, margin: 1}
    er_ace: {replay_from: all}
    der_pp: {replay_from: all}

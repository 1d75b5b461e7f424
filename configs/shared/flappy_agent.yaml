# @package _global_
# These gain on Flappy Bird, and together lose on Catcher.
agent:
  n_steps: 6
  target_update_interval: 100
  exploration_final_eps: 0.04

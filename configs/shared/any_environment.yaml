# @package _global_
# These episodes are stepped one by one in Python, so each costs far more than a game's.
evaluation:
  episodes: 5
  points_per_task: 2

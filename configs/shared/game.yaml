# @package _global_
# What both games share. Their rewards have a known size, once the −5 for losing is clipped.
agent:
  reward_floor: -1
  reward_scale: 1

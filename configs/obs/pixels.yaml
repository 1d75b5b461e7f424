# @package _global_
# The MER paper's set-up: four 84×84 frames and the 2015 Atari network.
obs:
  name: pixels
  kind: pixels
  frame_size: 84
  frame_stack: 4
agent:
  policy: CnnPolicy
  shared_frames: true
  n_steps: 1
evaluation:
  episodes: 5
  points_per_task: 2

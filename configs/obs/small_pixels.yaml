# @package _global_
# Small frames and a fully connected network, which the compiled engine runs.
obs:
  name: small_pixels
  kind: pixels
  frame_size: 32
  frame_stack: 2
agent:
  shared_frames: true
evaluation:
  episodes: 10
  points_per_task: 2

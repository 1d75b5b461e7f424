defaults:
  - /shared/game@_global_
  - /shared/flappy_agent@_global_

name: flappy
id: everplay/FlappyBird-v0
backend: native
schedule:
  - pipe_gap: 100
  - pipe_gap: 95
  - pipe_gap: 90
  - pipe_gap: 85
  - pipe_gap: 80
  - pipe_gap: 75

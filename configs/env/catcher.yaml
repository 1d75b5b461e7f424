defaults:
  - /shared/game@_global_

name: catcher
id: everplay/Catcher-v0
backend: native
size: 640
# One more pixel per frame in each task.
schedule:
  - fall_speed: 0.608
  - fall_speed: 0.638
  - fall_speed: 0.668
  - fall_speed: 0.698
  - fall_speed: 0.728
  - fall_speed: 0.758

defaults:
  - /shared/any_environment@_global_

name: gym
id: CartPole-v1
# The schedule for each id that has one. Any other id plays a single task, or tasks=custom.
schedules:
  CartPole-v1:
    - length: 0.25
    - length: 0.5
    - length: 1.0
    - length: 1.5
    - length: 2.0
    - length: 3.0

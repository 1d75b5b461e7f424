defaults:
  - /shared/any_environment@_global_

name: gym
id: CartPole-v1
# The schedule for each id that has one. Any other id plays a single task, or tasks=custom.
schedules:
  # CartPole works out polemass_length only when it is built, so it must change with length.
  CartPole-v1:
    - {name: length=0.25, length: 0.25, polemass_length: 0.025}
    - {name: length=0.5, length: 0.5, polemass_length: 0.05}
    - {name: length=1, length: 1.0, polemass_length: 0.1}
    - {name: length=1.5, length: 1.5, polemass_length: 0.15}
    - {name: length=2, length: 2.0, polemass_length: 0.2}
    - {name: length=3, length: 3.0, polemass_length: 0.3}

name: hardest_dqn
implementation: hardest.HardestDQN

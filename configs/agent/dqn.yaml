name: dqn
implementation: everplay.agents.FIFODQN

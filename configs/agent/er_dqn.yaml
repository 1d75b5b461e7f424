name: er_dqn
implementation: everplay.agents.ERDQN

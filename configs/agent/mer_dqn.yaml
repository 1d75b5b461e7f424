name: mer_dqn
implementation: everplay.agents.MERDQN

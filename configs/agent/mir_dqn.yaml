name: mir_dqn
implementation: everplay.agents.MIRDQN

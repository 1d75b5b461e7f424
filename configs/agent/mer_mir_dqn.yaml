name: mer_mir_dqn
implementation: everplay.agents.MERMIRDQN

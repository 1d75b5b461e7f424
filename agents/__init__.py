"""DQN agents that keep learning, as Stable-Baselines3 classes."""

from everplay.agents.base import ReplayDQN
from everplay.agents.buffer import ReservoirReplayBuffer
from everplay.agents.dqn import ERDQN, FIFODQN, MERDQN, MERMIRDQN, MIRDQN

__all__ = [
    "ERDQN",
    "FIFODQN",
    "MERDQN",
    "MERMIRDQN",
    "MIRDQN",
    "ReplayDQN",
    "ReservoirReplayBuffer",
]

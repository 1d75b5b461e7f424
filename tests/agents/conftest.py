import gymnasium as gym
import numpy as np
import pytest


class Counting(gym.Env):
    """Observes its frame number plus `offset`, pays that number, and ends after `length` frames."""

    observation_space = gym.spaces.Box(0, 1e6, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, length=5, terminal=True, offset=0):
        self.length, self.terminal, self.offset = length, terminal, offset
        self.seen = np.zeros(1, np.float32)  # reused, as careless environments do

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frame, self.seen[0] = 0, self.offset
        return self.seen, {}

    def step(self, action):
        self.frame += 1
        self.seen[0], over = self.offset + self.frame, self.frame == self.length
        return self.seen, float(self.frame), over and self.terminal, over and not self.terminal, {}


@pytest.fixture
def counting():
    return Counting


@pytest.fixture
def transitions():
    def listed(buffer):
        rows = buffer.memory.rows(np.arange(buffer.size()))
        columns = [
            rows[name].ravel() for name in ("observation", "following", "reward", "discount")
        ]
        return np.column_stack(columns).tolist()

    return listed


@pytest.fixture
def weights():
    return lambda module: np.concatenate([p.detach().numpy().ravel() for p in module.parameters()])

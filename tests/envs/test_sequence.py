import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from everplay.envs import DriftingSequence, TaskSequence
from everplay.envs.sequence import set_attributes


class Constant(gym.Env):
    observation_space = gym.spaces.Box(0, 100, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, value):
        self.value = value

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([self.value]), {}

    def step(self, action):
        return np.float32([self.value]), 0.0, False, False, {}


def play(sequence, frames):
    sequence.reset(seed=0)
    values, cuts = [], []
    for frame in range(1, frames + 1):
        observation, _, terminated, truncated, info = sequence.step(0)
        assert not terminated and info == {}
        values.append(observation.item())
        if truncated:
            cuts.append(frame)
            sequence.reset()
    return values, cuts


def test_a_switch_truncates_and_the_last_task_goes_on():
    one, two = Constant(1), Constant(2)
    assert play(TaskSequence([one, two, one], 2), 9) == ([1, 1, 2, 2, 1, 1, 1, 1, 1], [2, 4])


def test_mixed_tasks_take_turns():
    sequence = TaskSequence([Constant(1), Constant(2)], 100, mixed_every=2)
    assert play(sequence, 6) == ([1, 1, 2, 2, 1, 1], [2, 4, 6])


def test_drift_glides_through_each_value_with_no_boundary():
    tasks = [Constant(10), Constant(30)]
    sequence = DriftingSequence(Constant(0), {"value": [10, 30]}, tasks, 4)
    assert play(sequence, 9) == ([10, 10, 10, 15, 20, 25, 30, 30, 30], [])


def test_one_seed_fixes_every_task():
    def starts(seed):
        sequence = TaskSequence([gym.make("CartPole-v1") for _ in range(3)], 1)
        seen = [sequence.reset(seed=seed)[0]]
        for _ in range(2):
            sequence.step(0)
            seen.append(sequence.reset()[0])
        return np.array(seen)

    assert (starts(0) == starts(0)).all() and (starts(0) != starts(1)).all()
    assert len(np.unique(starts(0), axis=0)) == 3


def test_is_a_valid_environment():
    tasks = [gym.make("everplay/FlappyBird-v0", pipe_gap=gap) for gap in (100, 80)]
    check_env(TaskSequence(tasks, 1000), skip_render_check=True)


def test_attributes_reach_the_inner_environment():
    env = gym.make("CartPole-v1")
    set_attributes(env, {"length": 2.0})
    assert env.unwrapped.length == 2.0
    with pytest.raises(ValueError, match=r"no attribute 'lenght'.*length"):
        set_attributes(env, {"lenght": 2.0})


def test_refuses_what_cannot_be_a_sequence():
    with pytest.raises(ValueError, match="observation_space of task 2"):
        TaskSequence([gym.make("CartPole-v1"), gym.make("Acrobot-v1")], 10)
    with pytest.raises(ValueError, match="frames_per_task"):
        TaskSequence([Constant(1)], 0)
    with pytest.raises(ValueError, match="at least one"):
        TaskSequence([], 10)

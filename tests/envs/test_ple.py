import copy
import importlib.util
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import everplay.envs  # noqa: F401
from everplay.envs import physics

needs_ple = pytest.mark.skipif(not importlib.util.find_spec("ple"), reason="PLE is not installed")


def test_says_how_to_get_ple(monkeypatch):
    monkeypatch.setitem(sys.modules, "ple", None)
    with pytest.raises(ImportError, match="git clone"):
        gym.make("everplay/PLECatcher-v0")


@needs_ple
@pytest.mark.parametrize("settings", [{}, {"obs": "pixels", "controls": 1}])
@pytest.mark.parametrize("game", ["Catcher", "FlappyBird"])
def test_has_the_interface_of_our_games(game, settings):
    env = gym.make(f"everplay/PLE{game}-v0", **settings)
    check_env(env.unwrapped)
    assert env.observation_space == gym.make(f"everplay/{game}-v0", **settings).observation_space
    env.reset(seed=1), env.step(0)
    twin = copy.deepcopy(env)
    env.reset(seed=2), twin.reset(seed=2)
    for _ in range(20):  # interleaved, which PLE's shared display and event queue would mix up
        np.testing.assert_array_equal(env.step(1)[0], twin.step(1)[0])


@needs_ple
@pytest.mark.parametrize(
    ("game", "settings"),
    [("Catcher", {"fall_speed": 0.7, "controls": 4}), ("FlappyBird", {"pipe_gap": 130})],
)
def test_plays_like_our_games_given_the_same_spawns(game, settings):
    real = gym.make(f"everplay/PLE{game}-v0", **settings).unwrapped
    ours = gym.make(f"everplay/{game}-v0", **settings).unwrapped
    row, rng, points = ours._arcade.rows[0], np.random.default_rng(0), 0
    for seed in range(20):
        real.reset(seed=seed), ours.reset(seed=seed)
        over = False
        while not over and real.points < 10:
            state = real.game_state()
            if game == "Catcher":
                row[physics.FRUIT_X], row[physics.FRUIT_Y] = state["fruit_x"], state["fruit_y"]
                action = rng.integers(3)
            else:
                row[physics.PIPE_TOP :][:3] = [pipe.gap_start for pipe in real._ple.pipe_group]
                action = int(state["player_y"] < state["next_pipe_bottom_y"] - 50)
            theirs, mine = real.step(action), ours.step(action)
            assert theirs[1:4] == mine[1:4] and real.points == ours.points
            if not theirs[1]:
                np.testing.assert_array_equal(theirs[0], mine[0])
            over = theirs[2]
        points += real.points
    assert points > 10

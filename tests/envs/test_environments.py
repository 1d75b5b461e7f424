import copy
import itertools
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as sb3_check_env
from stable_baselines3.common.evaluation import evaluate_policy

from everplay.envs.vector import GameVectorEnv

GAMES = ["everplay/Catcher-v0", "everplay/FlappyBird-v0"]
VARIANTS = [{}, {"controls": 3}, {"obs": "pixels", "controls": 1}]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("settings", VARIANTS)
@pytest.mark.parametrize("game", GAMES)
def test_passes_both_checkers(game, settings):
    check_env(gym.make(game, **settings).unwrapped)
    sb3_check_env(gym.make(game, **settings))


def test_stock_ppo_learns_flappy_bird():
    model = PPO("MlpPolicy", GAMES[1], n_steps=512, n_epochs=4, learning_rate=2e-3, seed=0)

    def survival():
        return np.mean(evaluate_policy(model, model.env, 20, False, return_episode_rewards=True)[1])

    before = survival()
    model.learn(15_000)
    assert survival() > before + 5


@pytest.mark.parametrize("settings", [*VARIANTS, {"max_episode_steps": 20}])
@pytest.mark.parametrize("game", GAMES)
def test_the_native_vector_env_equals_gymnasiums(game, settings):
    native, plain = gym.make_vec(game, 3, **settings), gym.make_vec(game, 3, "sync", **settings)
    assert isinstance(native, GameVectorEnv)
    np.testing.assert_array_equal(native.reset(seed=5)[0], plain.reset(seed=5)[0])
    native.action_space.seed(0)
    ends = 0
    for _ in range(400):
        actions = native.action_space.sample()
        ours, theirs = native.step(actions), plain.step(actions)
        for mine, other in zip(ours[:4], theirs[:4], strict=True):
            np.testing.assert_array_equal(mine, other)
        assert ours[0] in native.observation_space
        ends += (ours[2] | ours[3]).sum()
    assert ends > 3


def test_controls_remap_the_actions_and_show_a_cue():
    moves = []
    for scheme in range(6):
        env = gym.make(GAMES[0], controls=scheme)
        effects = []
        for action in range(3):
            assert env.reset(seed=0)[0][4:].tolist() == np.eye(6)[scheme].tolist()
            effects.append(np.sign(env.step(action)[0][1]))
        moves.append(tuple(effects))
    assert moves[0] == (-1, 1, 0) and set(moves) == set(itertools.permutations((-1, 0, 1)))
    flaps = [gym.make(GAMES[1], controls=scheme).unwrapped.game.effects for scheme in range(6)]
    assert flaps == [(0, 1), (1, 0)] * 3


@pytest.mark.parametrize("game", GAMES)
def test_pixels_stack_the_frames_and_draw_the_cue(game):
    env = gym.make(game, obs="pixels")
    first = env.reset(seed=0)[0]
    assert first.shape == (4, 84, 84) and first.dtype == np.uint8 and (first == first[0]).all()
    second, third = env.step(1)[0], env.step(1)[0]
    assert (third[:3] == second[1:]).all() and (third[3] != second[3]).any()
    cued = [gym.make(game, obs="pixels", controls=c).reset(seed=0)[0] for c in range(6)]
    assert len({frame.tobytes() for frame in [first, *cued]}) == 7


def test_a_frame_has_as_much_light_as_the_paddle_has_area():
    frame = gym.make(GAMES[0], obs="pixels", frame_size=32).reset(seed=0)[0][-1]
    assert frame.sum() / 255 == pytest.approx(128 * 26 * (32 / 640) ** 2, rel=0.01)


@pytest.mark.parametrize(("game", "shape"), [(GAMES[0], (640, 640, 3)), (GAMES[1], (512, 288, 3))])
def test_renders_a_moving_picture(game, shape):
    env = gym.make(game, render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    env.step(0)
    assert before.shape == shape and (env.render() != before).any()


def test_a_window_does_not_stand_in_the_way_of_a_copy():
    env = gym.make(GAMES[1], render_mode="human")
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    np.testing.assert_array_equal(twin.step(0)[0], env.step(0)[0])
    env.close(), twin.close()


def test_playing_imports_neither_pygame_nor_torch():
    script = (
        "import sys, gymnasium, everplay.envs\n"
        "env = gymnasium.make('everplay/Catcher-v0', obs='pixels'); env.reset(); env.step(0)\n"
        "assert not {'pygame', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("game", "settings", "words"),
    [
        (GAMES[1], {"pipe_gap": 20}, "bird is 24 pixels tall"),
        (GAMES[1], {"pipe_gap": float("nan")}, "pipe_gap"),
        (GAMES[1], {"gap": 90}, "Choose from: .*pipe_gap"),
        (GAMES[0], {"fall_speed": 0}, "fall_speed"),
        (GAMES[0], {"size": 4}, "size"),
        (GAMES[0], {"controls": 6}, "controls"),
        (GAMES[0], {"obs": "rgb"}, "state, pixels"),
    ],
)
def test_refuses_impossible_settings(game, settings, words):
    with pytest.raises(ValueError, match=words):
        gym.make(game, **settings)


@pytest.mark.parametrize("action", [-1, 3])
def test_refuses_an_action_that_does_not_exist(action):
    env = gym.make(GAMES[0]).unwrapped
    env.reset(seed=0)
    with pytest.raises(ValueError, match="from 0 to 2"):
        env.step(action)

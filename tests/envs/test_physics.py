import gzip
import json
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import everplay.envs  # noqa: F401
from everplay.envs import physics

TRACES = Path(os.environ.get("EVERPLAY_DATA", "missing"), "ple_traces").resolve()


def started(name, **settings):
    env = gym.make(f"everplay/{name}-v0", **settings).unwrapped
    env.reset(seed=0)
    return env, env._arcade.rows[0]


def state(env):
    return list(env.game_state().values())


def load_trace(name):
    if not TRACES.is_dir():
        pytest.skip("EVERPLAY_DATA has no ple_traces")
    return json.loads(gzip.decompress((TRACES / f"{name}.json.gz").read_bytes()))


def with_the_right_luck(env, row, move, expected):
    """Our generator is not PLE's: try its values until `move` spawns what the trace has."""
    before = row.copy()
    for luck in np.random.default_rng(0).integers(1, physics.LUCK_MODULUS, 3000):
        row[:] = before
        row[physics.LUCK] = luck
        result = move()
        if state(env) == expected:
            return result
    pytest.fail(f"no spawn gives {expected}; the last gave {state(env)}")


@pytest.mark.parametrize("name", ["catcher_640_0.608", "catcher_640_0.758", "catcher_64_0.0608"])
def test_catcher_replays_ple(name):
    trace = load_trace(name)
    env, row = started("Catcher", **trace["settings"])
    assert list(env.game_state()) == trace["state_keys"]
    for episode in trace["episodes"]:
        with_the_right_luck(env, row, env.reset, episode["start"])
        steps = zip(episode["actions"], episode["states"], episode["rewards"], strict=True)
        for frame, (action, expected, reward) in enumerate(steps, 1):
            result = with_the_right_luck(env, row, lambda a=action: env.step(a), expected)
            last = frame == len(episode["actions"])
            assert result[1:3] == (reward, last and episode["terminated"])


@pytest.mark.parametrize("name", ["flappy_100", "flappy_75"])
def test_flappy_bird_replays_ple(name):
    trace = load_trace(name)
    env, row = started("FlappyBird", **trace["settings"])
    assert list(env.game_state()) == trace["state_keys"]

    def take_gaps_from(expected):
        for distance, top in (expected[2:4], expected[5:7]):
            pipe = np.abs(row[physics.PIPE_X :][:3] - 31 - distance).argmin()
            row[physics.PIPE_TOP + pipe] = top

    row[physics.BIRD_SPEED] = trace["episodes"][0]["start"][1]
    for episode in trace["episodes"]:
        env.reset()
        assert state(env)[:3] == episode["start"][:3]  # with the speed that it died at
        steps = zip(episode["actions"], episode["states"], episode["rewards"], strict=True)
        for frame, (action, expected, reward) in enumerate(steps, 1):
            take_gaps_from(expected)
            result = env.step(action)
            assert state(env) == expected
            last = frame == len(episode["actions"])
            assert result[1:3] == (reward, last and episode["terminated"])


def test_catcher_follows_the_reference_trajectory():
    env, row = started("Catcher", size=64)
    row[physics.FRUIT_X], row[physics.FRUIT_Y] = 16, -16
    assert state(env) == [25, 0, 16, -16]
    for action, expected in [
        (1, [26, 1.2096, 16, -13]),
        (1, [28, 2.29824, 16, -10]),
        (0, [28, 0.858816, 16, -7]),
        (2, [28, 0.7729344, 16, -4]),
    ]:
        env.step(action)
        assert state(env) == pytest.approx(expected)


def test_flappy_bird_follows_the_reference_trajectories():
    env, _ = started("FlappyBird")
    seen = []
    for action in [1, 1, 1, 0, 0, 0, 1, 1]:
        env.step(action)
        seen.append(tuple(state(env)[:2]))
    heights, speeds = [248, 240, 233, 225, 225, 217, 209, 202], [-8, -8, -7, -8, 0, -8, -8, -7]
    assert seen == list(zip(heights, speeds, strict=True))

    env.reset(seed=0)
    assert [env.step(1)[1] for _ in range(33)] == [0] * 32 + [-5]
    assert state(env)[:3] == [397, 10, 177]
    assert env.step(0)[1:3] == (0, True) and state(env)[:3] == [397, 10, 177]
    env.reset()
    env.step(1)
    assert state(env)[:2] == [257, 1]


def test_spawns_cover_exactly_the_specified_places():
    catcher, flappy = started("Catcher", size=64)[0], started("FlappyBird")[0]
    fruit, gaps = set(), set()
    for _ in range(3000):
        catcher.reset(), flappy.reset()
        fruit.add(tuple(state(catcher)[2:]))
        gaps.add(state(flappy)[3])
    assert fruit == {(x, -y) for x in range(8, 56, 4) for y in range(4, 32, 4)}
    assert gaps == set(range(25, 193))

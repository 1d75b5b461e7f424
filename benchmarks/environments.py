"""One environment's speed beside PLE's, which must be installed (see docs/games.md)."""

import os
import warnings
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from measure import main, medians, seconds, show

import everplay.envs  # noqa: F401

os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"
warnings.simplefilter("ignore", DeprecationWarning)


def ours(game: str, settings: dict[str, Any], obs: str, frames: int = 50_000) -> float:
    env = gym.make(f"everplay/{game}-v0", obs=obs, **settings)
    actions = np.random.default_rng(0).integers(2, size=frames).tolist()
    env.reset(seed=0), env.step(0)

    def play() -> None:
        for action in actions:
            if env.step(action)[2]:
                env.reset()

    return frames / seconds(play)


def theirs(game: str, settings: dict[str, Any], obs: str, frames: int = 500) -> float:
    """PLE hands over its screen as it is; shrinking and stacking it would cost extra."""
    import ple.games

    size = settings.get("size")
    env = ple.PLE(ple.games.Catcher(size, size) if size else ple.games.FlappyBird())
    observe = env.getGameState if obs == "state" else env.getScreenGrayscale
    actions = np.random.default_rng(0).choice(env.getActionSet()[:2], frames).tolist()

    def play() -> None:
        for action in actions:
            env.act(action), observe()
            if env.game_over():
                env.reset_game()

    return frames / seconds(play)


def environments() -> None:
    for game, settings in (
        ("Catcher", {"size": 640}),
        ("Catcher", {"size": 64}),
        ("FlappyBird", {}),
    ):
        for obs, target in (("state", "5×"), ("pixels", "3×")):
            rates = medians({f.__name__: partial(f, game, settings, obs) for f in (ours, theirs)})
            ratio = rates["ours"] / rates["theirs"]
            figure = f"{rates['ours']:,.0f} against {rates['theirs']:,.0f} frames/s, {ratio:.1f}×"
            show(f"{game} {settings.get('size', '')} {obs}", figure, target)


if __name__ == "__main__":
    main(__doc__, environments)

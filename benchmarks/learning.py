"""Whether the Python classes' own defaults learn on classic control, at any scale of reward."""

import statistics

import gymnasium as gym
from measure import main, show

from everplay.agents import MERDQN
from everplay.envs import TaskSequence
from everplay.experiment.evaluation import ContinualEvalCallback

FRAMES, SEEDS = 100_000, 5


def best_return(name: str, scale: float, seed: int) -> float:
    env = gym.wrappers.TransformReward(gym.make(name), lambda reward: scale * float(reward))
    scores = ContinualEvalCallback(episodes=5, points_per_task=10)
    MERDQN("MlpPolicy", TaskSequence([env], FRAMES), seed=seed).learn(FRAMES, scores)
    return max(score for (score,) in scores.scores) / scale


def show_median(name: str, scale: float = 1, target: str = "") -> None:
    best = [best_return(name, scale, seed) for seed in range(SEEDS)]
    figure = f"{statistics.median(best):.4g}, from {min(best):.4g} to {max(best):.4g}"
    show(f"best evaluation, {name}, rewards × {scale:g}", figure, target)


def cartpole() -> None:
    for scale in (1, 0.001, 1000):
        show_median("CartPole-v1", scale, "400")


def others() -> None:
    for name in ("Acrobot-v1", "MountainCar-v0"):
        show_median(name)


if __name__ == "__main__":
    main(__doc__, cartpole, others)

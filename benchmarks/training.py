"""Training speed beside stock Stable-Baselines3 DQN, on one thread."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from measure import command, main, medians, peak_megabytes, seconds, show
from stable_baselines3 import DQN

from everplay.agents import ERDQN, FIFODQN, MERDQN, MERMIRDQN, MIRDQN
from everplay.envs import TaskSequence

GAMES = ("everplay/Catcher-v0", "everplay/FlappyBird-v0")
AGENTS = {
    "dqn": (FIFODQN, "20×"),
    "er_dqn": (ERDQN, "20×"),
    "mer_dqn": (MERDQN, "20×"),
    "mir_dqn": (MIRDQN, "10×"),
    "mer_mir_dqn": (MERMIRDQN, ""),
}
WARM_UP = 150


def stock(env: Any, frames: int, policy: str = "MlpPolicy", buffer_size: int = 50_000) -> DQN:
    """As our defaults: a 64×64 network, 16 replayed, one update per frame."""
    return DQN(
        policy,
        env,
        learning_rate=5e-4,
        buffer_size=buffer_size,
        batch_size=16,
        train_freq=1,
        target_update_interval=250,
        exploration_fraction=min(5_000 / frames, 1),
        exploration_final_eps=0.01,
        device="cpu",
        seed=0,
    )


def frames_per_second(make: Any, frames: int) -> float:
    model = make().learn(WARM_UP)
    return frames / seconds(lambda: model.learn(frames, reset_num_timesteps=False))


def agents() -> None:
    for env in (*GAMES, "CartPole-v1"):
        cases = {"SB3 DQN": partial(frames_per_second, partial(stock, env, 6_000), 6_000)}
        for name, (agent, _) in AGENTS.items():
            make = partial(agent, "MlpPolicy", env, device="cpu", seed=0)
            cases[name] = partial(frames_per_second, make, 30_000)
        rates = medians(cases)
        for name, rate in rates.items():
            target = (
                AGENTS.get(name, (None, ""))[1] if env in GAMES else "15×" * (name == "mer_dqn")
            )
            show(
                f"{name} on {env}", f"{rate:,.0f} frames/s, {rate / rates['SB3 DQN']:.1f}×", target
            )


def whole_command() -> None:
    command("train", "frames_per_task=200")
    ours = medians({"ours": lambda: command("train", "agent=mer_dqn", "env=catcher")})["ours"]
    tasks = [gym.make(GAMES[0], fall_speed=0.608 + 0.03 * task) for task in range(6)]
    theirs = seconds(partial(stock(TaskSequence(tasks, 25_000), 150_000).learn, 150_000))
    figure = f"{ours:.1f} s against {theirs:.0f} s, {theirs / ours:.1f}×"
    show("default command, against SB3's 150,000 frames", figure, "10×")
    results = json.loads(max(Path("runs").glob("*/results.json")).read_text())
    share = results["eval_seconds"] / (results["eval_seconds"] + results["train_seconds"])
    show("evaluation's share of training and evaluation", f"{share:.0%}", "25%")


def first_run() -> None:
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").resolve())}
    runs = [
        ["train", "frames_per_task=200", f"env={env}", f"agent={agent}", f"obs={obs}"]
        for env, agent, obs in (
            ("catcher", "mer_dqn", "state"),
            ("flappy", "mir_dqn", "small_pixels"),
        )
    ]
    cold, warm = (sum(command(*run, env=fresh) for run in runs) for _ in range(2))
    show("compilation: both games, both rules, pixels", f"{cold - warm:.1f} s", "20 s")


def peak_memory() -> None:
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").resolve())}
    for state in ("compiling", "warm"):
        megabytes = peak_megabytes("train", env=fresh)
        show(f"peak memory of the default run, {state}", f"{megabytes:.0f} MB", "600 MB")


def atari_network() -> None:
    def env() -> Any:
        return gym.make(GAMES[0], obs="pixels")

    ours = {"buffer_size": 2_000, "n_steps": 1, "shared_frames": True, "device": "cpu", "seed": 0}
    makers = {
        "SB3 DQN": lambda: stock(env(), 300, "CnnPolicy", 2_000),
        "dqn": lambda: FIFODQN("CnnPolicy", env(), **ours),
    }
    rates = medians({name: partial(frames_per_second, make, 150) for name, make in makers.items()})
    for name, rate in rates.items():
        figure = f"{rate:.1f} frames/s, {rate / rates['SB3 DQN']:.2f}×"
        show(f"{name} with the Atari network", figure, "1×" * (name == "dqn"))


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(__doc__, agents, whole_command, first_run, peak_memory, atari_network)

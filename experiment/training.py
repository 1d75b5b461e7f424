"""An agent on a task sequence, with all that it takes to stop and carry on exactly."""

import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import maybe_transpose

from everplay.experiment.agent_config import build_agent, resolve_agent
from everplay.experiment.config import GROUPS, Config, RunSettings, typed
from everplay.experiment.curves import Curves
from everplay.experiment.episodes import Replayable
from everplay.experiment.errors import UserError
from everplay.experiment.evaluation import ContinualEvalCallback
from everplay.experiment.provenance import is_ours
from everplay.experiment.scoring import is_game
from everplay.experiment.tags import task_tags
from everplay.experiment.tasks import build_sequence, resolve_tasks

_LOGS_PER_TASK = 25


def resolve(config: Config) -> Config:
    """Every setting, checked for its type, with the defaults filled in."""
    config = typed(RunSettings, config)
    for name in ("threads", "checkpoint_seconds"):
        if not config[name] > 0:
            raise UserError(f"{name} must be above 0, not {config[name]}.")
    for group in GROUPS:
        if not config[group].get("name"):
            raise UserError(f"The {group} config needs a `name`, which labels its runs.")
    if config["config_dir"] and config["config_dir"] not in sys.path:
        sys.path.append(config["config_dir"])
    return resolve_tasks(resolve_agent(config))


class GameTraining:
    """Building one checks every setting, and writes nothing."""

    def __init__(self, config: Config) -> None:
        try:
            self.sequence = build_sequence(config)
            self._episodes = Replayable(Monitor(self.sequence), config["seed"])
            self.agent = build_agent(config, self._episodes)
            self.scores = ContinualEvalCallback(**config["evaluation"])
        except ValueError as error:
            raise UserError(str(error)) from None
        self.curves = Curves()
        self.steps_per_task = self.sequence.frames_per_task
        self.total_steps = self.steps_per_task * len(self.sequence.tasks)
        self._threads = config["threads"]
        self._log_interval = max(self.steps_per_task // _LOGS_PER_TASK, 1)

    @property
    def steps(self) -> int:
        return self.sequence.frames

    def parts(self) -> Iterator[object]:
        """Everything whose class may be the user's own."""
        settings = self.agent.settings
        yield from (
            self.agent,
            settings,
            settings.eviction(),
            settings.retrieval(),
            settings.rule(),
        )
        for layer in self.sequence.tasks:
            while isinstance(layer, gym.Wrapper):
                yield layer
                layer = layer.env
            yield layer

    def train(self, between_updates: Callable[[], None]) -> None:
        """Train to the end. `state_dict` is whole whenever `between_updates` is called."""
        if self.steps == self.total_steps:
            return
        torch.set_num_threads(self._threads)
        self.agent.set_logger(Logger(None, [self.curves]))
        self._logged = self.steps, time.perf_counter() - self.scores.seconds
        try:
            self.agent.learn(
                self.total_steps - self.steps,
                [self.scores, _Hooks(between_updates, self._log, self._log_interval)],
                log_interval=None,
                reset_num_timesteps=False,
            )
        except (FloatingPointError, ValueError) as error:
            if not is_ours(Path(traceback.extract_tb(error.__traceback__)[-1].filename)):
                raise  # a fault in the user's environment, who needs the traceback
            raise UserError(str(error).replace("learning_rate", "agent.learning_rate")) from None

    def results(self) -> dict[str, Any]:
        scores, count = self.scores, len(self.sequence.tasks)
        return {
            "tasks": self.sequence.names,
            "unit": "points" if is_game(self.sequence.tasks[0]) else "return",
            "matrix": scores.matrix,
            "metrics": scores.metrics,
            "curves": {"steps": scores.steps, "scores": scores.scores},
            "task_ends": [self.steps_per_task * (task + 1) for task in range(count)],
            "steps": self.steps,
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "agent": self.agent.state_dict(),
            "episode": self._episodes.state_dict(),
            "scores": self.scores.state_dict(),
            "curves": self.curves.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> bool:
        """Whether the environment came back to the very frame at which it was saved."""
        self.agent.load_state_dict(state["agent"])
        self.scores.load_state_dict(state["scores"])
        self.curves.load_state_dict(state["curves"])
        observation = self._episodes.restore(state["episode"])
        if observation is not None:
            saved = state["agent"]["observations"][0]
            replayed = np.asarray(observation, saved.dtype)
            if np.array_equal(maybe_transpose(replayed, self.agent.observation_space), saved):
                return True
        self.agent._last_obs = None  # makes learn() start a new episode
        return False

    def _log(self) -> None:
        agent, sequence = self.agent, self.sequence
        memory, now = agent.replay_buffer.memory, time.perf_counter() - self.scores.seconds
        origins = sequence.task_at(memory.columns["frame"][: memory.size])
        shares = np.bincount(origins, minlength=len(sequence.tasks)) / max(memory.size, 1)
        for tag, share in zip(task_tags("memory", sequence.names), shares, strict=True):
            agent.logger.record(tag, share)
        agent.logger.record("rollout/task", sequence.task_at(self.steps - 1) + 1)
        rate = (self.steps - self._logged[0]) / (now - self._logged[1])
        agent.logger.record("time/training_fps", rate)
        self._logged = self.steps, now
        agent.dump_logs()


class _Hooks(BaseCallback):
    def __init__(self, between_updates: Callable[[], None], log: Callable[[], None], every: int):
        super().__init__()
        self.on_rollout_start = between_updates  # type: ignore[method-assign]
        self._log, self._every = log, every

    def _on_step(self) -> bool:
        if self.num_timesteps % self._every == 0:
            self._log()
        return True

"""An agent on a task sequence, with all that it takes to stop and carry on exactly."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import maybe_transpose

from everplay.experiment.agent_config import build_agent, resolve_agent
from everplay.experiment.config import Config
from everplay.experiment.curves import LOGS_PER_TASK, Curves
from everplay.experiment.episodes import Replayable
from everplay.experiment.errors import UserError
from everplay.experiment.evaluation import ContinualEvalCallback
from everplay.experiment.metrics import RunningMean, alignment_metric
from everplay.experiment.scoring import is_game
from everplay.experiment.tags import task_tags
from everplay.experiment.tasks import build_sequence, resolve_tasks

_FRAMES_BETWEEN_ALIGNMENTS = 10


def resolve_game(config: Config) -> Config:
    return resolve_tasks(resolve_agent(config))


class GameTraining:
    def __init__(self, config: Config) -> None:
        evaluation = dict(config["evaluation"])
        self._alignment = RunningMean() if evaluation.pop("alignment") else None
        try:
            self.sequence = build_sequence(config)
            self._episodes = Replayable(Monitor(self.sequence), config["seed"])
            self.agent = build_agent(config, self._episodes)
            self.scores = ContinualEvalCallback(**evaluation)
        except ValueError as error:
            raise UserError(str(error)) from None
        self.curves = Curves()
        per_task = self.sequence.frames_per_task
        self.task_ends = [per_task * (task + 1) for task in range(len(self.sequence.tasks))]
        self._seed = config["seed"]
        self._log_interval = max(per_task // LOGS_PER_TASK, 1)

    @property
    def steps(self) -> int:
        return self.sequence.frames

    @property
    def task_name(self) -> str:
        return self.sequence.names[self.sequence.task]

    @property
    def eval_seconds(self) -> float:
        return self.scores.seconds

    @property
    def device(self) -> torch.device:
        return self.agent.device

    def close(self) -> None:
        self.sequence.close()

    def parts(self) -> Iterator[object]:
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
        self.agent.set_logger(Logger(None, [_Writer(self.curves)]))
        callbacks = [self.scores, _Hooks(between_updates, self._log, self._log_interval)]
        if self._alignment is not None:
            callbacks.insert(0, _Hooks(lambda: None, self._align, _FRAMES_BETWEEN_ALIGNMENTS))
        self._logged = self.steps, time.perf_counter() - self.scores.seconds
        self.agent.learn(
            self.task_ends[-1] - self.steps,
            callbacks,
            log_interval=None,
            reset_num_timesteps=False,
        )

    def results(self) -> dict[str, Any]:
        scores = self.scores
        return {
            "tasks": self.sequence.names,
            "unit": "points" if is_game(self.sequence.tasks[0]) else "return",
            "matrix": scores.matrix,
            "metrics": scores.metrics | alignment_metric(self._alignment),
            "curves": {"steps": scores.steps, "scores": scores.scores},
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "agent": self.agent.state_dict(),
            "episode": self._episodes.state_dict(),
            "scores": self.scores.state_dict(),
            "alignment": self._alignment and vars(self._alignment),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> bool:
        """Whether the environment came back to the very frame at which it was saved."""
        self.agent.load_state_dict(state["agent"])
        self.scores.load_state_dict(state["scores"])
        if self._alignment is not None:
            self._alignment = RunningMean(**state["alignment"])
        observation = self._episodes.restore(state["episode"])
        if observation is not None:
            saved = state["agent"]["observations"][0]
            replayed = np.asarray(observation, saved.dtype)
            if np.array_equal(maybe_transpose(replayed, self.agent.observation_space), saved):
                return True
        self.agent._last_obs = None  # makes learn() start a new episode
        return False

    def _align(self) -> None:
        assert self._alignment is not None
        value = self.agent.gradient_alignment(np.random.default_rng([self._seed, self.steps]))
        if value is not None:
            self._alignment.add(value)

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
        if self._alignment is not None and (mean := self._alignment.recent()) is not None:
            agent.logger.record("train/gradient_alignment", mean)
        agent.dump_logs()


class _Writer(KVWriter):
    def __init__(self, curves: Curves) -> None:
        self._curves = curves

    def write(
        self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0
    ) -> None:
        wanted = {k: v for k, v in key_values.items() if "tensorboard" not in key_excluded[k]}
        self._curves.record(wanted, step)


class _Hooks(BaseCallback):
    def __init__(self, between_updates: Callable[[], None], act: Callable[[], None], every: int):
        super().__init__()
        self.on_rollout_start = between_updates  # type: ignore[method-assign]
        self._act, self._every = act, every

    def _on_step(self) -> bool:
        if self.num_timesteps % self._every == 0:
            self._act()
        return True

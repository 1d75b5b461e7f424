"""Scores every task of a sequence while any Stable-Baselines3 algorithm trains on it."""

import math
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import TensorBoardOutputFormat

from everplay.experiment.metrics import continual_metrics
from everplay.experiment.model_view import greedy_policy, sequence_and_tasks
from everplay.experiment.scoring import Scorer
from everplay.experiment.tags import overlay_layout, task_tags


class ContinualEvalCallback(BaseCallback):
    """Scores before training, and `points_per_task` times during each task, the last at its end.

    Each score is the mean of `episodes` greedy episodes of at most `max_frames` frames, played on
    copies with seeds of their own, so training goes exactly as it would have without them.

    `scores[k]` holds every task's score at frame `steps[k]`, `matrix[i]` those at the end of task
    i, and `metrics` sums the matrix up. One callback may follow several calls of `learn`.
    """

    def __init__(
        self,
        episodes: int = 20,
        points_per_task: int = 4,
        max_frames: int = 3000,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        counts = {
            "episodes": episodes,
            "points_per_task": points_per_task,
            "max_frames": max_frames,
        }
        for name, count in counts.items():
            if not isinstance(count, int | np.integer) or count < 1:
                raise ValueError(f"{name} must be a whole number above 0, not {count!r}.")
        self.episodes, self.points_per_task, self.max_frames = episodes, points_per_task, max_frames
        self.seed = seed
        self.names: list[str] = []
        self.steps: list[int] = []
        self.scores: list[list[float]] = []
        self.matrix: list[list[float]] = []
        self.seconds = 0.0
        # Called for each frame of an evaluation, so that a window can stay alive meanwhile.
        self.while_scoring: Callable[[], None] = lambda: None

    @property
    def metrics(self) -> dict[str, float]:
        return continual_metrics(self.matrix, self.scores[0] if self.scores else [])

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("steps", "scores", "matrix", "seconds")}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self.state_dict():
            setattr(self, name, state[name])

    def _on_training_start(self) -> None:
        sequence, _ = sequence_and_tasks(self.training_env)
        self.names, self._per_task = sequence.names, sequence.frames_per_task
        self._frames, self._end = sequence.frames, len(self.names) * self._per_task
        for output in self.logger.output_formats:
            if isinstance(output, TensorBoardOutputFormat):
                output.writer.add_custom_scalars(overlay_layout("score"))
        self._plan_next()
        if not self.steps:
            self._score()

    def _on_step(self) -> bool:
        self._frames += 1
        if self._frames == self._due:
            self._plan_next()
            # The last frame's update is still to come; `_on_training_end` scores after it.
            if self._frames < self._end or self.num_timesteps < self.model._total_timesteps:
                self._score()
        return True

    def _on_training_end(self) -> None:
        if self.model.n_envs > 1 and self._frames < self._end <= self.model.num_timesteps:
            warnings.warn(
                "Not every task was reached: each environment plays frames_per_task frames of "
                f"each, which takes {self._end * self.model.n_envs:,} timesteps in all.",
                stacklevel=1,
            )
        if self.steps[-1] != self._frames * self.model.n_envs:
            self._score()

    def _plan_next(self) -> None:
        point = self._frames * self.points_per_task // self._per_task + 1
        self._due = -(-point * self._per_task // self.points_per_task)

    def _score(self) -> None:
        start, act = time.perf_counter(), greedy_policy(self.model)

        def policy(observations: Any) -> np.ndarray:
            self.while_scoring()
            return act(observations)

        seed = (self.model.seed or 0) if self.seed is None else self.seed
        _, tasks = sequence_and_tasks(self.training_env)
        scores = Scorer(self.episodes, self.max_frames, seed)(tasks, policy)
        self.steps.append(self._frames * self.model.n_envs)
        self.scores.append(scores)
        ended, into_next = divmod(min(self._frames, self._end), self._per_task)
        if ended and not into_next:
            unseen = [[math.nan] * len(scores) for _ in range(len(self.matrix), ended - 1)]
            self.matrix[ended - 1 :] = [*unseen, scores]
        for tag, score in zip(task_tags("score", self.names), scores, strict=True):
            self.logger.record(tag, score)
        self.logger.record("eval/mean_score", float(np.mean(scores)))
        self.logger.dump(self.model.num_timesteps)
        self.seconds += time.perf_counter() - start

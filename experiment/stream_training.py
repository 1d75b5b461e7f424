"""A classifier on a benchmark's stream, with all that it takes to stop and carry on exactly."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from everplay.experiment.config import Config
from everplay.experiment.curves import LOGS_PER_TASK, Curves
from everplay.experiment.metrics import RunningMean, alignment_metric, continual_metrics
from everplay.experiment.pictures import as_pixels, contact_sheet
from everplay.experiment.stream_config import build_stream
from everplay.experiment.tags import task_tags
from everplay.replay.alignment import PAST_ROWS
from everplay.supervised.augmentation import looks_like_images
from everplay.supervised.inputs import as_numpy
from everplay.supervised.learners.compressed import CompressedClassifier
from everplay.supervised.learners.generative import GenClassifier
from everplay.supervised.learners.replay import Replay
from everplay.supervised.trees import map_arrays

_MOST_LOGS, _MOST_PICTURES = 250, 10


class StreamTraining:
    def __init__(self, config: Config) -> None:
        self.stream, self.learner = build_stream(config)
        self.curves, self.task_ends = Curves(), self.stream.ends
        self.steps, self.eval_seconds = 0, 0.0
        self._seed, evaluation = config["seed"], config["evaluation"]
        self._other_examples = evaluation["other_examples"]
        self._names = [task.name for task in self.stream.tasks]
        self._scores: dict[str, list[Any]] = {"steps": [], "scores": []}
        self._means = {"loss": RunningMean()}
        if evaluation["alignment"]:
            self._means["gradient_alignment"] = RunningMean()
        self._scored_at = self._marks(evaluation["points_per_task"])
        self._logged_at = self._marks(min(max(_MOST_LOGS // len(self._names), 1), LOGS_PER_TASK))
        marks = sorted(self._marks(max(_MOST_PICTURES // len(self._names), 1)), reverse=True)
        pictured = looks_like_images(self.stream.data.train_x.shape)
        self._pictured_at = marks[:: math.ceil(len(marks) / _MOST_PICTURES)] * pictured
        self._losses: list[Any] = []  # on a GPU, reading each at once would make the host wait
        self._previewed = 0  # batches of the task that starts at `steps`

    @property
    def task_name(self) -> str:
        return self._names[self.stream.task_at(self.steps)]

    @property
    def device(self) -> torch.device:
        return next(self.learner.module.parameters()).device

    def close(self) -> None:
        pass

    def parts(self) -> Iterator[object]:
        method = self.learner.method
        yield from (self.learner, method)
        if isinstance(method, Replay):
            yield from (method.eviction(), method.retrieval(), method.rule())

    def train(self, between_updates: Callable[[], None]) -> None:
        self._last_log = self.steps, time.perf_counter() - self.eval_seconds
        if not self._scores["steps"]:
            self._score()
        while self.steps < self.task_ends[-1]:
            between_updates()
            if not self._preview():
                self._step()

    def results(self) -> dict[str, Any]:
        by_step = dict(zip(*self._scores.values(), strict=True))
        matrix = [by_step[end] for end in self.task_ends]
        others = alignment_metric(self._means.get("gradient_alignment")) | self._generator_metrics()
        others["stored_bytes"] = self.learner.stored_bytes
        return {
            "tasks": self._names,
            "unit": "accuracy in %",
            "matrix": matrix,
            "metrics": continual_metrics(matrix, by_step[0]) | others,
            "curves": self._scores,
        }

    def state_dict(self) -> dict[str, Any]:
        self._read_losses()
        return {
            "learner": map_arrays(as_numpy, self.learner.state_dict()),
            "steps": self.steps,
            "previewed": self._previewed,
            "eval_seconds": self.eval_seconds,
            "scores": self._scores,
            "means": {name: vars(mean) for name, mean in self._means.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> bool:
        self.learner.load_state_dict(state["learner"])
        self.steps, self.eval_seconds = state["steps"], state["eval_seconds"]
        self._scores, self._previewed = state["scores"], state.get("previewed", 0)
        self._means = {name: RunningMean(**mean) for name, mean in state["means"].items()}
        return True

    def _marks(self, per_task: int) -> set[int]:
        """Evenly spread steps at which a batch ends, the last of each task's at its end."""
        marks, size = set(), self.stream.batch_size
        for start, end in pairwise([0, *self.task_ends]):
            batches = math.ceil((end - start) / size)
            count = min(per_task, batches)
            marks |= {min(start + size * (batches * (k + 1) // count), end) for k in range(count)}
        return marks

    def _preview(self) -> bool:
        """Whether an autoencoder had one more batch to see before its task starts."""
        starts, learner = [0, *self.task_ends], self.learner
        if not (isinstance(learner, CompressedClassifier) and self.steps in starts):
            return False
        batches = range(self.steps, starts[starts.index(self.steps) + 1], self.stream.batch_size)
        if self._previewed == learner.method.previews * len(batches):
            self._previewed = 0
            return False
        positions = self.stream.batch_at(batches[self._previewed % len(batches)])
        learner.preview(*self.stream.examples(positions))
        self._previewed += 1
        return True

    def _step(self) -> None:
        positions = self.stream.batch_at(self.steps)
        batch = self.stream.examples(positions)
        if self.steps and (alignments := self._means.get("gradient_alignment")):
            earlier = np.random.default_rng([self._seed, self.steps]).integers(
                0, self.steps, PAST_ROWS
            )
            alignments.add(self.learner.gradient_alignment(batch, self.stream.examples(earlier)))
        if positions.stop in self._pictured_at:
            self._observe_and_picture(batch, positions.stop)
        else:
            self.learner.observe(*batch)
        self._losses.append(self.learner.engine.latest_loss)
        self.steps = positions.stop
        if self.steps in self._logged_at:
            self._log()
        if self.steps in self._scored_at:
            self._score()

    def _observe_and_picture(self, batch: tuple[np.ndarray, ...], step: int) -> None:
        groups = {"incoming": batch[0]}
        self.learner.on_retrieval = lambda caption, inputs: groups.update({caption: inputs})
        self.learner.observe(*batch)
        self.learner.on_retrieval = None
        if len(groups) > 1:
            black = self.learner.setup.black
            pixels = {caption: as_pixels(as_numpy(x), black) for caption, x in groups.items()}
            self.curves.record_picture("retrieval", contact_sheet(pixels), step)

    def _generator_metrics(self) -> dict[str, float]:
        if not isinstance(learner := self.learner, GenClassifier):
            return {}
        by_task = [
            np.concatenate([learner.elbo_terms(x) for x, _ in self.stream.scored(task)]).mean(0)
            for task in range(len(self._names))
        ]
        error, divergence = np.mean(by_task, 0).tolist()
        at_beta = error + learner.method.beta * divergence
        return {"negative_elbo": error + divergence, "generator_loss": at_beta}

    def _read_losses(self) -> None:
        for loss in self._losses:
            self._means["loss"].add(float(loss))
        self._losses.clear()

    def _score(self) -> None:
        start, scores = time.perf_counter(), []
        for task, bounds in enumerate(pairwise([0, *self.task_ends])):
            in_metrics = self.steps in (0, *bounds, self.task_ends[-1])
            examples = self.stream.scored(task, None if in_metrics else self._other_examples)
            hits = [self.learner.predict(x, task) == y for x, y in examples]
            scores.append(round(100 * float(np.concatenate(hits).mean()), 3))
        self._scores["steps"].append(self.steps)
        self._scores["scores"].append(scores)
        seen = scores[: self.stream.task_at(self.steps - 1) + 1]
        means = {"eval/mean_score": np.mean(scores), "eval/mean_of_tasks_so_far": np.mean(seen)}
        by_tag = dict(zip(task_tags("score", self._names), scores, strict=True))
        self.curves.record(by_tag | {tag: float(mean) for tag, mean in means.items()}, self.steps)
        self.eval_seconds += time.perf_counter() - start

    def _log(self) -> None:
        self._read_losses()
        now, recent = time.perf_counter() - self.eval_seconds, self._means.items()
        values = {f"train/{n}": v for n, mean in recent if (v := mean.recent()) is not None}
        values["train/task"] = self.stream.task_at(self.steps - 1) + 1
        rate = (self.steps - self._last_log[0]) / (now - self._last_log[1])
        values["time/examples_per_second"], self._last_log = rate, (self.steps, now)
        if memories := self.learner.memories:
            origins = np.concatenate([memory.columns["task"][: memory.size] for memory in memories])
            shares = np.bincount(origins, minlength=len(self._names)) / len(origins)
            values |= zip(task_tags("memory", self._names), shares.tolist(), strict=True)
        self.curves.record(values, self.steps)

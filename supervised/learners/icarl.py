"""iCaRL (Rebuffi et al. 2017) on a stream: distillation, herding and nearest class means."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from everplay.replay import Batch, Rows
from everplay.replay.batch import Array, Vector
from everplay.replay.checks import number
from everplay.replay.draws import draw
from everplay.replay.engines import TorchEngine
from everplay.replay.engines.losses import binary_cross_entropy
from everplay.supervised.classifier import ROWS_PER_PASS, Classifier
from everplay.supervised.inputs import as_numpy
from everplay.supervised.method import Method, Setup
from everplay.supervised.trees import map_arrays, own_tensor

Exemplars = dict[str, np.ndarray]  # each label's inputs, the most typical first


@dataclass
class ICaRL(Method):
    iterations: int = number(5, 1)
    replayed: int = number(10, 1)

    needs_new_classes = True

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return ICaRLClassifier(module, self, setup)


class ICaRLClassifier(Classifier):
    """As in the paper, it holds all of a task's examples until it picks exemplars at its end."""

    method: ICaRL
    _means: dict[int, np.ndarray] | None  # of each class, until the next update
    trains_by_task = True

    def __init__(self, module: nn.Module, method: ICaRL, setup: Setup) -> None:
        super().__init__(module, method, setup)
        if not any(isinstance(part, nn.Linear) for part in module.modules()):
            raise ValueError("icarl needs a module that ends in nn.Linear, to take its features.")
        self._load_method_state({"exemplars": {}, "new": {}, "teacher": {}})

    @property
    def stored_bytes(self) -> int:
        held = (self._pool, *(row for rows in self._new.values() for row in rows))
        return sum(inputs.nbytes for inputs in held)

    def _learn_by_task(self, rows: Rows) -> None:
        tasks = dict.fromkeys(self._new, self.task)
        for label, task in zip(
            map(str, rows["label"].tolist()), rows["task"].tolist(), strict=True
        ):
            if label in self._exemplars or tasks.setdefault(label, task) != task:
                raise ValueError(f"icarl needs new classes in each task, but {label} came back.")
        super()._learn_by_task(rows)

    def _learn(self, rows: Rows) -> None:
        labels, replayed = rows["label"], min(self.method.replayed, len(self._pool))
        for inputs, label in zip(rows["input"], labels.tolist(), strict=True):
            self._new.setdefault(str(label), []).append(inputs)
        self._means = None
        known = np.full((len(labels) + replayed, self._classes), -1, np.float32)  # yet to come
        known[:, list(map(int, self._new))] = 0
        known[np.arange(len(labels)), labels] = 1
        targets = self.objective.inputs(known)
        for _ in range(self.method.iterations):
            drawn = draw(self.rng, len(self._pool), replayed, distinct=True)
            stacked = np.concatenate([rows["input"], *([self._pool[drawn]] if replayed else [])])
            inputs = self.objective.varied(self.objective.inputs(stacked))
            if self._exemplars:
                targets[:, self._old] = self._taught(inputs)
            self.engine.step(Batch(binary_cross_entropy, inputs, None, targets))

    def _taught(self, inputs: Array) -> Array:
        """The teacher's probability for each old class."""
        if isinstance(self.engine, TorchEngine):
            return self._teacher_outputs(inputs)[:, self._old].sigmoid()
        if self._teacher_vector is None:
            logits = self._teacher_outputs(torch.from_numpy(inputs)).numpy()
        else:
            logits = self.engine.outputs(inputs, at=self._teacher_vector)
        return (1 + np.tanh(logits[:, self._old] / 2)) / 2  # exp would overflow

    @torch.no_grad()
    def _teacher_outputs(self, inputs: torch.Tensor) -> Vector:
        self.module.eval()
        return torch.func.functional_call(self.module, self._teacher, (inputs,), tie_weights=False)

    def _switch_task(self, task: int) -> None:
        state = {"exemplars": self._herded(), "new": {}, "teacher": self.module.state_dict()}
        self._load_method_state(state)

    def _scores(self, inputs: np.ndarray, task: int) -> np.ndarray:
        if self._means is None:
            groups = self._herded().items()
            self._means = {int(c): _unit(self._features(x).mean(axis=0)) for c, x in groups}
        if not self._means:
            return super()._scores(inputs, task)
        scores = np.full((len(inputs), self._classes), -2.0)  # below any cosine
        features = self._features(inputs)
        scores[:, list(self._means)] = features @ np.stack(list(self._means.values())).T
        return scores

    def _herded(self) -> Exemplars:
        """The exemplars, if the task ended now."""
        share = max(self.setup.memory_slots // max(len(self._exemplars) + len(self._new), 1), 1)
        exemplars = {label: inputs[:share] for label, inputs in self._exemplars.items()}
        for label, rows in self._new.items():
            inputs = np.stack(rows)
            exemplars[label] = inputs[herd(self._features(inputs), share)]
        return exemplars

    @torch.no_grad()
    def _features(self, inputs: np.ndarray) -> np.ndarray:
        """What the linear layer that runs last is given, at length 1."""
        seen: list[Any] = []
        with ExitStack() as hooks:
            for part in self.module.modules():
                if isinstance(part, nn.Linear):
                    hooks.enter_context(part.register_forward_pre_hook(partial(_keep, seen)))
            for start in range(0, len(inputs), ROWS_PER_PASS):
                seen.append(None)
                chunk = self.objective.inputs(inputs[start : start + ROWS_PER_PASS])
                self.module.eval()(torch.as_tensor(chunk))  # an engine would skip the hooks
        return _unit(np.concatenate([as_numpy(features) for features in seen]))

    def _method_state(self) -> dict[str, Any]:
        new = {label: np.stack(rows) for label, rows in self._new.items()}
        return {"exemplars": self._exemplars, "new": new, "teacher": self._teacher}

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        self._exemplars: Exemplars = state["exemplars"]
        self._pool = np.concatenate([*self._exemplars.values()] or [np.empty(0)])
        self._old = self.engine.asarray(np.array(list(map(int, self._exemplars)), np.int64))
        self._new = {label: list(inputs) for label, inputs in state["new"].items()}
        self._teacher = map_arrays(lambda a: own_tensor(a).to(self.engine.device), state["teacher"])
        # The compiled engine can run the teacher, unless the module has changed shape since.
        own = {name: weights.shape for name, weights in self.module.named_parameters()}
        fits = own == {name: weights.shape for name, weights in self._teacher.items()}
        compiled = fits and not isinstance(self.engine, TorchEngine)
        self._teacher_vector = self._vector([self._teacher[n] for n in own]) if compiled else None
        self._means = None


def herd(features: np.ndarray, count: int) -> list[int]:
    """Rows picked one by one, so that their mean stays nearest to the mean of all."""
    mean, picked = features.mean(axis=0), list[int]()
    lacking, squares = mean.copy(), (features**2).sum(axis=1)
    for _ in range(min(count, len(features))):
        picked.append(int((squares - 2 * features @ lacking).argmin()))
        squares[picked[-1]] = np.inf
        lacking += mean - features[picked[-1]]
    return picked


def _keep(seen: list[Any], _: nn.Module, given: tuple[torch.Tensor, ...]) -> None:
    seen[-1] = given[0]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))

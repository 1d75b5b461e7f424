"""The MER paper's baselines that give each task weights of its own."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from everplay.replay.seeding import seeded
from everplay.supervised.classifier import NO_TASK, Classifier
from everplay.supervised.method import Method, Setup
from everplay.supervised.trees import map_arrays, own_tensor

Weights = dict[str, torch.Tensor]


@dataclass
class Independent(Method):
    """A network for each task, which starts as a copy of the previous task's."""

    divides_width = True

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return PerTaskClassifier(module, self, setup)


@dataclass
class TaskInput(Method):
    """A first layer for each task, which starts afresh. The other layers are shared."""

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return TaskInputClassifier(module, self, setup)


class PerTaskClassifier(Classifier):
    """The module holds the current task's weights; those of the others wait beside it."""

    trains_by_task = predicts_by_task = keeps_weights = True

    def __init__(self, module: nn.Module, method: Method, setup: Setup) -> None:
        super().__init__(module, method, setup)
        self._waiting: dict[str, Weights] = {}
        self._seed = int(self.rng.integers(2**32))

    def _own_part(self) -> nn.Module:
        return self.module

    def _first_weights(self, task: int) -> Weights:
        return self._own_part().state_dict()

    def _take_up(self, task: int) -> Weights:
        """Put `task`'s weights into the module, and return those that were there."""
        part = self._own_part()
        previous: Weights = map_arrays(own_tensor, part.state_dict())
        if task != self.task:
            part.load_state_dict(self._waiting.get(str(task)) or self._first_weights(task))
        return previous

    def _switch_task(self, task: int) -> None:
        previous = self._take_up(task)
        if self.task != NO_TASK:
            self._waiting[str(self.task)] = previous

    def _scores(self, inputs: np.ndarray, task: int) -> np.ndarray:
        current = self._take_up(task)
        try:
            return super()._scores(inputs, task)
        finally:
            self._own_part().load_state_dict(current)

    def _method_state(self) -> dict[str, Any]:
        return {"waiting": self._waiting, "seed": self._seed}

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        self._waiting, self._seed = map_arrays(own_tensor, state["waiting"]), state["seed"]


class TaskInputClassifier(PerTaskClassifier):
    def _own_part(self) -> nn.Module:
        for part in self.module.modules():
            if isinstance(part, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Embedding):
                return part
        raise ValueError("task_input needs a linear, convolutional or embedding layer.")

    def _first_weights(self, task: int) -> Weights:
        layer: Any = copy.deepcopy(self._own_part()).cpu()
        for parameter in layer.parameters():  # so that both engines draw the same values
            parameter.data = parameter.data.contiguous()
        with seeded(self._seed + task):
            layer.reset_parameters()
        if getattr(layer, "bias", None) is not None:
            nn.init.zeros_(layer.bias)
        return dict(layer.state_dict())

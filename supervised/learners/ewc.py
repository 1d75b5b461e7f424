"""Elastic Weight Consolidation (Kirkpatrick et al. 2017), as the MER paper's code has it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from everplay.replay import Batch, Rows
from everplay.replay.checks import number
from everplay.supervised.classifier import Classifier
from everplay.supervised.method import Method, Setup


@dataclass
class EWC(Method):
    """The penalty is strength × Σₜ Fₜ(θ − θₜ)², where θₜ are the weights at the end of task t.

    Fₜ is the square of the gradient of the mean loss on the task's first `examples` examples.
    """

    learning_rate: float = number(0.01, 0, above=True)
    strength: float = number(10.0, 0)
    examples: int = number(10, 1)

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return EWCClassifier(module, self, setup)


class EWCClassifier(Classifier):
    """The penalty's gradient is stiffness × θ + offset, so two vectors serve for all tasks."""

    method: EWC
    trains_by_task = keeps_weights = True

    def __init__(self, module: nn.Module, method: EWC, setup: Setup) -> None:
        super().__init__(module, method, setup)
        self._stiffness, self._offset, self._penalty = (0 * self.engine.weights for _ in range(3))
        self._first: Rows = {}

    def _learn(self, rows: Rows) -> None:
        kept, wanted = self._first, self.method.examples
        if len(kept.get("label", ())) < wanted:
            self._first = {
                name: np.concatenate((kept.get(name, column[:0]), column))[:wanted]
                for name, column in rows.items()
            }
        super()._learn(rows)

    def _step(self, batch: Batch) -> None:
        terms = map(torch.as_tensor, (self._offset, self._stiffness, self.engine.weights))
        torch.addcmul(*terms, out=torch.as_tensor(self._penalty))  # numpy would take two passes
        self.engine.latest_loss = 0.0  # or `step` would count it as the penalty's
        self.engine.step(batch, plus=self._penalty)

    def _switch_task(self, task: int) -> None:
        if self._first:
            fisher = self.engine.gradient(self.objective.batch(self._first)) ** 2
            self._stiffness += 2 * self.method.strength * fisher
            self._offset -= 2 * self.method.strength * fisher * self.engine.weights
        self._first = {}

    def _method_state(self) -> dict[str, Any]:
        parts = self.engine.parts
        return {
            "stiffness": parts(self._stiffness),
            "pull": parts(-self._offset),
            "first": self._first,
        }

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        self._stiffness = self._vector(state["stiffness"])
        self._offset, self._penalty = -self._vector(state["pull"]), self.engine.snapshot()
        self._first = state["first"]

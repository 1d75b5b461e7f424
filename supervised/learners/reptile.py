"""Reptile (Nichol et al. 2018) on the stream alone: MER's outer step, with no memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn

from everplay.replay import Rows
from everplay.replay.batch import Vector
from everplay.replay.checks import number
from everplay.supervised.classifier import Classifier
from everplay.supervised.method import Method, Setup


@dataclass
class Reptile(Method):
    """After every `batches` batches, only `across_rate` of their change is kept."""

    batches: int = number(10, 1)
    across_rate: float = number(0.3, 0, 1, above=True)

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return ReptileClassifier(module, self, setup)


class ReptileClassifier(Classifier):
    method: Reptile
    keeps_weights = True
    _start: Vector = None
    _taken = 0

    def _learn(self, rows: Rows) -> None:
        if not self._taken:
            self._start = self.engine.snapshot()
        super()._learn(rows)
        self._taken = (self._taken + 1) % self.method.batches
        if not self._taken:
            self.engine.move_toward(self._start, 1 - self.method.across_rate)

    def _method_state(self) -> dict[str, Any]:
        start = self.engine.parts(self._start) if self._taken else None
        return {"taken": self._taken, "start": start}

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        self._taken = state["taken"]
        self._start = self._vector(state["start"]) if self._taken else None

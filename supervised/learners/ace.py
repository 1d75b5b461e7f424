"""ER-ACE (Caccia et al. 2022): new classes learn apart from old ones, which only replay ranks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import nn

from everplay.replay import Batch, Learner, Rows, Slots
from everplay.supervised.classifier import Classifier
from everplay.supervised.learners.replay import Replay, ReplayClassifier
from everplay.supervised.method import Setup


@dataclass(frozen=True)
class AsymmetricReplay:
    """mean(incoming) + mean(replayed), where the incoming rows see only the `allowed` classes."""

    replayed: int
    allowed: np.ndarray | None = None

    def update(self, learner: Learner, incoming: Slots) -> None:
        recalled = learner.recall(incoming, self.replayed)
        new = self.masked(learner, learner.batch(incoming), len(incoming))
        learner.engine.step(new, learner.batch(recalled))

    def masked(self, learner: Learner, batch: Batch, incoming: int) -> Batch:
        """With the mask on its first `incoming` rows."""
        assert self.allowed is not None
        is_replayed = np.arange(len(batch.inputs))[:, None] >= incoming
        masks = learner.engine.asarray(self.allowed | is_replayed)
        return batch._replace(targets=masks if batch.targets is None else masks & batch.targets)


@dataclass
class ERACE(Replay):
    def rule(self) -> AsymmetricReplay:
        return AsymmetricReplay(self.replayed)

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return ACEClassifier(module, self, setup)


class ACEClassifier(ReplayClassifier):
    """A class is masked if it was seen, but not in the incoming batch or `window` before it."""

    method: ERACE
    window = 0
    _ages = np.empty(0, np.int64)  # examples since each class was last seen, or −1 for never

    def _learn(self, rows: Rows) -> None:
        ages = np.full(self._classes, -1)
        known = self._ages[: self._classes]
        ages[: len(known)] = np.where(known < 0, -1, known + len(rows["label"]))
        ages[rows["label"]] = 0
        self._ages = ages
        self.core.rule = replace(self.method.rule(), allowed=ages <= self.window)
        super()._learn(rows)

    def _method_state(self) -> dict[str, Any]:
        return {"memory": super()._method_state(), "ages": self._ages}

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        super()._load_method_state(state["memory"])
        self._ages = state["ages"]

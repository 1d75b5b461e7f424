"""er_plus: ER-ACE with a balanced memory, more replay, regularisers and averaged weights."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from everplay.replay import (
    ClassBalanced,
    Eviction,
    Learner,
    Reservoir,
    Rows,
    Slots,
    make_engine,
)
from everplay.replay.batch import Array, in_parts
from everplay.replay.checks import number
from everplay.supervised.augmentation import mixed
from everplay.supervised.classifier import Classifier
from everplay.supervised.learners.ace import ERACE, ACEClassifier, AsymmetricReplay
from everplay.supervised.method import Setup
from everplay.supervised.trees import map_arrays, own_tensor

_WINDOW = 100  # examples without a class, after which it counts as an old one
_LEAST_INCOMING, _REPLAYED_PER_INCOMING = 10, 5
_USUAL_DECAY = 0.0003
_MOST_AVERAGED = 250  # batches, so that the average keeps up on an endless stream


@dataclass(frozen=True)
class JointReplay(AsymmetricReplay):
    """One mean over all rows, in one pass, so that BatchNorm sees old and new classes together."""

    mixup: float = 0.0

    def update(self, learner: Learner, incoming: Slots) -> None:
        batch = learner.batch(np.concatenate((incoming, learner.recall(incoming, self.replayed))))
        batch = self.masked(learner, batch, len(incoming))
        if self.mixup:
            batch = mixed(batch, len(incoming), self.mixup, learner.rng)
        learner.engine.step(batch)


@dataclass
class ERPlus(ERACE):
    """`averaging` is the share of the batches so far that the weights' average spans.

    The weights shrink by `weight_decay` once a batch, however many `iterations` it takes.
    """

    learning_rate: float = number(0.1, 0, above=True)
    iterations: int = number(3, 1)
    replayed: int = number(50, 1)
    augment: str = "auto"
    averaging: float = number(0.05, 0, 1)
    mixup: float = number(0.0, 0, 0.5)
    weight_decay: float | None = number(None, 0, 0.1)
    balanced: bool = True
    masked: bool = True

    def decay_for(self, module: nn.Module) -> float:
        """Under BatchNorm, growing weights learn ever more slowly. Elsewhere decay did harm."""
        decay = self.weight_decay
        if decay is None:
            decay = _USUAL_DECAY * any(isinstance(part, _BatchNorm) for part in module.modules())
        # At full strength, it would wear away weights that learn slowly.
        return decay * min(self.learning_rate / ERPlus.learning_rate, 1)

    def eviction(self) -> Eviction:
        return ClassBalanced() if self.balanced else Reservoir()

    def rule(self) -> AsymmetricReplay:
        return JointReplay(self.replayed, mixup=self.mixup)

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return ERPlusClassifier(module, self, setup)


class ERPlusClassifier(ACEClassifier):
    """`averaged` is a copy of the module with the weights that `predict` uses."""

    method: ERPlus
    keeps_weights = True
    _batches = 0

    def _start_engine(self) -> None:
        super()._start_engine()
        self.window = _WINDOW if self.method.masked else np.iinfo(np.int64).max
        self._decay = self.method.decay_for(self.module)
        self.averaged = copy.deepcopy(self.module).eval()
        self._average = make_engine(self.averaged, engine=self.setup.engine)

    def _outputs(self, inputs: np.ndarray) -> Array:
        engine = self._average if self._batches else self.engine  # weights may have been loaded
        return engine.outputs(self.objective.inputs(inputs))

    def _learn(self, rows: Rows) -> None:
        """A large batch goes in parts, or it would get too few steps and outweigh its replay."""
        size = max(self.method.replayed // _REPLAYED_PER_INCOMING, _LEAST_INCOMING)
        for some in in_parts(rows, size):
            super()._learn(some)
            if self._decay:
                self.engine.shrink(self._decay)
            self._batches += 1
            rate = 1 / min(max(self.method.averaging * self._batches, 1), _MOST_AVERAGED)
            self._average.follow(self.engine, rate, buffer_rate=rate)

    def _method_state(self) -> dict[str, Any]:
        average = {"averaged": self.averaged.state_dict(), "batches": self._batches}
        return super()._method_state() | average

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        super()._load_method_state(state)
        self.averaged.load_state_dict(map_arrays(own_tensor, state["averaged"]))
        self._batches = state["batches"]

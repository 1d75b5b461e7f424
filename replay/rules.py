"""How the weights change when rows arrive. Algorithm numbers are those of Riemer et al. 2019."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from everplay.replay.batch import Batch
from everplay.replay.draws import Slots
from everplay.replay.engines import Engine
lazy from everplay.replay.learner import Learner


class UpdateRule(Protocol):
    def update(self, learner: Learner, incoming: Slots) -> None:
        """Train on the rows in `incoming`, if any, and on whatever the rule recalls."""


@dataclass(frozen=True)
class ExperienceReplay:
    """Algorithm 4: one optimiser step on the mean loss of the incoming and replayed rows.

    With `separate_means` the loss is mean(incoming) + mean(replayed), as in the MIR paper's code.
    """

    replayed: int
    separate_means: bool = False

    def update(self, learner: Learner, incoming: Slots) -> None:
        recalled = learner.recall(incoming, self.replayed)
        if not self.separate_means:
            learner.engine.step(learner.batch(np.concatenate((incoming, recalled))))
        elif learner.incoming_gradient is not None:
            learner.engine.step(learner.batch(recalled), plus=learner.incoming_gradient)
        else:
            learner.engine.step(learner.batch(incoming), learner.batch(recalled))


@dataclass(frozen=True)
class GroupedReplay:
    """Algorithm 5: one step on the sum of mean losses, one for each value in the column `by`."""

    replayed: int
    by: str

    def update(self, learner: Learner, incoming: Slots) -> None:
        slots = np.concatenate((incoming, learner.recall(incoming, self.replayed)))
        groups = learner.memory.columns[self.by][slots]
        _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        batch = _weighted(learner, slots, (len(slots) / sizes[group]).astype(np.float32))
        learner.engine.step(batch)


@dataclass(frozen=True)
class MetaExperienceReplay:
    """Algorithm 1: Reptile within each of several batches (β), and across them (γ)."""

    replayed: int
    batches: int = 1
    within_rate: float = 0.3
    across_rate: float = 1.0

    def update(self, learner: Learner, incoming: Slots) -> None:
        engine = learner.engine
        before_all = engine.snapshot() if self.across_rate != 1 else None
        for _ in range(self.batches):
            slots = np.concatenate((incoming, learner.recall(incoming, self.replayed)))
            _reptile(learner.engine, learner.batch(slots), self.within_rate)
        if before_all is not None:
            engine.move_toward(before_all, 1 - self.across_rate)


@dataclass(frozen=True)
class OneBatchMER:
    """Algorithm 6: a single batch, with the incoming rows last."""

    replayed: int
    across_rate: float

    def update(self, learner: Learner, incoming: Slots) -> None:
        slots = np.concatenate((learner.recall(incoming, self.replayed), incoming))
        _reptile(learner.engine, learner.batch(slots), self.across_rate)


@dataclass(frozen=True)
class BoostedMER:
    """Algorithm 7: a single batch, with the incoming rows anywhere and at `boost` × the rate."""

    replayed: int
    across_rate: float
    boost: float

    def update(self, learner: Learner, incoming: Slots) -> None:
        recalled = learner.recall(incoming, self.replayed)
        place = int(learner.rng.random() * (len(recalled) + 1))
        slots = np.concatenate((recalled[:place], incoming, recalled[place:]))
        boosts = np.ones(len(slots), np.float32)
        boosts[place : place + len(incoming)] = self.boost
        _reptile(learner.engine, _weighted(learner, slots, boosts), self.across_rate)


def _reptile(engine: Engine, batch: Batch, rate: float) -> None:
    """One SGD step per row, in order; then θ ← θ₀ + rate × (θ − θ₀)."""
    start = engine.snapshot()
    engine.step_each(batch)
    engine.move_toward(start, 1 - rate)


def _weighted(learner: Learner, slots: Slots, weights: np.ndarray) -> Batch:
    batch, factors = learner.batch(slots), learner.engine.asarray(weights)
    return batch._replace(weights=factors * (1 if batch.weights is None else batch.weights))

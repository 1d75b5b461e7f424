"""Which stored rows are replayed."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from everplay.replay.draws import Slots, draw
from everplay.replay.memory import Column
lazy from everplay.replay.learner import Learner


class Retrieval(Protocol):
    def select(
        self, learner: Learner, incoming: Slots, count: int, eligible: Slots | None
    ) -> Slots:
        """Up to `count` slots to replay with `incoming`, out of `eligible` or else all stored."""


@dataclass(frozen=True)
class Uniform:
    """Independent draws, as in the MER paper's code, or `distinct` ones, as in MIR's."""

    distinct: bool = False

    def select(
        self, learner: Learner, incoming: Slots, count: int, eligible: Slots | None
    ) -> Slots:
        if eligible is None:
            return draw(learner.rng, learner.memory.size, count, self.distinct)
        return eligible[draw(learner.rng, len(eligible), count, self.distinct)]


_CANDIDATES = Uniform(distinct=True)


@dataclass(frozen=True)
class MaximallyInterfered:
    """MIR (Aljundi et al. 2019): the candidates that a step on the incoming rows would hurt most.

    `rate` is that of the virtual SGD step; None takes the optimiser's. With `against_best`, the
    rise is measured from the lowest loss recorded for the row (MI-2), not its present one (MI-1).
    """

    candidates: int = 50
    rate: float | None = None
    against_best: bool = False

    def select(
        self, learner: Learner, incoming: Slots, count: int, eligible: Slots | None
    ) -> Slots:
        slots = _CANDIDATES.select(learner, incoming, self.candidates, eligible)
        if len(slots) <= count or not len(incoming):
            return slots[:count]
        engine, memory = learner.engine, learner.memory
        rate = engine.rate if self.rate is None else self.rate
        both = learner.batch(np.concatenate((incoming, slots)))
        learner.incoming_gradient = engine.gradient(both.part(slice(len(incoming))))
        virtual = engine.stepped(learner.incoming_gradient, rate)
        batch = both.part(slice(len(incoming), None))  # so both losses have the same targets
        before = engine.losses(batch)
        if self.against_best:
            if "best_loss" not in memory.columns:
                memory.add_columns({"best_loss": Column(np.float32, default=np.inf)})
            best = memory.columns["best_loss"]
            before = best[slots] = np.minimum(before, best[slots])
        relief: np.ndarray = before - engine.losses(batch, at=virtual)
        return slots.take(relief.argsort(kind="stable")[:count])

"""The four choices that make a replay method, joined to an engine."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from everplay.replay.batch import Batch, Objective, Rows, Vector
from everplay.replay.draws import Slots
from everplay.replay.engines import Engine
from everplay.replay.memory import Memory
from everplay.replay.mirror import Mirror
from everplay.replay.retrieval import Retrieval
from everplay.replay.rules import UpdateRule


@dataclass
class Learner:
    """What rules and retrievals work with. `eligible`, if set, limits the slots replayed."""

    engine: Engine
    memory: Memory
    retrieval: Retrieval
    rule: UpdateRule
    objective: Objective
    rng: np.random.Generator
    eligible: Slots | None = None
    mirror: Mirror | None = None
    on_recall: Callable[[Slots], None] | None = None
    # A retrieval that has taken this gradient leaves it here, so that the rule need not again.
    incoming_gradient: Vector | None = None

    def observe(self, rows: Rows, iterations: int = 1) -> None:
        """Train on `rows`, then offer them to the memory."""
        self.memory.stage(rows)
        for _ in range(iterations):
            self.rule.update(self, self.memory.incoming())
        self.memory.commit()

    def recall(self, incoming: Slots, count: int) -> Slots:
        self.incoming_gradient = None
        slots = self.retrieval.select(self, incoming, count, self.eligible)
        if self.on_recall:
            self.on_recall(slots)
        return slots

    def batch(self, slots: Slots) -> Batch:
        source = self.memory if self.mirror is None else self.mirror
        return self.objective.batch(source.rows(slots, self.objective.columns))

"""The four choices that make a replay method, joined to an engine."""

from dataclasses import dataclass

import numpy as np

from everplay.replay.batch import Batch, Objective, Rows
from everplay.replay.draws import Slots
from everplay.replay.engines import Engine
from everplay.replay.memory import Memory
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

    def observe(self, rows: Rows, iterations: int = 1) -> None:
        """Train on `rows`, then offer them to the memory."""
        self.memory.stage(rows)
        for _ in range(iterations):
            self.rule.update(self, self.memory.incoming())
        self.memory.commit()

    def recall(self, incoming: Slots, count: int) -> Slots:
        return self.retrieval.select(self, incoming, count, self.eligible)

    def batch(self, slots: Slots) -> Batch:
        return self.objective.batch(self.memory.rows(slots, self.objective.columns))

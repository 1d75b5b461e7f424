"""A new retrieval rule: replay the candidates whose loss is highest now.

everplay train --config-dir examples/own_retrieval agent=hardest_dqn
everplay train --config-dir examples/own_retrieval learner=hardest
"""

from dataclasses import dataclass

from everplay.agents import ReplayDQN
from everplay.agents.settings import ERSettings
from everplay.replay import Learner, Retrieval, Slots, Uniform
from everplay.supervised.learners.replay import ER


@dataclass
class Hardest:
    candidates: int

    def select(
        self, learner: Learner, incoming: Slots, count: int, eligible: Slots | None
    ) -> Slots:
        slots = Uniform(distinct=True).select(learner, incoming, self.candidates, eligible)
        if len(slots) <= count:
            return slots
        losses = learner.engine.losses(learner.batch(slots))
        return slots[losses.argsort()[-count:]]


@dataclass
class HardestSettings(ERSettings):
    candidates: int = 32

    def retrieval(self) -> Retrieval:
        return Hardest(self.candidates)


class HardestDQN(ReplayDQN):
    settings_class = HardestSettings


@dataclass
class HardestER(ER):
    candidates: int = 32

    def retrieval(self) -> Retrieval:
        return Hardest(self.candidates)

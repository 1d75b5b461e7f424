"""ER, MER and MIR: each is a choice of the replay core's eviction, retrieval and update rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
from torch import nn

from everplay import replay
from everplay.replay import Engine, Eviction, Learner, Memory, Retrieval, Rows, Slots, UpdateRule
from everplay.replay.batch import in_parts
from everplay.replay.checks import check_choice, number
from everplay.replay.mirror import Mirror
from everplay.supervised.classifier import Classifier
from everplay.supervised.learners.past import TaskMemory
from everplay.supervised.method import Method, Setup

_SLOTS_TO_SCAN = 20_000  # up to here, a scan for each batch is the quicker way


@dataclass
class Replay(Method):
    """`distinct` draws the replayed examples without replacement."""

    replayed: int = number(10, 1)
    distinct: bool = True
    replay_from: str = "all"

    groups_by_task: ClassVar[bool] = False
    one_at_a_time: ClassVar[bool] = False  # whether a batch arrives as single examples

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("replay_from", self.replay_from, ("all", "past_tasks"))

    def eviction(self) -> Eviction:
        return replay.Reservoir()

    def retrieval(self) -> Retrieval:
        return replay.Uniform(self.distinct)

    def rule(self) -> UpdateRule:
        raise NotImplementedError

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return ReplayClassifier(module, self, setup)


@dataclass
class ER(Replay):
    separate_means: bool = True

    def rule(self) -> UpdateRule:
        return replay.ExperienceReplay(self.replayed, self.separate_means)


@dataclass
class ERTasks(Replay):
    learning_rate: float = number(0.03, 0, above=True)

    groups_by_task = True

    def rule(self) -> UpdateRule:
        return replay.GroupedReplay(self.replayed, by="task")


@dataclass
class MER(Replay):
    learning_rate: float = number(0.03, 0, above=True)
    batches: int = number(2, 1)
    within_rate: float = number(0.1, 0, 1, above=True)
    across_rate: float = number(1.0, 0, 1, above=True)

    one_at_a_time = True

    def rule(self) -> UpdateRule:
        return replay.MetaExperienceReplay(
            self.replayed, self.batches, self.within_rate, self.across_rate
        )


@dataclass
class MEROneBatch(Replay):
    learning_rate: float = number(0.03, 0, above=True)
    across_rate: float = number(0.1, 0, 1, above=True)

    one_at_a_time = True

    def rule(self) -> UpdateRule:
        return replay.OneBatchMER(self.replayed, self.across_rate)


@dataclass
class MERBoosted(MEROneBatch):
    boost: float = number(2.0, 0, above=True)

    def rule(self) -> UpdateRule:
        return replay.BoostedMER(self.replayed, self.across_rate, self.boost)


@dataclass
class MIR(Replay):
    """`criterion` 1 is the paper's MI-1, and 2 its MI-2."""

    candidates: int = number(50, 1)
    criterion: int = number(2, 1, 2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.candidates < self.replayed:
            raise ValueError(
                f"candidates ({self.candidates}) must be at least replayed ({self.replayed})."
            )

    def retrieval(self) -> Retrieval:
        return replay.MaximallyInterfered(self.candidates, against_best=self.criterion == 2)


@dataclass
class ERMIR(MIR, ER):
    pass


@dataclass
class MERMIR(MIR, MER):
    learning_rate: float = number(0.03, 0, above=True)


class ReplayClassifier(Classifier):
    method: Replay
    allocates_slots = True
    _joined: Engine | None = None  # the core is joined to it once the memory has its columns

    def __init__(self, module: nn.Module, method: Replay, setup: Setup) -> None:
        super().__init__(module, method, setup)
        self.trains_by_task = method.groups_by_task or method.replay_from == "past_tasks"
        retrieval, slots = method.retrieval(), setup.memory_slots
        # Other retrievals are promised a real array of the eligible slots.
        only_indexes = type(retrieval) in (replay.Uniform, replay.MaximallyInterfered)
        tracks = method.replay_from == "past_tasks" and only_indexes and slots > _SLOTS_TO_SCAN
        self.memory = (TaskMemory if tracks else Memory)(slots, {}, method.eviction(), self.rng)
        self.core = Learner(
            self.engine, self.memory, retrieval, method.rule(), self.objective, self.rng
        )

    @property
    def memories(self) -> list[Memory]:
        return [self.memory]

    def _learn(self, rows: Rows) -> None:
        core, memory = self.core, self.memory
        memory.add_columns_for(rows)
        if self._joined is not self.engine:
            self._joined = core.engine = self.engine
            core.objective, core.mirror = self.objective, None
            if self.engine.device.type != "cpu":
                core.mirror = Mirror(memory, ["input"], self.engine.device)
        core.on_recall = self.on_retrieval and self._show
        for some in in_parts(rows, 1) if self.method.one_at_a_time else [rows]:
            if self.method.replay_from == "past_tasks":
                core.eligible = self._past_slots()
            memory.staged = 0  # an update that raised has left its rows
            core.observe(some, self.method.iterations)

    def _past_slots(self) -> Slots:
        if isinstance(memory := self.memory, TaskMemory):
            return cast(Slots, memory.past_slots(self.task))
        return np.flatnonzero(memory.columns["task"][: memory.size] != self.task)

    def _show(self, slots: Slots) -> None:
        if self.on_retrieval and len(slots):
            self.on_retrieval("replayed", self.memory.columns["input"][slots])

    def _method_state(self) -> dict[str, Any]:
        return self.memory.state_dict()

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        self.memory.load_state_dict(state)

"""Gradient Episodic Memory (Lopez-Paz and Ranzato 2017)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
lazy from scipy.optimize import nnls

from everplay.replay import Batch, Fifo, Memory, Rows
from everplay.replay.batch import Vector
from everplay.replay.checks import number
from everplay.supervised.classifier import Classifier
from everplay.supervised.method import Method, Setup


@dataclass
class GEM(Method):
    """A step that would raise a past task's loss is bent by at least `margin` × each gradient."""

    learning_rate: float = number(0.01, 0, above=True)
    margin: float = number(0.5, 0)

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return GEMClassifier(module, self, setup)


class GEMClassifier(Classifier):
    """Each task keeps its last examples, in an equal share of the slots."""

    method: GEM
    trains_by_task = allocates_slots = True

    def __init__(self, module: nn.Module, method: GEM, setup: Setup) -> None:
        super().__init__(module, method, setup)
        if not setup.task_count or setup.task_count > setup.memory_slots:
            raise ValueError(
                "gem shares its slots out among the tasks, so it needs task_count=, and "
                f"memory_slots of at least that (got {setup.task_count} and {setup.memory_slots})."
            )
        self._share = setup.memory_slots // setup.task_count
        self._memories: dict[str, Memory] = {}
        self._past: list[Batch] | None = None

    @property
    def memories(self) -> list[Memory]:
        return list(self._memories.values())

    def _switch_task(self, task: int) -> None:
        if len(self._memories.keys() | {str(task)}) > (self.setup.task_count or 0):
            raise ValueError(f"Task {task} is one more than task_count={self.setup.task_count}.")
        self._past = None

    def _learn(self, rows: Rows) -> None:
        super()._learn(rows)
        memory = self._memory_of(str(self.task))
        memory.add_columns_for(rows)
        memory.add(rows)

    def _step(self, batch: Batch) -> None:
        if self._past is None:
            others = (m for task, m in self._memories.items() if task != str(self.task))
            stored = (memory.rows(np.arange(len(memory))) for memory in others)
            self._past = [self.objective.batch(rows, vary=False) for rows in stored]
            weights = torch.as_tensor(self.engine.weights)
            self._gradients = weights.new_empty(len(self._past), len(weights))
        if self._past:
            self.engine.apply(self._bent_gradient(batch, self._past))
        else:
            self.engine.step(batch)

    def _bent_gradient(self, batch: Batch, stored: list[Batch]) -> Vector:
        past = self._gradients
        for row, old in zip(past, stored, strict=True):
            row.copy_(torch.as_tensor(self.engine.gradient(old)))
        gradient = self.engine.gradient(batch)
        own = torch.as_tensor(gradient)  # shares its memory
        overlaps = past @ own
        if (overlaps < 0).any():
            gram, linear = ((a.double().numpy(force=True)) for a in (past @ past.T, overlaps))
            own.addmv_(past.T, torch.as_tensor(_dual(gram, linear, self.method.margin)).to(own))
        return gradient

    def _about(self) -> str:
        return f"{super()._about()} for {self.setup.task_count} tasks"

    def _memory_of(self, task: str) -> Memory:
        if task not in self._memories:
            self._memories[task] = Memory(self._share, {}, Fifo(), self.rng)
        return self._memories[task]

    def _method_state(self) -> dict[str, Any]:
        return {task: memory.state_dict() for task, memory in self._memories.items()}

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        self._memories, self._past = {}, None
        for task, saved in state.items():
            self._memory_of(task).load_state_dict(saved)


def _dual(gram: np.ndarray, overlaps: np.ndarray, margin: float) -> np.ndarray:
    """The v ≥ margin that minimises ½ vᵀ·gram·v + overlaps·v, as a least-squares problem."""

    values, vectors = np.linalg.eigh(gram)
    roots = np.sqrt(values.clip(1e-7 * values[-1]))  # float32 cannot tell smaller ones from 0
    goal = -(vectors.T @ (overlaps + margin * gram.sum(axis=1))) / roots
    excess, _ = nnls(roots[:, None] * vectors.T, goal, maxiter=100 * len(goal))
    return np.asarray(margin + excess)

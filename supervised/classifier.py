"""A module that learns from a stream. By itself it takes plain SGD steps; methods subclass it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from everplay.replay import Batch, Fifo, Memory, Rows, make_engine
from everplay.replay.alignment import gradient_alignment
from everplay.replay.batch import Array, Vector
from everplay.replay.engines.support import fingerprint
from everplay.supervised.augmentation import check_augmentable
from everplay.supervised.inputs import as_numpy, checked_indices, checked_inputs, stored_type
from everplay.supervised.method import Method, Setup
from everplay.supervised.objective import Classification
from everplay.supervised.trees import map_arrays, own_tensor

ROWS_PER_PASS = 250
NO_TASK = -1


class Classifier:
    """Trains `module` in place. Inputs and labels may be numpy arrays or torch tensors."""

    # Whether it must be told each batch's task, and also the task of what it predicts.
    trains_by_task = False
    predicts_by_task = False
    keeps_weights = False  # whether it holds copies, so that the module's shapes must stay
    allocates_slots = False  # whether its memories take room for all `memory_slots` ahead
    # Is given a caption and inputs, whenever some are retrieved for an incoming batch.
    on_retrieval: Callable[[str, Array], None] | None = None

    def __init__(self, module: nn.Module, method: Method, setup: Setup) -> None:
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise ValueError("The module has no weights to train.")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise ValueError("The module has lazy layers. Call it once on a batch first.")
        self.module, self.method, self.setup = module, method, setup
        self.task = NO_TASK
        self.rng, self._module_rng = np.random.default_rng(setup.seed).spawn(2)
        self._row: tuple[tuple[int, ...], np.dtype] | None = None  # as the first batch had it
        self._types: dict[object, np.dtype] = {}  # for each form of input that fits the module
        self._start_engine()

    @property
    def memories(self) -> list[Memory]:
        return []

    @property
    def stored_bytes(self) -> int:
        """Of what it keeps in order to replay, but for labels and other single numbers."""
        columns = (c[: memory.size] for memory in self.memories for c in memory.columns.values())
        return sum(column.nbytes for column in columns if column.ndim > 1)

    def observe(self, x: Any, y: Any, task: Any = None) -> None:
        """Learn from one batch, of any size. `task` is a whole number, or one for each row."""
        self._follow_module()
        rows = self._checked_rows(x, y, task)
        if not len(rows["label"]):
            return
        if self._row is None:
            self._check_room(rows)
        self._row = rows["input"].shape[1:], rows["input"].dtype
        try:
            if self.trains_by_task:
                self._learn_by_task(rows)
            else:
                self._learn(rows)
        except FloatingPointError as error:
            raise self._diverged(error) from None

    def check_room(self, x: Any, y: Any, task: Any = None) -> None:
        """Refuse now, as `observe` would, a memory of such rows that the machine cannot hold."""
        self._follow_module()
        self._check_room(self._checked_rows(x, y, task))

    def predict(self, x: Any, task: Any = None) -> Any:
        """Each row's label, as a tensor if `x` is one."""
        self._check_loss()
        self._follow_module()
        inputs, heads = self._checked_inputs(x), self.setup.heads
        tasks = self._checked_tasks(task, len(inputs), self.predicts_by_task)
        labels = np.empty(len(inputs), np.int64)
        for one in np.unique(tasks).tolist():
            rows = np.flatnonzero(tasks == one)
            scores = self._scores(inputs if len(rows) == len(inputs) else inputs[rows], one)
            labels[rows] = (
                scores if heads is None else np.where(heads[one], scores, -np.inf)
            ).argmax(1)
        return torch.as_tensor(labels, device=x.device) if isinstance(x, torch.Tensor) else labels

    def gradient_alignment(self, new: tuple[Any, ...], past: tuple[Any, ...]) -> float:
        """The dot product of the gradients of two batches, each (x, y) or (x, y, task)."""
        self._follow_module()
        batches = (self.objective.batch(self._checked_rows(*r), vary=False) for r in (new, past))
        return gradient_alignment(self.engine, *batches)

    def state_dict(self) -> dict[str, Any]:
        """A copy of the whole state, as tensors and plain values that `torch.load` admits."""
        self._check_loss()
        self._follow_module()
        state: dict[str, Any] = map_arrays(
            own_tensor,
            {
                "about": self._about(),
                "module": self.module.state_dict(),
                "task": self.task,
                "generators": [rng.bit_generator.state for rng in (self.rng, self._module_rng)],
                "row": self._row and (self._row[0], self._row[1].name),
                "method": self._method_state(),
            },
        )
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["about"] != self._about():
            raise ValueError(f"This state is of {state['about']}, not {self._about()}.")
        self._follow_module()
        self.module.load_state_dict(map_arrays(own_tensor, state["module"]))
        self.task, self.engine.latest_loss = state["task"], 0.0
        self.rng.bit_generator.state, self._module_rng.bit_generator.state = state["generators"]
        self._row = state["row"] and (tuple(state["row"][0]), np.dtype(state["row"][1]))
        self._load_method_state(map_arrays(lambda a: as_numpy(a).copy(), state["method"]))

    def _learn(self, rows: Rows) -> None:
        for _ in range(self.method.iterations):
            self._step(self.objective.batch(rows))

    def _step(self, batch: Batch) -> None:
        self.engine.step(batch)

    def _as_stored(self, rows: Rows) -> Rows:
        """Only the types and shapes matter."""
        return rows

    def _check_room(self, rows: Rows) -> None:
        if self.allocates_slots:  # a memory that is never written takes up nothing
            trial = Memory(self.setup.memory_slots, {}, Fifo(), self.rng)
            trial.add_columns_for(self._as_stored(rows))

    def _switch_task(self, task: int) -> None:
        """Called before the first batch of `task`, while `self.task` is still the previous one."""

    def _scores(self, inputs: np.ndarray, task: int) -> np.ndarray:
        """(rows, classes), highest for the predicted class."""
        chunks = (inputs[i : i + ROWS_PER_PASS] for i in range(0, len(inputs), ROWS_PER_PASS))
        outputs = [self._outputs(chunk) for chunk in chunks]
        return np.concatenate([as_numpy(part) for part in outputs])

    def _outputs(self, inputs: np.ndarray) -> Array:
        return self.engine.outputs(self.objective.inputs(inputs))

    def _method_state(self) -> dict[str, Any]:
        """Vectors go through `engine.parts`, since each engine has an order of its own."""
        return {}

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        pass

    def _vector(self, parts: list[Any]) -> Vector:
        """The inverse of `engine.parts`."""
        vector = self.engine.snapshot()
        for view, part in zip(self.engine.parts(vector), parts, strict=True):
            view.copy_(torch.as_tensor(part))
        return vector

    def _about(self) -> str:
        return f"{type(self.method).__name__} with {self.setup.memory_slots} slots"

    def _check_loss(self) -> None:
        """A GPU reports a loss only when asked."""
        try:
            _ = self.engine.loss
        except FloatingPointError as error:
            raise self._diverged(error) from None

    def _diverged(self, error: FloatingPointError) -> FloatingPointError:
        rate = self.method.learning_rate
        return FloatingPointError(f"{error} Lower learning_rate, which is {rate:g}.")

    def _learn_by_task(self, rows: Rows) -> None:
        tasks, start = rows["task"].tolist(), 0
        if tasks.count(self.task) == len(tasks):
            self._learn(rows)
            return
        for end, task in enumerate(tasks, 1):
            if end == len(tasks) or tasks[end] != task:
                if task != self.task:
                    self._switch_task(task)
                    self.task = task
                self._learn({name: column[start:end] for name, column in rows.items()})
                start = end

    def _start_engine(self) -> None:
        optimizer = torch.optim.SGD(self.module.parameters(), self.method.learning_rate)
        self.engine = make_engine(
            self.module, optimizer, engine=self.setup.engine, rng=self._module_rng
        )
        self.objective = Classification(
            self.engine, self.setup.black, self.setup.heads, self.method.augment, self.rng
        )
        self._fingerprint, self._classes = fingerprint(self.module), 0
        self._shapes = [parameter.shape for parameter in self.module.parameters()]
        self._types.clear()

    def _follow_module(self) -> None:
        """Between calls, users move modules, replace layers, freeze them and add hooks."""
        if fingerprint(self.module) != self._fingerprint:
            if self.keeps_weights and self._shapes != [p.shape for p in self.module.parameters()]:
                raise ValueError(
                    f"{type(self.method).__name__} keeps earlier weights, so the module's layers "
                    "cannot change shape. Give it outputs for all classes from the start."
                )
            state = self._method_state()
            self._start_engine()
            self._load_method_state(state)

    def _checked_rows(self, x: Any, y: Any, task: Any = None) -> Rows:
        inputs = self._checked_inputs(x)
        if self._row and (self._row[0], self._row[1].kind) != (inputs.shape[1:], inputs.dtype.kind):
            raise ValueError(
                f"Expected inputs like the earlier ones, {self._row[1]} of shape {self._row[0]}, "
                f"not {inputs.dtype} of shape {inputs.shape[1:]}."
            )
        labels = checked_indices("label", y, len(inputs), self._classes)
        tasks = self._checked_tasks(task, len(inputs), self.trains_by_task)
        if self.setup.heads is not None and not self.setup.heads[tasks, labels].all():
            raise ValueError("A label is not among the outputs of its task's head.")
        return {"input": inputs, "label": labels, "task": tasks}

    def _checked_inputs(self, x: Any) -> np.ndarray:
        given = as_numpy(x)
        if given.ndim < 2:
            raise ValueError(f"Expected a batch of inputs, one per row, not shape {given.shape}.")
        form = given.shape[1:], given.dtype
        dtype = self._types.get(form) or stored_type(given.dtype, given.ndim, self.module)
        inputs = checked_inputs(given, dtype)
        if self._row and self._row[1] == np.uint8 != dtype and inputs.max(initial=0) > 1:
            raise ValueError(
                f"The earlier inputs were uint8 pixels, which are scaled down, but these are "
                f"{given.dtype} and reach {inputs.max():g}. Give uint8."
            )
        if len(inputs) and form not in self._types:
            check_augmentable(inputs, self.method.augment)
            self._classes, self._types[form] = self._count_outputs(inputs[[0, 0]]), dtype
        return inputs

    def _count_outputs(self, rows: np.ndarray) -> int:
        try:
            outputs = self.engine.outputs(self.objective.inputs(rows))
        except (RuntimeError, ValueError) as error:
            raise ValueError(
                f"The module cannot take inputs of shape {rows.shape[1:]}: {error}"
            ) from None
        if len(getattr(outputs, "shape", ())) != 2 or outputs.shape[1] < 2:
            raise ValueError("The module must return one row of class scores for each input.")
        if (heads := self.setup.heads) is not None and heads.shape[1:] != outputs.shape[1:]:
            raise ValueError(f"heads needs a row of {outputs.shape[1]} booleans for each task.")
        return int(outputs.shape[1])

    def _checked_tasks(self, task: Any, count: int, needed: bool) -> np.ndarray:
        heads = self.setup.heads
        if task is None:
            if needed or heads is not None:
                raise ValueError(f"{type(self.method).__name__} needs task= in this call.")
            return np.array([NO_TASK] * count, np.int64)
        bound = math.inf if heads is None else len(heads)
        if type(task) is int and 0 <= task < bound:
            return np.array([task] * count, np.int64)
        if (tasks := as_numpy(task)).ndim:
            return checked_indices("task", tasks, count, bound)
        return checked_indices("task", tasks[None], 1, bound).repeat(count)

"""The operations that update rules are written in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from everplay.replay.batch import Array, Batch, Vector


class Engine(ABC):
    """Does a module's arithmetic, in place on its weights.

    Without an optimiser it can evaluate and move the weights, but not train them. Every step's
    gradient is first clipped to `max_norm`. A loss that is not finite raises FloatingPointError
    before it reaches the weights. On a GPU the host runs ahead, and learns of it some steps later.
    """

    device = torch.device("cpu")

    def __init__(
        self, module: nn.Module, optimizer: torch.optim.Optimizer | None, max_norm: float
    ) -> None:
        self.module, self.optimizer, self.max_norm = module, optimizer, max_norm
        self.latest_loss: Array = 0.0  # on a GPU, a tensor that may not be computed yet

    @property
    def loss(self) -> float:
        """Of the latest gradient or step. On a GPU this waits for it, and checks it."""
        if type(self.latest_loss) is not float:
            self._record_loss(float(self.latest_loss))
        loss: float = self.latest_loss
        return loss

    @property
    def rate(self) -> float:
        """The optimiser's learning rate, which `step_each` uses too."""
        assert self.optimizer is not None
        rate: float = self.optimizer.param_groups[0]["lr"]
        return rate

    def attach(self) -> None:  # noqa: B027
        """Call after anything else may have replaced the module's or the optimiser's tensors."""

    def release(self) -> None:  # noqa: B027
        """Leave the module and the optimiser with ordinary tensors, until the next `attach`."""

    @abstractmethod
    def asarray(self, values: np.ndarray) -> Array:
        """`values` in the engine's array type, on its device."""

    @abstractmethod
    def to_numpy(self, values: Array) -> np.ndarray: ...

    @abstractmethod
    def outputs(self, inputs: Array, at: Vector | None = None) -> Array:
        """The module's outputs in evaluation mode, with its own weights or those of `at`."""

    def training_outputs(self, inputs: Array) -> Array:
        """The module's outputs in training mode."""
        return self.outputs(inputs)

    @abstractmethod
    def max_outputs(self, inputs: Array) -> Array:
        """The largest output of each row."""

    @abstractmethod
    def losses(self, batch: Batch, at: Vector | None = None) -> np.ndarray:
        """Each row's unweighted loss, in training mode."""

    @abstractmethod
    def gradient(self, *batches: Batch) -> Vector:
        """The gradient of the batches' summed losses, with one forward pass each.

        Here and in the steps, a batch without rows adds nothing.
        """

    @abstractmethod
    def apply(self, gradient: Vector) -> None:
        """One step of the optimiser."""

    @abstractmethod
    def step(self, *batches: Batch, plus: Vector | None = None) -> None:
        """`apply` the batches' `gradient`, `plus` the latest one, whose loss then counts too."""

    @abstractmethod
    def step_each(self, batch: Batch) -> None:
        """One plain SGD step per row, in order."""

    @abstractmethod
    def stepped(self, gradient: Vector, rate: float) -> Vector:
        """The weights that one plain SGD step would give. Nothing is changed."""

    @property
    @abstractmethod
    def weights(self) -> Vector:
        """The weights, to read at once: later steps may change the result."""

    @abstractmethod
    def snapshot(self) -> Vector:
        """A copy of the weights."""

    @abstractmethod
    def move_toward(self, snapshot: Vector, rate: float) -> None:
        """θ ← θ + rate × (snapshot − θ)."""

    @abstractmethod
    def shrink(self, rate: float) -> None:
        """θ ← (1 − rate) × θ, for the weights that are trained."""

    @abstractmethod
    def parts(self, vector: Vector) -> list[torch.Tensor]:
        """Views of `vector`, shaped like each of the module's parameters in turn."""

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Gradients taken in this block leave no trace on training."""
        loss = self.latest_loss
        try:
            yield
        finally:
            self.latest_loss = loss

    def follow(self, leader: Engine, rate: float, buffer_rate: float = 1.0) -> None:
        """Move toward a twin's weights and buffers, as target networks and averages do."""
        self.move_toward(leader.weights, rate)

    def _record_loss(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise FloatingPointError(f"The loss became {loss}.")
        self.latest_loss = loss

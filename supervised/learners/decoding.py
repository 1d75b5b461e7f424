"""What generative and compressed replay share: a second network, and both as they once were."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from everplay.replay import Rows
from everplay.replay.engines import TorchEngine
from everplay.replay.seeding import seeded
from everplay.supervised.autoencoders import VAE, Autoencoder
from everplay.supervised.classifier import Classifier
from everplay.supervised.method import Method, Setup
from everplay.supervised.networks import Shape
from everplay.supervised.trees import map_arrays, own_tensor

_ADAM_RATE = 1e-3

Network = Callable[[Tensor], Tensor]


class DecodingClassifier[Coder: (VAE, Autoencoder)](Classifier):
    """The `coder` is built for the first batch. It works on *images*: inputs scaled to [0, 1]."""

    engine: TorchEngine
    coder: Coder
    trains_by_task = keeps_weights = True

    def __init__(self, module: nn.Module, method: Method, setup: Setup) -> None:
        if setup.engine == "compiled":
            raise ValueError(f"{type(method).__name__} needs the torch engine. Use engine=auto.")
        super().__init__(module, method, dataclasses.replace(setup, engine="torch"))
        self._networks = nn.ModuleDict()

    @property
    def stored_bytes(self) -> int:
        weights = self.coder.parameters() if self._networks else ()
        return super().stored_bytes + sum(part.nbytes for part in weights)

    def _build_coder(self, shape: Shape) -> Coder:
        raise NotImplementedError

    def _start_coder(self) -> None:
        assert self._row is not None
        like = next(self.module.parameters())
        with seeded(int(self.rng.integers(2**32))):
            self.coder = self._build_coder(self._row[0]).to(like.device, like.dtype)
        self._old_coder: Coder = copy.deepcopy(self.coder).eval().requires_grad_(False)
        self._old_module = copy.deepcopy(self.module).eval().requires_grad_(False)
        self._networks = nn.ModuleDict(
            {"coder": self.coder, "old_coder": self._old_coder, "old_module": self._old_module}
        )
        self._adam = torch.optim.Adam(self.coder.parameters(), _ADAM_RATE, fused=True)
        self._coder_engine = TorchEngine(self.coder, self._adam, np.inf, self._module_rng)

    def _freeze(self) -> None:
        self._old_coder.load_state_dict(self.coder.state_dict())
        self._old_module.load_state_dict(self.module.state_dict())

    def _images(self, inputs: np.ndarray) -> Tensor:
        images: Tensor = (self.objective.inputs(inputs) - self.setup.black) / (1 - self.setup.black)
        return images

    def _inputs(self, images: Tensor) -> Tensor:
        return images * (1 - self.setup.black) + self.setup.black if self.setup.black else images

    def _checked_rows(self, x: Any, y: Any, task: Any = None) -> Rows:
        rows = super()._checked_rows(x, y, task)
        inputs, black = rows["input"], self.setup.black
        if inputs.dtype != np.uint8 and ((inputs < black) | (inputs > 1)).any():
            raise ValueError(
                f"{type(self.method).__name__} needs uint8 pixels or values from {black:g} to 1, "
                f"not {inputs.min():g} to {inputs.max():g}."
            )
        return rows

    def _method_state(self) -> dict[str, Any]:
        if not self._networks:
            return {}
        moments = [self._adam.state[part] for part in self.coder.parameters()]
        return {"networks": self._networks.state_dict(), "adam": moments}

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        self._networks = nn.ModuleDict()
        if "networks" not in state:
            return
        generator = self.rng.bit_generator.state
        self._start_coder()
        self.rng.bit_generator.state = generator
        self._networks.load_state_dict(map_arrays(own_tensor, state["networks"]))
        for part, saved in zip(self.coder.parameters(), state["adam"], strict=True):
            for name, values in map_arrays(own_tensor, saved).items():
                # Fused Adam needs each moment laid out as its weight is.
                own = values.to(part.device) if name == "step" else torch.empty_like(part)
                self._adam.state[part][name] = own.copy_(values)


def divergence(old: Tensor, new: Tensor) -> Tensor:
    """Each row's KL(old ‖ new), from logits."""
    old = old.log_softmax(1)
    return (old.exp() * (old - new.log_softmax(1))).sum(1)


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)

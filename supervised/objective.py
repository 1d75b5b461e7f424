"""Cross-entropy, with a mask for each task's own output head, once for both engines."""

from dataclasses import dataclass

import numpy as np
import torch
from numba import njit

from everplay.replay import Batch, Engine, Rows, cross_entropy
from everplay.replay.batch import Array
from everplay.supervised.augmentation import augmented


@njit(cache=True)
def _scale(pixels: np.ndarray, low: np.float32, step: np.float32) -> np.ndarray:
    """In one pass, where numpy would take three."""
    values = np.empty(len(pixels), np.float32)
    for i in range(len(pixels)):
        values[i] = low + step * np.float32(pixels[i])
    return values


@dataclass
class Classification:
    """`uint8` inputs are pixels, scaled from `black` to 1. `heads` is (tasks, classes) bools."""

    engine: Engine
    black: float
    heads: np.ndarray | None
    augment: str
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.columns: tuple[str, ...] = ("input", "label") + ("task",) * (self.heads is not None)
        self._pixel_scale = np.float32(self.black), np.float32((1 - self.black) / 255)
        self._dtype = next(self.engine.module.parameters()).dtype
        self._on_gpu = self.engine.device.type != "cpu"

    def inputs(self, values: Array) -> Array:
        if self._on_gpu:
            values = self.engine.asarray(values)  # pixels travel as bytes
            if values.dtype == torch.uint8:
                low, step = map(float, self._pixel_scale)
                values = (values * step).add_(low)
        elif values.dtype == np.uint8:
            values = _scale(values.ravel(), *self._pixel_scale).reshape(values.shape)
        inputs = self.engine.asarray(values)
        if self._dtype != torch.float32 and inputs.is_floating_point():
            return inputs.to(self._dtype)
        return inputs

    def varied(self, inputs: Array) -> Array:
        """What `inputs` gave, augmented."""
        if self.augment == "none":
            return inputs
        images = augmented(torch.as_tensor(inputs), self.augment, self.rng)
        return images.numpy() if isinstance(inputs, np.ndarray) else images

    def batch(self, rows: Rows, *, vary: bool = True) -> Batch:
        inputs = self.inputs(rows["input"])
        return self.labelled(self.varied(inputs) if vary else inputs, rows)

    def labelled(self, inputs: Array, rows: Rows) -> Batch:
        asarray = self.engine.asarray
        masks = None if self.heads is None else asarray(self.heads[rows["task"]])
        return Batch(cross_entropy, inputs, asarray(rows["label"]), masks)

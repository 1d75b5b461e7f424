"""Cross-entropy, with a mask for each task's own output head, once for both engines."""

from dataclasses import dataclass

import numpy as np
import torch
from numba import njit

from everplay.replay import Batch, Engine, Rows, cross_entropy
from everplay.replay.batch import Array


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

    def __post_init__(self) -> None:
        self.columns: tuple[str, ...] = ("input", "label") + ("task",) * (self.heads is not None)
        self._pixel_scale = np.float32(self.black), np.float32((1 - self.black) / 255)
        self._dtype = next(self.engine.module.parameters()).dtype

    def inputs(self, values: np.ndarray) -> Array:
        if values.dtype == np.uint8:
            values = _scale(values.ravel(), *self._pixel_scale).reshape(values.shape)
        inputs = self.engine.asarray(values)
        if self._dtype != torch.float32 and values.dtype.kind == "f":
            return inputs.to(self._dtype)
        return inputs

    def batch(self, rows: Rows) -> Batch:
        asarray = self.engine.asarray
        masks = None if self.heads is None else asarray(self.heads[rows["task"]])
        return Batch(cross_entropy, self.inputs(rows["input"]), asarray(rows["label"]), masks)

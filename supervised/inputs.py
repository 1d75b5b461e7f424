"""Checks what a user hands a classifier, before any weight changes."""

from typing import Any

import numpy as np
import torch
from torch import nn


def as_numpy(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    return np.asarray(values)


def stored_type(given: np.dtype, axes: int, module: nn.Module) -> np.dtype:
    """Pixels stay bytes, and whole numbers stay whole for a module that looks them up."""
    if given.kind not in "buif":
        raise ValueError(f"Inputs must be numbers, not {given}.")
    if given == np.uint8 and axes > 2:
        return given
    if given.kind in "ui" and any(
        isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules()
    ):
        return np.dtype(np.int64)
    if given == np.uint8:
        raise ValueError(
            "Flat uint8 rows may be pixels or features. Give floats: x / 255, or x * 1.0."
        )
    double = next(module.parameters()).dtype == torch.float64
    return np.dtype(np.float64 if double else np.float32)


def checked_inputs(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A copy, since a module may work in place."""
    if x.dtype == dtype:
        x = x.copy()
    else:
        with np.errstate(over="ignore"):
            x = np.array(x, dtype, order="C")
    if dtype.kind == "f" and not np.isfinite(x).all():
        row = np.isfinite(x).reshape(len(x), -1).all(axis=1).argmin()
        raise ValueError(f"Row {row} of the inputs has NaN or infinite values.")
    return x


def checked_indices(name: str, values: Any, count: int, bound: float) -> np.ndarray:
    """`count` whole numbers from 0 to below `bound`."""
    array = as_numpy(values)
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(f"Expected {count} {name}s, one for each input, not shape {array.shape}.")
    numbers = array.ravel().tolist()
    if count and array.dtype.kind in "iu" and min(numbers) >= 0 and max(numbers) < bound:
        return array.ravel().astype(np.int64)
    for value in numbers:
        if not (isinstance(value, int | float) and 0 <= value < bound and value % 1 == 0):
            limit = f"from 0 to {bound - 1}" if bound < np.inf else "of at least 0"
            raise ValueError(f"A {name} must be a whole number {limit}, not {value!r}.")
    return np.array(numbers, np.int64)

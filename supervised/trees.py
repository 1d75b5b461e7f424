"""Nested dicts and lists of arrays, as in a classifier's state."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch


def map_arrays(convert: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: map_arrays(convert, part) for key, part in tree.items()}
    if isinstance(tree, list | tuple):
        return [map_arrays(convert, part) for part in tree]
    return convert(tree) if isinstance(tree, np.ndarray | torch.Tensor) else tree


def own_tensor(array: np.ndarray | torch.Tensor) -> torch.Tensor:
    """A contiguous copy on the CPU."""
    if isinstance(array, np.ndarray):
        return torch.from_numpy(array.copy())
    return array.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)

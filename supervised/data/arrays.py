"""The user's own arrays in an `.npz` file: `x` and `y`, or a training and a test pair."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from everplay.supervised.data.cache import decoded
from everplay.supervised.data.dataset import DataError, Dataset, reading, split_classes

_PAIRS = (("x_train", "y_train"), ("x_test", "y_test"))
_CHANNELS = (1, 3)
_BRIGHT = 128  # bytes that stay below this are counts or masks, not pixels
_WIDEST = 10  # deviations that a feature may span, or a rare one would swamp the rest


def load(path: Path, test_share: float) -> Dataset:
    if path.is_dir() and len(files := list(path.glob("[!.]*.npz"))) == 1:
        path = files[0]
    if not zipfile.is_zipfile(path):
        raise DataError(f"{path} is not a whole .npz file, nor a folder with just one.")
    return decoded(f"arrays-{test_share * 1e6:.0f}", [path], lambda: _decode(path, test_share))


def _decode(path: Path, test_share: float) -> Dataset:
    with reading(path), np.load(path) as file:
        found = {name.lower(): name for name in file}
        names = _PAIRS if "x_train" in found else (("x", "y"),)
        if not all(name in found for pair in names for name in pair):
            raise DataError(
                f"{path} needs the arrays x and y, or x_train, y_train, x_test and y_test. "
                f"It has {', '.join(found) or 'none'}."
            )
        arrays = {name: _array(file, found[name], path) for pair in names for name in pair}
    try:
        inputs = [_inputs(arrays[x], x) for x, _ in names]
        labels = [_labels(arrays[y], y, len(arrays[x])) for x, y in names]
        classes, train_y = np.unique(labels[0], return_inverse=True)
        if len(classes) < 2:
            raise ValueError("there must be at least two classes")
        if len(names) == 1:
            return _scaled(split_classes(inputs[0], train_y, classes.astype(str), test_share))
        if inputs[0].shape[1:] != inputs[1].shape[1:]:
            raise ValueError("x_train and x_test must have rows of one shape")
        if odd := set(classes.tolist()) ^ set(labels[1].tolist()):
            raise ValueError(f"the label {odd.pop()!r} must be in both y_train and y_test")
    except ValueError as error:
        raise DataError(f"In {path}, {error}.") from None
    test_y = classes.searchsorted(labels[1])
    return _scaled(Dataset(inputs[0], train_y, inputs[1], test_y, classes.astype(str)))


def _array(file: Any, name: str, path: Path) -> np.ndarray:
    try:
        return np.asarray(file[name])
    except ValueError as error:
        if "Object arrays" not in str(error):
            raise
        raise DataError(
            f"In {path}, {name} holds Python objects. Save it with .astype(str) or .astype(float)."
        ) from None


def _inputs(x: np.ndarray, name: str) -> np.ndarray:
    """Images get their channels first."""
    if x.ndim < 2 or not x.size or x.dtype.kind not in "buif":
        raise ValueError(f"{name} must be a row of numbers per example, not {x.dtype} {x.shape}")
    if x.ndim == 3:
        x = x[:, None]
    elif x.ndim == 4 and x.shape[3] in _CHANNELS and x.shape[1] not in _CHANNELS:
        x = x.transpose(0, 3, 1, 2)
    if not (finite := np.isfinite(x).reshape(len(x), -1).all(axis=1)).all():
        raise ValueError(f"row {finite.argmin()} of {name} has NaN or infinite values")
    return x


def _labels(y: np.ndarray, name: str, count: int) -> np.ndarray:
    if y.shape not in ((count,), (count, 1)):
        raise ValueError(f"{name} must have one label for each of {count} rows, not {y.shape}")
    if y.dtype.kind in "US":
        return y.ravel().astype(str)
    if not (whole := np.isfinite(y) & (y == np.round(y.astype(float)))).all():
        raise ValueError(f"{name} must hold whole numbers or names, not {y[~whole][0]}")
    return y.ravel().astype(np.int64)


def _scaled(data: Dataset) -> Dataset:
    """No one learning rate suits features in any unit, so all but pixels are standardised."""
    x = data.train_x
    if x.dtype == data.test_x.dtype == np.uint8 and x.ndim > 2 and x.max() >= _BRIGHT:
        return data
    axis = 0 if x.ndim == 2 else None
    mean = x.mean(axis, np.float64)
    train, test = (
        np.subtract(part, mean, out=np.empty(part.shape, np.float32)) for part in (x, data.test_x)
    )
    span = np.ptp(train, axis)
    spread = np.where(span > 0, np.maximum(train.std(axis), span / _WIDEST), 1)
    train /= spread
    test /= spread
    return data._replace(train_x=train, test_x=test)

"""A labelled dataset in memory, and the error that names what is wrong with its files."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pickle import UnpicklingError
from typing import NamedTuple

import numpy as np

_UNREADABLE = (
    *(OSError, EOFError, ValueError, KeyError, SyntaxError, UnpicklingError),
    *(lzma.LZMAError, zipfile.BadZipFile, zlib.error),
)


class Dataset(NamedTuple):
    """Images are `uint8`, (count, channels, height, width). Labels are places in `classes`."""

    train_x: np.ndarray
    train_y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray
    classes: np.ndarray


class DataError(Exception):
    pass


@contextmanager
def reading(file: object) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{file} is cut short, damaged or unreadable: {reason}") from None


def split_classes(x: np.ndarray, y: np.ndarray, classes: np.ndarray, test_share: float) -> Dataset:
    """A seeded draw of `test_share` of each class, and at least one example, is for testing."""
    counts, rng = np.bincount(y, minlength=len(classes)), np.random.default_rng(0)
    if counts.min() < 2:
        raise DataError(
            f"Class {classes[counts.argmin()]} has {counts.min()} examples. It needs at least 2: "
            "one to train on and one to test."
        )
    tested = np.zeros(len(y), bool)
    for rows in np.split(y.argsort(kind="stable"), counts.cumsum()[:-1]):
        tested[rng.choice(rows, max(round(test_share * len(rows)), 1), replace=False)] = True
    return Dataset(x[~tested], y[~tested], x[tested], y[tested], classes)

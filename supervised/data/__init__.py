"""Datasets: downloaded or read from the user's copy, and decoded once. See docs/streams.md."""

import os
from pathlib import Path

from everplay.supervised.data import cifar10, mini_imagenet, mnist, omniglot
from everplay.supervised.data.cache import cache_folder
from everplay.supervised.data.dataset import DataError, Dataset

__all__ = ["PUBLIC", "DataError", "Dataset", "load_dataset"]

PUBLIC = {
    "mnist": mnist.load,
    "omniglot": omniglot.load,
    "cifar10": cifar10.load,
    "mini_imagenet": mini_imagenet.load,
}


def load_dataset(name: str, data_dir: str | os.PathLike[str] | None = None) -> Dataset:
    """`data_dir` defaults to `EVERPLAY_DATA`, and then to the user's cache folder."""
    if name not in PUBLIC:
        raise ValueError(f"Unknown dataset {name!r}. Choose from: {', '.join(PUBLIC)}.")
    root = data_dir or os.environ.get("EVERPLAY_DATA") or cache_folder()
    return PUBLIC[name](Path(root).expanduser().resolve())

"""Decoded datasets, which parallel runs map into memory together."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from everplay.supervised.data.dataset import DataError, Dataset

_DECODERS_VERSION = 1  # raise it when a decoder's output changes


def cache_folder() -> Path:
    return platformdirs.user_cache_path("everplay")


def decoded(name: str, sources: Iterable[Path], decode: Callable[[], Dataset]) -> Dataset:
    """What `decode` gives, which is called only if `sources` are new or have changed."""
    digest = hashlib.sha256(str(_DECODERS_VERSION).encode())
    for path in sources:
        status = path.stat()
        digest.update(os.fsencode(f"{path.absolute()}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    folder = cache_folder() / "decoded" / f"{name}-{digest.hexdigest()[:16]}"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            with suppress(OSError, EOFError, ValueError):  # missing or damaged, so made again
                return _open(folder)
            _write(folder, decode())
            return _open(folder)
    except OSError as error:
        raise DataError(f"Cannot write the decoded data to {folder}: {error}") from None


def _open(folder: Path) -> Dataset:
    files = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in Dataset._fields)
    return Dataset(*map(np.asarray, files))


def _write(folder: Path, dataset: Dataset) -> None:
    partial = folder.with_suffix(".partial")
    partial.mkdir(exist_ok=True)
    try:
        for name, array in dataset._asdict().items():
            with (partial / f"{name}.npy").open("wb") as file:
                np.save(file, np.ascontiguousarray(array))
                file.flush()
                os.fsync(file.fileno())
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)

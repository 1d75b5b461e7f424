"""The user's own images: a folder for each class, perhaps under `train/` and `test/`."""

import os
import re
import unicodedata
from pathlib import Path

import numpy as np

from everplay.supervised.data.cache import decoded
from everplay.supervised.data.dataset import DataError, Dataset, split_classes
from everplay.supervised.data.pictures import read_pictures

# Those that Pillow cannot open are listed too, so that they are named rather than passed over.
_IMAGE = re.compile(r".*\.(avif|bmp|gif|hei[cf]|jfif|jpe?g|p[bgp]m|png|tiff?|webp)", re.I | re.S)
_TEST_FOLDERS = ("test", "testing", "val", "valid", "validation")


def load(root: Path, size: int, test_share: float) -> Dataset:
    if not root.is_dir():
        raise DataError(f"{root} is not a folder.")
    inside = {name.lower(): folder for name, folder in _folders(root).items()}
    training = inside.get("train") or inside.get("training")
    if inside.keys() - {"train", "training", *_TEST_FOLDERS}:  # classes, one of them of trains
        if training and any(name in inside for name in _TEST_FOLDERS):
            raise DataError(
                f"{root} has other folders beside its training and test sets, so it is not clear "
                "which are classes. Move them away."
            )
        training = None
    testing = next((inside[name] for name in _TEST_FOLDERS if training and name in inside), None)
    train, test = _by_class(training or root), _by_class(testing) if testing else {}
    if test and (odd := train.keys() ^ test.keys()):
        raise DataError(f"Class {min(odd)} must be in both {training} and {testing}.")
    classes = np.array(list(train))

    def read(files: dict[str, list[Path]]) -> tuple[np.ndarray, np.ndarray]:
        labels = np.arange(len(files)).repeat([len(paths) for paths in files.values()])
        return read_pictures([path for paths in files.values() for path in paths], size), labels

    def decode() -> Dataset:
        if test:
            return Dataset(*read(train), *read(test), classes)
        return split_classes(*read(train), classes, test_share)

    sources = [path for paths in (*train.values(), *test.values()) for path in paths]
    return decoded(f"folder-{size}-{test_share * 1e6:.0f}", sources, decode)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX", "@eaDir"))


def _folders(parent: Path) -> dict[str, Path]:
    """By name, composed as everywhere but on macOS."""
    found = (path for path in parent.iterdir() if path.is_dir() and not _is_hidden(path.name))
    return dict(sorted((unicodedata.normalize("NFC", path.name), path) for path in found))


def _by_class(parent: Path) -> dict[str, list[Path]]:
    classes = {name: _images(folder) for name, folder in _folders(parent).items()}
    if len(classes) < 2:
        raise DataError(f"{parent} needs a folder of images for each class, and at least two.")
    return classes


def _images(folder: Path) -> list[Path]:
    paths, seen = [], set()
    for parent, inside, names in os.walk(folder, followlinks=True):
        seen.add(Path(parent).resolve())
        inside[:] = [n for n in inside if not (_is_hidden(n) or Path(parent, n).resolve() in seen)]
        files = (Path(parent, name) for name in names if not _is_hidden(name))
        paths += [path for path in files if _IMAGE.fullmatch(path.name)]
    if not paths:
        raise DataError(f"The class folder {folder} has no images.")
    if broken := [path for path in paths if not path.exists()]:
        raise DataError(f"{broken[0]} is a link to nothing.")
    return sorted(paths)

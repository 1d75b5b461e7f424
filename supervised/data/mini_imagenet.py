"""MiniImageNet (Ravi and Larochelle 2017): CSV lists beside `images/`, or three pickles."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from everplay.supervised.data.cache import decoded
from everplay.supervised.data.dataset import DataError, Dataset, reading
from everplay.supervised.data.pickles import read_pickled_dict
from everplay.supervised.data.pictures import read_pictures
from everplay.supervised.data.sources import Download, download, find

SITES = ("https://zenodo.org/records/7978538/files/",)
PARTS = {  # each with its pickle's name and checksum, and its number of classes
    "train": ("train", "ee4e80dc7b716f3ceec891d199b5277a", 64),
    "val": ("validation", "c1145a80890b88d54a67d6e0022d53a5", 16),
    "test": ("test", "389b6c59d348b2e1ae9610f00a5e6724", 20),
}
_FOLDERS = ("mini-imagenet", "miniimagenet", "mini_imagenet")
_SIZE, _TRAINING_SHARE = 84, 0.8

_Part = dict[str, np.ndarray]  # each class's images


def load(root: Path) -> Dataset:
    listed = find(root, _FOLDERS, ["train.csv"])
    if listed and (images := listed.with_name("images")).is_dir():
        lists = [listed.with_name(f"{part}.csv") for part in PARTS]
        if missing := [path for path in lists if not path.exists()]:
            raise DataError(f"{missing[0]} is missing.")
        return decoded("mini_imagenet", [*lists, images], lambda: _join(map(_read_list, lists)))
    pickles = [
        find(root, _FOLDERS, [f"mini-imagenet-cache-{name}.pkl" for name in (long, short)])
        or download(Download(f"mini-imagenet-cache-{long}.pkl", md5, SITES), root / _FOLDERS[0])
        for short, (long, md5, _) in PARTS.items()
    ]
    return decoded("mini_imagenet", pickles, lambda: _join(map(_read_pickle, pickles)))


def _read_list(path: Path) -> tuple[Path, _Part]:
    files = defaultdict(list)
    with reading(path), path.open(encoding="utf-8-sig", newline="") as lines:
        for row in csv.DictReader(lines, restval=""):
            files[row["label"]].append(path.parent / "images" / row["filename"])
    return path, {name: read_pictures(paths, _SIZE) for name, paths in files.items()}


def _read_pickle(path: Path) -> tuple[Path, _Part]:
    with reading(path), path.open("rb") as file:
        content = read_pickled_dict(file)
        images = np.asarray(content["image_data"])
        if images.dtype != np.uint8 or images.shape[1:] != (_SIZE, _SIZE, 3):
            raise ValueError(f"its images are {images.dtype}, of shape {images.shape}")
        rows = content["class_dict"]
        # The standard lists are in order of name too.
        return path, {name: images[rows[name]].transpose(0, 3, 1, 2) for name in sorted(rows)}


def _join(parts: Iterable[tuple[Path, _Part]]) -> Dataset:
    """Each class's first 480 images are for training, and its last 120 for testing."""
    classes = dict(_checked(parts))
    count = len(next(iter(classes.values())))
    trained, labels = round(_TRAINING_SHARE * count), np.arange(len(classes))
    return Dataset(
        np.concatenate([images[:trained] for images in classes.values()]),
        labels.repeat(trained),
        np.concatenate([images[trained:] for images in classes.values()]),
        labels.repeat(count - trained),
        np.array(list(classes)),
    )


def _checked(parts: Iterable[tuple[Path, _Part]]) -> Iterator[tuple[str, np.ndarray]]:
    sizes: set[int] = set()
    for (path, part), (_, _, classes) in zip(parts, PARTS.values(), strict=True):
        sizes |= set(map(len, part.values()))
        if len(part) != classes or len(sizes) != 1:
            raise DataError(f"{path} is incomplete: it should have {classes} classes of one size.")
        yield from part.items()

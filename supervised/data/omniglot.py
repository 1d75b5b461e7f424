"""Omniglot (Lake et al. 2015; MIT), zipped or unpacked. Classes are named ALPHABET/CHARACTER."""

import io
import re
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from everplay.supervised.data.cache import decoded
from everplay.supervised.data.dataset import DataError, Dataset, reading, split_classes
from everplay.supervised.data.sources import Download, download, find

SITES = ("https://raw.githubusercontent.com/brendenlake/omniglot/master/python/",)
PARTS = {  # each with its checksum and its number of characters
    "images_background": ("68d2efa1b9178cc56df9314c21c6e718", 964),
    "images_evaluation": ("6b91aef0f799c5bb55b94e3f2daec811", 659),
}
_FOLDERS = ("omniglot-py", "omniglot")
_DRAWING = re.compile(r"(?:.*/)?([^/]+/character\d+/\d+_\d+\.png)")
_DRAWINGS, _TEST_SHARE, _SIZE = 20, 0.1, 28


def load(root: Path) -> Dataset:
    paths = [
        find(root, _FOLDERS, (f"{name}.zip", name))
        or download(Download(f"{name}.zip", md5, SITES), root / _FOLDERS[0])
        for name, (md5, _) in PARTS.items()
    ]

    def decode() -> Dataset:
        drawings: dict[str, np.ndarray] = {}
        for path, (_, characters) in zip(paths, PARTS.values(), strict=True):
            drawings |= _read_part(path, characters)
        names = sorted(drawings)
        classes, labels = np.unique([_character(name) for name in names], return_inverse=True)
        images = np.stack([drawings[name] for name in names])[:, None]
        return split_classes(images, labels, classes, _TEST_SHARE)

    return decoded("omniglot", paths, decode)


def _character(name: str) -> str:
    return name.rpartition("/")[0]


def _read_part(path: Path, characters: int) -> dict[str, np.ndarray]:
    with reading(path):
        if path.is_dir():
            files = {file.as_posix(): file.read_bytes() for file in path.rglob("*.png")}
        else:
            with zipfile.ZipFile(path) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
    drawings = {}
    for name, content in files.items():
        if match := _DRAWING.fullmatch(name):
            with reading(path / match[1]):
                grey = Image.open(io.BytesIO(content)).convert("L")
                small = grey.resize((_SIZE, _SIZE), Image.Resampling.LANCZOS)
            drawings[match[1]] = 255 - np.asarray(small)  # ink is bright, as in MNIST
    counts = Counter(map(_character, drawings))
    if len(counts) != characters or set(counts.values()) != {_DRAWINGS}:
        raise DataError(
            f"{path} is incomplete: it has {len(drawings):,} drawings of {len(counts)} characters, "
            f"not {_DRAWINGS} each of {characters}."
        )
    return drawings

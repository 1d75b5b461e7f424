"""CIFAR-10 (Krizhevsky 2009): the binary batches, their archive, or torchvision's pickles."""

import io
import lzma
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from everplay.supervised.data.cache import decoded
from everplay.supervised.data.dataset import DataError, Dataset, reading
from everplay.supervised.data.pickles import read_pickled_dict
from everplay.supervised.data.sources import Download, download, find

ARCHIVE = Download(
    "cifar-10-binary.tar.gz",
    "c32a1d4ab5d03f1284b67883e8d87530",
    ["https://www.cs.toronto.edu/~kriz/"],
)
BATCHES = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
PER_BATCH = 10_000
_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"
_FOLDERS = ("cifar-10-batches-bin", "cifar-10-batches-py")


def load(root: Path) -> Dataset:
    found = [find(root, _FOLDERS, (f"{b}.bin", f"{b}.bin.xz", b)) for b in BATCHES]
    if len(paths := [path for path in found if path]) == len(BATCHES):
        return decoded("cifar10", paths, lambda: _decode(_from_files(paths)))
    archive = find(root, (), (ARCHIVE.name, "cifar-10-python.tar.gz")) or download(ARCHIVE, root)
    return decoded("cifar10", [archive], lambda: _decode(_from_archive(archive)))


def _from_files(paths: Sequence[Path]) -> Iterator[tuple[Path, bytes]]:
    for path in paths:
        with reading(path):
            content = path.read_bytes()
            content = lzma.decompress(content) if path.suffix == ".xz" else content
        yield path, content


def _from_archive(path: Path) -> Iterable[tuple[Path, bytes]]:
    batches = {}
    with reading(path):
        try:
            with tarfile.open(path, "r:gz") as archive:
                for member in archive:
                    name = Path(member.name)
                    if name.stem in BATCHES and (file := archive.extractfile(member)):
                        batches[name.stem] = path / name, file.read()
        except tarfile.TarError as error:
            raise ValueError(error) from None
        return [batches[name] for name in BATCHES]


def _decode(files: Iterable[tuple[Path, bytes]]) -> Dataset:
    x = np.empty((len(BATCHES), PER_BATCH, 3 * 32 * 32), np.uint8)
    y = np.empty((len(BATCHES), PER_BATCH), np.int64)
    for index, (path, content) in enumerate(files):
        with reading(path):
            if ".bin" in path.suffixes:
                records = np.frombuffer(content, np.uint8).reshape(PER_BATCH, 1 + x.shape[2])
                x[index], y[index] = records[:, 1:], records[:, 0]
            else:
                batch = read_pickled_dict(io.BytesIO(content))
                x[index] = np.reshape(batch["data"], x.shape[1:])
                y[index] = np.reshape(batch["labels"], PER_BATCH)
        if not np.isin(y[index], range(10)).all():
            raise DataError(f"{path} is damaged: it has labels outside 0 to 9.")
    images, labels, tested = x.reshape(-1, 3, 32, 32), y.ravel(), -PER_BATCH
    classes = np.array(_CLASSES.split())
    return Dataset(images[:tested], labels[:tested], images[tested:], labels[tested:], classes)

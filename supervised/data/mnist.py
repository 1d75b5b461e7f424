"""MNIST (LeCun and Cortes; CC BY-SA 3.0), packed or unpacked."""

import gzip
from pathlib import Path

import numpy as np

from everplay.supervised.data.cache import decoded
from everplay.supervised.data.dataset import Dataset, reading
from everplay.supervised.data.sources import Download, download, find

SITES = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)
FILES = {
    "train-images-idx3-ubyte": ("f68b3c2dcbeaaa9fbdd348bbdeb94873", (60_000, 28, 28)),
    "train-labels-idx1-ubyte": ("d53e105ee54ea40749a09fcbcd1e9432", (60_000,)),
    "t10k-images-idx3-ubyte": ("9fb629c4189551a2d022fa330f9573f3", (10_000, 28, 28)),
    "t10k-labels-idx1-ubyte": ("ec29112dd5afa0611ce80d1b7f02629c", (10_000,)),
}
_FOLDERS = ("MNIST/raw", "raw", "MNIST", "mnist")
_UNSIGNED_BYTES = 0x800


def load(root: Path) -> Dataset:
    paths = [
        find(root, _FOLDERS, (f"{name}.gz", name, name.replace("-idx", ".idx")))
        or download(Download(f"{name}.gz", md5, SITES), root / _FOLDERS[0])
        for name, (md5, _) in FILES.items()
    ]

    def decode() -> Dataset:
        arrays = (_read(p, shape) for p, (_, shape) in zip(paths, FILES.values(), strict=True))
        return Dataset._make([*arrays, np.arange(10).astype(str)])

    return decoded("mnist", paths, decode)


def _read(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    header = np.array([_UNSIGNED_BYTES + len(shape), *shape], ">u4").tobytes()
    with reading(path):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if not content.startswith(header):
            raise ValueError(f"its header is not that of {'×'.join(map(str, shape))} bytes")
        values = np.frombuffer(content, np.uint8, offset=len(header)).reshape(shape)
        if len(shape) > 1:
            return values[:, None]
        if values.max() > 9:
            raise ValueError(f"it has the label {values.max()}")
        return values.astype(np.int64)

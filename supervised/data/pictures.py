"""Image files as people keep them, turned into square RGB arrays."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from everplay.supervised.data.dataset import reading


def read_pictures(paths: Sequence[Path], size: int) -> np.ndarray:
    """Each upright, its short side resized to `size`, and cropped to its centre."""
    pictures = np.empty((len(paths), 3, size, size), np.uint8)

    def read(index: int) -> None:
        with reading(paths[index]):
            pictures[index] = _square(paths[index], size).transpose(2, 0, 1)

    with ThreadPoolExecutor() as threads:  # Pillow lets go of the interpreter while it decodes
        list(threads.map(read, range(len(paths))))
    return pictures


def _square(path: Path, size: int) -> np.ndarray:
    try:
        file = Image.open(path)
    except Image.DecompressionBombError as error:
        raise ValueError(error) from None
    with file:
        file.draft(None, (4 * size, 4 * size))  # lets a large JPEG skip most of its pixels
        picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith("I"):  # 16 bits, which `convert` would clip
        picture = Image.fromarray((np.asarray(picture) >> 8).clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return np.asarray(ImageOps.fit(picture.convert("RGB"), (size, size), Image.Resampling.BILINEAR))

"""Random changes to a batch, each row with its own, on its device: resampled images, and mixup."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from everplay.replay import Batch
from everplay.replay.engines.losses import soft_cross_entropy
from everplay.replay.upload import upload

_CROP, _SHIFT = 1 / 8, 1 / 14  # of the side
_TURN, _ZOOM = np.radians(15), 0.15

# (rows, 2, 3) maps from a result's x and y to its source's, where an image spans −1 to 1.
Maps = Callable[[np.random.Generator, int, np.ndarray], np.ndarray]


def _crop(rng: np.random.Generator, count: int, sides: np.ndarray) -> np.ndarray:
    maps, most = np.tile(np.eye(2, 3), (count, 1, 1)), np.ceil(_CROP * sides)
    maps[:, :, 2] = 2 * (np.floor(rng.random((count, 2)) * (2 * most + 1)) - most) / sides
    return maps


def _crop_flip(rng: np.random.Generator, count: int, sides: np.ndarray) -> np.ndarray:
    maps = _crop(rng, count, sides)
    maps[rng.random(count) < 0.5, 0, 0] = -1
    return maps


def _affine(rng: np.random.Generator, count: int, sides: np.ndarray) -> np.ndarray:
    turn, zoom, across, down = rng.uniform(-1, 1, (4, count))
    cos, sin = (1 + _ZOOM * zoom) * [np.cos(_TURN * turn), np.sin(_TURN * turn)]
    ratio = sides[1] / sides[0]  # or an oblong image would shear
    entries = cos, -sin * ratio, 2 * _SHIFT * across, sin / ratio, cos, 2 * _SHIFT * down
    return np.stack(entries, 1).reshape(count, 2, 3)


_MAPS: dict[str, Maps] = {"affine": _affine, "crop": _crop, "crop_flip": _crop_flip}
AUGMENTATIONS = ("none", "auto", *_MAPS)


def augmented(images: Tensor, kind: str, rng: np.random.Generator) -> Tensor:
    """`auto` is `affine` for what looks like images. An image's edge fills what comes into view."""
    if kind == "auto":
        are_images = looks_like_images(images.shape) and images.is_floating_point()
        kind = "affine" if are_images else "none"
    if kind == "none" or not len(images):
        return images
    maps = _MAPS[kind](rng, len(images), np.array(images.shape[:1:-1]))
    on_device = upload(maps.astype(np.float32), images.device)
    height, width = images.shape[2:]
    # As `affine_grid`, which takes ten times as long on the CPU.
    sources = on_device.flatten(0, 1) @ _pixel_centres(height, width, images.device)
    grid = sources.view(-1, 2, height, width).permute(0, 2, 3, 1).to(images.dtype)
    mode = "bilinear" if kind == "affine" else "nearest"
    return functional.grid_sample(images, grid, mode, "border", align_corners=False)


def mixed(batch: Batch, first: int, most: float, rng: np.random.Generator) -> Batch:
    """Mixup (Zhang et al. 2018): rows from `first` on take up to `most` of another row and label.

    `batch` has labels and masks. A mixed row may use the classes of both. Token ids do not mix.
    """
    inputs, labels, masks = (torch.as_tensor(part) for part in batch[1:4])
    if not inputs.is_floating_point():
        return batch
    partners, shares = rng.permutation(len(inputs)), most * rng.random(len(inputs), np.float32)
    partners[:first] = range(first)
    others, weights = upload(partners, inputs.device), upload(shares, inputs.device)

    def mix(rows: Tensor) -> Tensor:
        by_row = weights.view(-1, *[1] * (rows.ndim - 1)).to(rows.dtype)
        return rows.lerp(rows.index_select(0, others), by_row)

    odds = mix(functional.one_hot(labels, masks.shape[1]).float()).where(masks | masks[others], -1)
    new = [x.numpy() if isinstance(batch.inputs, np.ndarray) else x for x in (mix(inputs), odds)]
    return Batch(soft_cross_entropy, new[0], targets=new[1])


@lru_cache(4)
def _pixel_centres(height: int, width: int, device: torch.device) -> Tensor:
    """(3, pixels): each one's x and y, and a 1."""
    down, across = (2 * np.indices((height, width)) + 1) / [[[height]], [[width]]] - 1
    centres = np.stack((across, down, np.ones_like(down)), dtype=np.float32)
    return upload(centres.reshape(3, -1), device)


def check_augmentable(inputs: np.ndarray, kind: str) -> None:
    if kind in _MAPS and (inputs.ndim != 4 or inputs.dtype == np.int64):
        raise ValueError(
            f"augment={kind} needs images as (rows, channels, height, width), not {inputs.dtype} "
            f"of shape {inputs.shape}. Use augment=none."
        )


def looks_like_images(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and shape[1] in (1, 3) and min(shape[2:]) >= 8

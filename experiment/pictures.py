"""An incoming batch beside what was retrieved for it, as one picture."""

import io
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

_COLUMNS, _MOST_ROWS = 10, 2
_CELL, _GAP, _CAPTION = 56, 2, 16


def contact_sheet(groups: Mapping[str, np.ndarray]) -> bytes:
    """A PNG of each group's first images, (rows, channels, height, width), under its name."""
    shown = {name: images[: _COLUMNS * _MOST_ROWS] for name, images in groups.items()}
    pitch, top = _CELL + _GAP, 0
    heights = [_CAPTION + pitch * -(-len(images) // _COLUMNS) for images in shown.values()]
    sheet = Image.new("RGB", (_COLUMNS * pitch, sum(heights)), "white")
    for (name, images), height in zip(shown.items(), heights, strict=True):
        ImageDraw.Draw(sheet).text((_GAP, top + _GAP), name, "black")
        for index, image in enumerate(images):
            picture = Image.fromarray(image.transpose(1, 2, 0).squeeze())
            row, column = divmod(index, _COLUMNS)
            place = column * pitch, top + _CAPTION + row * pitch
            sheet.paste(picture.resize((_CELL, _CELL), Image.Resampling.NEAREST), place)
        top += height
    sheet.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def as_pixels(inputs: np.ndarray, black: float) -> np.ndarray:
    """Other values than pixels from `black` to 1 are stretched to fit."""
    if inputs.dtype == np.uint8:
        return inputs
    low, high = min(black, inputs.min()), max(1, inputs.max())
    return np.asarray(np.rint(255 * (inputs - low) / (high - low)), np.uint8)

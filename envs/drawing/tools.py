"""Small pieces that the games' art and the viewer share."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
import pygame

Colour = tuple[int, int, int]
INK = (30, 34, 54)


@cache
def _font(size: int) -> pygame.font.Font:
    pygame.font.init()
    return pygame.font.Font(None, size)


@lru_cache(512)
def text(words: str, size: int, colour: Colour) -> pygame.Surface:
    return _font(size).render(words, True, colour)


def sky(size: tuple[int, int], top: Colour, bottom: Colour) -> pygame.Surface:
    picture = pygame.Surface(size)
    for y, colour in enumerate(np.linspace(top, bottom, size[1]).astype(int).tolist()):
        picture.fill(colour, (0, y, size[0], 1))
    return picture


def sprite(
    grid: tuple[int, int], size: tuple[int, int], paint: Callable[[pygame.Surface], None]
) -> pygame.Surface:
    """Paint large on a transparent `grid`, and shrink to `size` for smooth edges."""
    canvas = pygame.Surface(grid, pygame.SRCALPHA)
    canvas.fill((*INK, 0))
    paint(canvas)
    return pygame.transform.smoothscale(canvas, size)


def hills(
    picture: pygame.Surface, colour: Colour, level: float, swell: float, phase: float
) -> None:
    """A skyline that joins up at the picture's two edges."""
    width, height = picture.get_size()
    turn = np.linspace(0, 2 * np.pi, width + 1)
    ridge = level + swell * (np.sin(2 * turn + phase) + 0.5 * np.sin(3 * turn + 2 * phase))
    line = list(enumerate(ridge.tolist()))
    pygame.draw.polygon(picture, colour, [*line, (width, height), (0, height)])
    pygame.draw.aalines(picture, colour, False, line)

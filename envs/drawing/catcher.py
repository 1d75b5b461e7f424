"""An orchard at dusk: apples fall into a basket."""

from functools import lru_cache

import numpy as np
import pygame
from pygame.draw import circle, ellipse, line, polygon, rect

from everplay.envs import physics
from everplay.envs.drawing.tools import hills, sky, sprite


def draw(row: np.ndarray) -> pygame.Surface:
    size = int(row[physics.SIZE])
    (left, top, width, height), (fruit_left, fruit_top, side, _) = physics.catcher_boxes(row)
    shift = width // 2  # PLE's boxes hang half a paddle off the left edge
    picture = _backdrop(size).copy()
    picture.blit(_apple(int(side)), (fruit_left + shift, fruit_top))
    picture.blit(_basket(int(width), int(height)), (left + shift, top))
    heart = _heart(size // 22)
    for life in range(int(row[physics.LIVES])):
        picture.blit(heart, (size - (life + 1.3) * size // 18, size // 36))
    return picture


@lru_cache(4)
def _backdrop(size: int) -> pygame.Surface:
    picture = sky((size, size), (28, 32, 84), (250, 168, 124))
    for x, y, glow in np.random.default_rng(7).random((45, 3)).tolist():
        circle(picture, (226, 226, 255), (x * size, y * y * size / 2), size * (1 + glow) / 640)
    pygame.draw.aacircle(picture, (255, 238, 200), (0.2 * size, 0.2 * size), size / 18)
    hills(picture, (136, 96, 136), 0.74 * size, 0.035 * size, 0.6)
    hills(picture, (84, 76, 118), 0.82 * size, 0.025 * size, 2.4)
    for x in (0.1, 0.24, 0.62, 0.77, 0.92):
        rect(picture, (46, 62, 84), ((x - 0.006) * size, 0.82 * size, 0.012 * size, 0.1 * size))
        pygame.draw.aacircle(picture, (46, 62, 84), (x * size, 0.81 * size), size / 26)
    hills(picture, (36, 66, 70), 0.9 * size, 0.008 * size, 1.2)
    return picture


@lru_cache(4)
def _apple(side: int) -> pygame.Surface:
    def paint(canvas: pygame.Surface) -> None:
        for x in (2, 46):
            ellipse(canvas, (240, 64, 66), (x, 26, 112, 134))
        ellipse(canvas, (255, 176, 164), (26, 52, 26, 42))
        line(canvas, (122, 78, 48), (80, 44), (72, 4), 10)
        ellipse(canvas, (126, 214, 100), (82, 2, 54, 26))

    return sprite((160, 160), (side, side), paint)


@lru_cache(4)
def _basket(width: int, height: int) -> pygame.Surface:
    def paint(canvas: pygame.Surface) -> None:
        polygon(canvas, (206, 142, 72), [(10, 14), (502, 14), (470, 104), (42, 104)])
        for x in range(64, 480, 48):
            line(canvas, (160, 102, 50), (x, 20), (256 + (x - 256) * 0.88, 104), 7)
        line(canvas, (160, 102, 50), (30, 66), (482, 66), 7)
        rect(canvas, (248, 204, 128), (0, 0, 512, 30), border_radius=15)

    return sprite((512, 104), (width, height), paint)


@lru_cache(4)
def _heart(side: int) -> pygame.Surface:
    def paint(canvas: pygame.Surface) -> None:
        for x in (28, 72):
            circle(canvas, (255, 108, 136), (x, 34), 27)
        polygon(canvas, (255, 108, 136), [(7, 51), (50, 36), (93, 51), (50, 96)])

    return sprite((100, 100), (side, side), paint)

"""The games' art. Everything is drawn where it collides. Only this and `window` need pygame."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import numpy as np
import pygame

from everplay.envs import physics
from everplay.envs.drawing import catcher, flappy
from everplay.envs.drawing.tools import INK, text
from everplay.envs.games import Catcher, Game


def draw(game: Game, row: np.ndarray) -> pygame.Surface:
    picture = catcher.draw(row) if isinstance(game, Catcher) else flappy.draw(row)
    width, height = picture.get_size()
    if width >= 200:  # a smaller screen has no room for writing
        points, size = str(int(row[physics.POINTS])), height // 9
        for colour, drop in ((INK, 2), ((255, 255, 255), 0)):
            label = text(points, size, colour)
            picture.blit(label, label.get_rect(midtop=(width // 2 + drop, height // 24 + drop)))
    return picture


def to_array(picture: pygame.Surface) -> np.ndarray:
    """Height × width × RGB."""
    pixels = np.frombuffer(pygame.image.tobytes(picture, "RGB"), np.uint8)
    return pixels.reshape(picture.height, picture.width, 3).copy()

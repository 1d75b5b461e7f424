"""A bluebird among copper pipes."""

from functools import cache

import numpy as np
import pygame
from pygame.draw import aacircle, circle, ellipse, polygon, rect

from everplay.envs import physics
from everplay.envs.drawing.tools import INK, hills, sky, sprite
from everplay.envs.physics import BIRD_HEIGHT, BIRD_WIDTH, BIRD_X, FLAPPY_SCREEN, PIPE_WIDTH

_GROUND = int(physics.GROUND_Y)
_STRIPE, _RIM = 24, 14


def draw(row: np.ndarray) -> pygame.Surface:
    picture = _backdrop().copy()
    for pipe in range(physics.PIPES):
        left = round(row[physics.PIPE_X + pipe]) - PIPE_WIDTH // 2
        top = int(row[physics.PIPE_TOP + pipe])
        picture.blit(_pipe(hanging=True), (left, top - _GROUND))
        picture.blit(_pipe(hanging=False), (left, top + round(row[physics.PIPE_GAP])))
    picture.blit(_ground(), (round(row[physics.NEAREST]) % _STRIPE - _STRIPE, _GROUND))
    bird = _bird(int(row[physics.BIRD_SPEED]))
    centre = BIRD_X + BIRD_WIDTH // 2, row[physics.BIRD_Y] + BIRD_HEIGHT // 2
    picture.blit(bird, bird.get_rect(center=centre))
    return picture


@cache
def _backdrop() -> pygame.Surface:
    picture = sky(FLAPPY_SCREEN, (120, 196, 236), (255, 244, 214))
    for x, y in ((52, 96), (212, 58), (166, 190)):
        for dx, dy, radius in ((-20, 5, 12), (0, -2, 19), (20, 4, 13)):
            aacircle(picture, (248, 252, 255), (x + dx, y + dy), radius)
        rect(picture, (248, 252, 255), (x - 20, y + 5, 40, 13))
    hills(picture, (178, 208, 204), 322, 16, 0.9)
    hills(picture, (134, 192, 152), 366, 10, 2.7)
    return picture


@cache
def _pipe(hanging: bool) -> pygame.Surface:
    picture = pygame.Surface((PIPE_WIDTH, _GROUND))
    for x in range(PIPE_WIDTH):
        shine = float(np.exp(-(((x - 15) / 15) ** 2)))
        picture.fill(pygame.Color(164, 84, 52).lerp((246, 178, 122), shine), (x, 0, 1, _GROUND))
    picture.fill((22, 18, 10), (0, 0, PIPE_WIDTH, _RIM), pygame.BLEND_RGB_ADD)
    for x in range(8, PIPE_WIDTH, 12):
        circle(picture, (104, 52, 38), (x, _RIM // 2), 2)
    rect(picture, (104, 52, 38), (0, 0, PIPE_WIDTH, _RIM), 2)
    rect(picture, (104, 52, 38), (0, 0, PIPE_WIDTH, _GROUND + 2), 2)
    return pygame.transform.flip(picture, False, hanging)


@cache
def _ground() -> pygame.Surface:
    size = FLAPPY_SCREEN[0] + _STRIPE, FLAPPY_SCREEN[1] - _GROUND
    picture = sky(size, (226, 196, 142), (190, 150, 104))
    picture.fill((92, 170, 96), (0, 0, size[0], 12))
    for x in range(0, size[0] + 1, _STRIPE):
        aacircle(picture, (92, 170, 96), (x, 10), 9)
    picture.fill((58, 122, 76), (0, 0, size[0], 2))
    return picture


@cache
def _bird(speed: int) -> pygame.Surface:
    def paint(canvas: pygame.Surface) -> None:
        polygon(canvas, (36, 78, 176), [(0, 22), (40, 36), (36, 66), (4, 56)])
        ellipse(canvas, INK, (16, 0, 104, 96))
        ellipse(canvas, (62, 128, 240), (21, 5, 94, 86))
        ellipse(canvas, (255, 222, 176), (48, 52, 58, 36))
        polygon(canvas, (255, 172, 40), [(110, 36), (136, 49), (110, 60)])
        circle(canvas, (255, 255, 255), (92, 32), 15)
        circle(canvas, INK, (97, 33), 7)
        ellipse(canvas, (36, 78, 176), (24, 46 if speed < -3 else 28, 48, 30))

    upright = sprite((136, 96), (2 * BIRD_WIDTH, 2 * BIRD_HEIGHT), paint)
    return pygame.transform.rotozoom(upright, -2.5 * speed, 0.5)

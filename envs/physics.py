"""Catcher and Flappy Bird, frame for frame as in PLE under pygame's truncating rule.

A game is one row of float64: what PLE reports, in PLE's order, then what it hides, then the
settings. Every function works on a table of such rows. Both games share this file because numba's
cache does not notice edits to a function in another one.
"""

import math
from typing import Any

import numpy as np
from numba import njit

Table = np.ndarray
FRAMES_PER_SECOND = 30
LUCK_MODULUS = 2**31 - 1

# The last three values of every game.
POINTS, LIVES, LUCK = -3, -2, -1

PADDLE_X, PADDLE_SPEED, FRUIT_X, FRUIT_Y = range(4)
SIZE, FRUIT_SIDE, PADDLE_WIDTH, PADDLE_HEIGHT, FALL_SPEED = range(4, 9)
CATCHER_VALUES = 12
LEFT, RIGHT = 0, 1

BIRD_Y, BIRD_SPEED, NEAREST = range(3)
PIPE_X, PIPE_TOP, FLAP_PENDING, THRUSTING, PIPE_GAP = 8, 11, 14, 15, 16
FLAPPY_VALUES = 20
FLAP = 0
FLAPPY_SCREEN = (288, 512)
BIRD_X, BIRD_WIDTH, BIRD_HEIGHT, PIPE_WIDTH, PIPES, GROUND_Y = 57, 34, 24, 52, 3, 404.48


@njit(cache=True)
def _draw(game: Table, bound: int) -> int:
    """A Lehmer generator: its state fits the row, and only a spawn advances it."""
    game[LUCK] = int(game[LUCK]) * 48271 % LUCK_MODULUS
    return int(game[LUCK] / LUCK_MODULUS * bound)


@njit(cache=True)
def _spawn_fruit(game: Table) -> None:
    size, side = game[SIZE], game[FRUIT_SIDE]
    game[FRUIT_X] = side * (2 + _draw(game, math.ceil((size - 4 * side) / side)))
    game[FRUIT_Y] = -side * (1 + _draw(game, math.ceil((size // 2 - side) / side)))


@njit(cache=True)
def catcher_boxes(game: Table) -> tuple[Any, Any]:
    """The paddle and the fruit as they collide, each (left, top, width, height)."""
    width, height, side = game[PADDLE_WIDTH], game[PADDLE_HEIGHT], game[FRUIT_SIDE]
    paddle_y = game[SIZE] - height - 3
    return (
        (game[PADDLE_X] - width // 2, paddle_y - height // 2, width, height),
        (game[FRUIT_X] - side // 2, game[FRUIT_Y] - side // 2, side, side),
    )


@njit(cache=True)
def restart_catcher(game: Table) -> None:
    game[POINTS], game[LIVES] = 0, 3
    game[PADDLE_X], game[PADDLE_SPEED] = int(game[SIZE] / 2 - game[PADDLE_WIDTH] / 2), 0
    _spawn_fruit(game)


@njit(cache=True)
def step_catcher(games: Table, actions: Table, rewards: Table) -> None:
    for index, game in enumerate(games):
        rewards[index] = 0
        if not game[LIVES]:
            continue
        size = game[SIZE]
        if game[FRUIT_Y] >= size:
            rewards[index] -= 1
            game[LIVES] -= 1
            _spawn_fruit(game)
        (left, top, width, height), (fruit_left, fruit_top, side, _) = catcher_boxes(game)
        if left - side < fruit_left < left + width and top - side < fruit_top < top + height:
            rewards[index] += 1
            game[POINTS] += 1
            _spawn_fruit(game)
        direction = int(actions[index] == RIGHT) - int(actions[index] == LEFT)
        speed = (game[PADDLE_SPEED] + direction * (0.021 * size)) * 0.9
        x = game[PADDLE_X] + speed
        if x <= 0:
            x, speed = 0, 0
        if x + width >= size:
            x, speed = size - width, 0
        game[PADDLE_X], game[PADDLE_SPEED] = int(x), speed
        game[FRUIT_Y] = int(game[FRUIT_Y] + game[FALL_SPEED] * (1000 / FRAMES_PER_SECOND))
        if not game[LIVES]:
            rewards[index] -= 5


@njit(cache=True)
def _place_pipe(game: Table, pipe: int, x: float) -> None:
    lowest, highest = game[PIPE_GAP] // 4, math.floor(242.688 - game[PIPE_GAP] / 2)
    game[PIPE_X + pipe] = x
    game[PIPE_TOP + pipe] = lowest + _draw(game, int(highest - lowest + 1))


@njit(cache=True)
def _report_nearest_pipes(game: Table) -> None:
    passed = 0.0
    for place in (NEAREST, NEAREST + 3):
        nearest, top = np.inf, 0.0
        for pipe in range(PIPES):
            distance = game[PIPE_X + pipe] + PIPE_WIDTH // 2 - BIRD_X
            if passed < distance < nearest:
                nearest, top = distance, game[PIPE_TOP + pipe]
        game[place], game[place + 1], game[place + 2] = nearest, top, top + game[PIPE_GAP]
        passed = nearest


@njit(cache=True)
def restart_flappy(game: Table) -> None:
    """As in PLE, the bird keeps its speed from the previous episode."""
    game[POINTS], game[LIVES] = 0, 1
    game[BIRD_Y], game[FLAP_PENDING], game[THRUSTING] = 256, True, False
    for pipe in range(PIPES):
        _place_pipe(game, pipe, 340.0 + 144 * pipe)
    _report_nearest_pipes(game)


@njit(cache=True)
def step_flappy(games: Table, actions: Table, rewards: Table) -> None:
    for index, game in enumerate(games):
        rewards[index] = 0
        if not game[LIVES]:
            continue
        y = game[BIRD_Y]
        if actions[index] == FLAP and y > -2 * BIRD_HEIGHT:
            game[BIRD_SPEED], game[FLAP_PENDING] = 0, True
        dead = y >= GROUND_Y - BIRD_HEIGHT or y <= 0
        for pipe in range(PIPES):
            x, top = game[PIPE_X + pipe], game[PIPE_TOP + pipe]
            if 31 < x < 100 and (y <= top or y + BIRD_HEIGHT > top + game[PIPE_GAP]):
                dead = True
            if 79 < x <= 83:
                rewards[index] += 1
                game[POINTS] += 1
            if x < -PIPE_WIDTH:
                _place_pipe(game, pipe, 340 + 288 * 0.2)
            game[PIPE_X + pipe] -= 4
        if game[BIRD_SPEED] < 10 and not game[THRUSTING]:
            game[BIRD_SPEED] += 1
        if game[FLAP_PENDING] and not game[THRUSTING]:
            game[BIRD_SPEED] -= 9
            game[THRUSTING] = True
        else:
            game[FLAP_PENDING] = game[THRUSTING] = False
        game[BIRD_Y] += game[BIRD_SPEED]
        _report_nearest_pipes(game)
        if dead:
            rewards[index] -= 5
            game[LIVES] = 0


@njit(cache=True)
def catcher_shapes(games: Table) -> Table:
    """What a pixel observation shows, as (left, top, width, height, grey) in screen fractions."""
    shapes = np.empty((len(games), 2, 5))
    for index, game in enumerate(games):
        size, shift = game[SIZE], game[PADDLE_WIDTH] // 2  # keeps the paddle on the screen
        for part, (left, top, width, height) in enumerate(catcher_boxes(game)):
            grey = 148.0 if part else 255.0
            box = (left + shift) / size, top / size, width / size, height / size, grey
            for i in range(5):
                shapes[index, part, i] = box[i]
    return shapes


@njit(cache=True)
def flappy_shapes(games: Table) -> Table:
    """As `catcher_shapes`: two per pipe, then the bird."""
    shapes = np.empty((len(games), 2 * PIPES + 1, 5))
    across, down = FLAPPY_SCREEN
    for index, game in enumerate(games):
        for part in range(2 * PIPES + 1):
            if part == 2 * PIPES:
                left, width, grey = float(BIRD_X), BIRD_WIDTH, 255.0
                top, height = game[BIRD_Y], float(BIRD_HEIGHT)
            else:
                left, width, grey = game[PIPE_X + part // 2] - PIPE_WIDTH // 2, PIPE_WIDTH, 96.0
                top, height = 0.0, game[PIPE_TOP + part // 2]
                if part % 2:
                    top = height + game[PIPE_GAP]
                    height = GROUND_Y - top
            box = left / across, top / down, width / across, height / down, grey
            for i in range(5):
                shapes[index, part, i] = box[i]
    return shapes

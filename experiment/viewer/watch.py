"""Trained agents playing side by side from the same seed, in a window or into a GIF."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pygame
from PIL import Image

from everplay.envs.drawing import to_array
from everplay.envs.physics import FRAMES_PER_SECOND
from everplay.experiment.files import replacing, writing
from everplay.experiment.viewer.panels import side_by_side
from everplay.experiment.viewer.player import Player, chosen_task, open_window

_KEYS = "space: pause   1-9: task   esc: close"
_TICK = 10  # a GIF's delays are whole hundredths of a second


def watch(players: Sequence[Player], frames: int | None) -> None:
    window = open_window(_picture(players, _KEYS).get_size(), "Add --record FILE.gif instead.")
    paused, shown = False, 0
    while window.open and shown != frames:
        window.show(_picture(players, _KEYS))
        for key in window.pressed_keys():
            paused ^= key == pygame.K_SPACE
            count = min(len(player.sequence.tasks) for player in players)
            if (task := chosen_task(key, players[0].task, count)) is not None:
                for player in players:
                    player.show_task(task)
        for player in () if paused else players:
            player.advance()
        shown += 1
        window.wait_for_frame()
    window.close()


def record(players: Sequence[Player], frames: int, path: Path) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        images, palette = [], _palette(players)
        for _ in range(frames):
            image = Image.fromarray(to_array(_picture(players)))
            images.append(image.quantize(palette=palette, dither=Image.Dither.NONE))
            for player in players:
                player.advance()
        ticks = [round(n * 1000 / FRAMES_PER_SECOND / _TICK) for n in range(frames + 1)]
        delays = [_TICK * (end - start) for start, end in pairwise(ticks)]
        images[0].save(
            file, "GIF", save_all=True, append_images=images[1:], duration=delays, loop=0
        )


def _palette(players: Sequence[Player]) -> Image.Image:
    """One for all frames keeps the file small. It looks ahead, as the first shows no pipe yet."""
    samples = []
    for _ in range(4):
        for player in [*players] * 15:
            player.advance()
        samples.append(to_array(_picture(players)))
    for player in players:
        player.show_task(player.task)
    return Image.fromarray(np.vstack(samples)).quantize(255, Image.Quantize.FASTOCTREE)


def _picture(players: Sequence[Player], footer: str = "") -> pygame.Surface:
    return side_by_side([player.panel() for player in players], footer)

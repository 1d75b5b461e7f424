"""The viewer's pictures: a game with what the agent thinks of it, and a strip of scores."""

from collections.abc import Sequence

import numpy as np
import pygame

from everplay.envs.drawing.tools import Colour, text

BACKGROUND, TRACK = (22, 25, 38), (44, 49, 70)
BRIGHT, MUTED = (238, 240, 248), (150, 157, 182)
ACCENT, BAR = (255, 196, 84), (92, 146, 232)
MARGIN = 16
_SCREEN = 400
_HEADER, _VALUE_ROW, _MOST_VALUES = 52, 20, 8
_NARROWEST = 256


def write(
    canvas: pygame.Surface, words: str, size: int, colour: Colour, **place: tuple[float, float]
) -> None:
    label = text(words, size, colour)
    canvas.blit(label, label.get_rect(**place))


def blank(width: int, height: int) -> pygame.Surface:
    canvas = pygame.Surface((width, height))
    canvas.fill(BACKGROUND)
    return canvas


def game_panel(
    title: str,
    subtitle: str,
    score: float,
    screen: pygame.Surface,
    actions: Sequence[str],
    values: np.ndarray,
) -> pygame.Surface:
    scale = _SCREEN / max(screen.get_size())
    screen = pygame.transform.smoothscale_by(screen, scale)
    width, rows = max(screen.width, _NARROWEST), min(len(values), _MOST_VALUES)
    below = _HEADER + screen.height + 10
    canvas = blank(width + 2 * MARGIN, below + rows * _VALUE_ROW + 8)
    write(canvas, title, 26, BRIGHT, topleft=(MARGIN, 10))
    write(canvas, f"{score:.5g}", 26, ACCENT, topright=(MARGIN + width, 10))
    write(canvas, subtitle, 19, MUTED, topleft=(MARGIN, 33))
    canvas.blit(screen, screen.get_rect(midtop=(canvas.width // 2, _HEADER)))
    # The values differ by a few percent, so the bars show how far each is behind the best.
    behind = (values.max() - values) / (0.1 * np.abs(values).max() + 1e-9)
    for row, action in enumerate(sorted(np.argsort(-values, kind="stable")[:rows])):
        y, best = below + row * _VALUE_ROW, action == values.argmax()
        track = pygame.Rect(MARGIN + 52, y + 2, width - 106, 10)
        pygame.draw.rect(canvas, TRACK, track, border_radius=5)
        track.width = max(int(track.width * np.exp(-behind[action])), 10)
        pygame.draw.rect(canvas, ACCENT if best else BAR, track, border_radius=5)
        colour = BRIGHT if best else MUTED
        write(canvas, actions[action], 19, colour, topleft=(MARGIN, y))
        write(canvas, f"{values[action]:.3f}", 19, colour, topright=(MARGIN + width, y))
    return canvas


def score_strip(
    names: Sequence[str], history: Sequence[Sequence[float]], training: int, shown: int, height: int
) -> pygame.Surface:
    """Each task's latest score, with a mark at its best: the gap is what has been forgotten."""
    canvas, width = blank(300, height), 300 - MARGIN
    write(canvas, "Score on each task", 26, BRIGHT, topleft=(0, 10))
    write(canvas, "bar: latest    mark: best so far", 19, MUTED, topleft=(0, 33))
    scores = np.array(history or [[0.0] * len(names)])
    low = min(scores.min(), 0)
    span = scores.max() - low or 1
    pitch = min((height - _HEADER - 20) / len(names), 64)
    for task, name in enumerate(names):
        y = _HEADER + 8 + task * pitch
        if pitch >= 30:
            label = f"{task + 1}  {name}" + ("  (training)" if task == training else "")
            write(canvas, label, 19, BRIGHT if task == shown else MUTED, topleft=(0, y))
            write(canvas, f"{scores[-1, task]:.4g}", 19, BRIGHT, topright=(width, y))
            y += 17
        track = pygame.Rect(0, y, width, max(pitch / 3, 1))
        pygame.draw.rect(canvas, TRACK, track, border_radius=3)
        track.width = int(width * (scores[-1, task] - low) / span)
        pygame.draw.rect(canvas, ACCENT if task == training else BAR, track, border_radius=3)
        best = (width - 2) * (scores[:, task].max() - low) / span
        pygame.draw.rect(canvas, BRIGHT, (best, y - 2, 2, track.height + 4))
    return canvas


def side_by_side(parts: Sequence[pygame.Surface], footer: str = "") -> pygame.Surface:
    height = max(part.height for part in parts)
    canvas, x = blank(sum(part.width for part in parts), height + (24 if footer else 0)), 0
    for part in parts:
        canvas.blit(part, (x, 0))
        x += part.width
    write(canvas, footer, 17, MUTED, topleft=(MARGIN, height + 4))
    return canvas

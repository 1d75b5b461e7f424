"""A person at the keyboard."""

import pygame

from everplay.envs.single import CatcherEnv, GameEnv
from everplay.envs.window import NoDisplay, Window
from everplay.experiment.errors import UserError
from everplay.experiment.viewer.panels import BACKGROUND, BRIGHT, write

_FLAP_KEYS = {pygame.K_SPACE, pygame.K_UP, pygame.K_w}
_FRAMES_BEFORE_RESTART = 12  # so that a last, late flap does not start the next game


def play(env: GameEnv, seed: int | None) -> int:
    """Until the window is closed. Returns the best score."""
    env.reset(seed=seed)
    try:
        window = Window(f"everplay: {env.kind.__name__}", env.picture().get_size())
    except NoDisplay as error:
        raise UserError(f"{error} Playing needs one.") from None
    keys = "left and right: move" if isinstance(env, CatcherEnv) else "space: flap"
    banner: list[str] = [keys, "space: start    esc: close"]
    best, locked, over = 0, 0, False
    while window.open:
        pressed = set(window.pressed_keys())
        if not banner:
            over = env.step(_action(env, pressed))[2]
            best = max(best, env.points)
            if over:
                banner = [f"{env.points} points, best {best}", "space: play again"]
                locked = _FRAMES_BEFORE_RESTART
        elif locked:
            locked -= 1
        elif pygame.K_SPACE in pressed:
            banner = []
            if over:
                env.reset(seed=int(env.np_random.integers(2**31)))
        window.show(_with_banner(env.picture(), banner))
        window.wait_for_frame()
    return best


def _action(env: GameEnv, pressed: set[int]) -> int:
    if not isinstance(env, CatcherEnv):
        return 0 if pressed & _FLAP_KEYS else 1
    held = pygame.key.get_pressed()
    left, right = held[pygame.K_LEFT] or held[pygame.K_a], held[pygame.K_RIGHT] or held[pygame.K_d]
    return 2 if left == right else int(right)


def _with_banner(picture: pygame.Surface, lines: list[str]) -> pygame.Surface:
    if lines:
        box = pygame.Rect(0, 0, 260, 74)
        box.center = picture.width // 2, picture.height // 3
        pygame.draw.rect(picture, BACKGROUND, box, border_radius=10)
        for index, line in enumerate(lines):
            write(picture, line, 26, BRIGHT, center=(box.centerx, box.top + 23 + 28 * index))
    return picture

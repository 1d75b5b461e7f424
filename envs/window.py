"""A pygame window. Drive it from the main thread, as macOS requires."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import pygame

from everplay.envs.physics import FRAMES_PER_SECOND

_INVISIBLE_DRIVERS = ("dummy", "offscreen")


class NoDisplay(RuntimeError):
    pass


class Window:
    def __init__(self, title: str, size: tuple[int, int]) -> None:
        # SDL would turn Ctrl-C and SIGTERM into a request to close the window.
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
        try:
            pygame.display.init()
        except pygame.error as error:
            raise NoDisplay(f"There is no display to open a window on ({error}).") from None
        # SDL falls back to drawing nowhere, which is right only if that was asked for.
        driver = pygame.display.get_driver()
        if driver in _INVISIBLE_DRIVERS and os.environ.get("SDL_VIDEODRIVER") != driver:
            pygame.display.quit()
            raise NoDisplay("There is no display to open a window on.")
        self._window = pygame.Window(title, size)
        self._clock = pygame.time.Clock()
        self.open = True

    def show(self, picture: pygame.Surface) -> None:
        if self.open:
            self._window.get_surface().blit(picture, (0, 0))
            self._window.flip()

    def pressed_keys(self) -> list[int]:
        """Those pressed since the last call. Escape and the close button close the window."""
        pressed = []
        for event in pygame.event.get() if self.open else ():
            if event.type == pygame.KEYDOWN and event.key != pygame.K_ESCAPE:
                pressed.append(event.key)
            elif event.type in (pygame.KEYDOWN, pygame.QUIT, pygame.WINDOWCLOSE):
                self.close()
        return pressed

    def wait_for_frame(self) -> None:
        self._clock.tick(FRAMES_PER_SECOND)

    def close(self) -> None:
        if self.open:
            self.open = False
            self._window.destroy()
            pygame.event.pump()  # macOS keeps a destroyed window on screen until then

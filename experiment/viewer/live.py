"""`render=true`: the current policy plays in a window while training goes on.

The window is drawn between updates, on the training thread, which is the main one.
"""

import time

import pygame

from everplay.envs import DriftingSequence
from everplay.envs.physics import FRAMES_PER_SECOND
from everplay.experiment.config import Config
from everplay.experiment.game_training import GameTraining
from everplay.experiment.viewer.panels import score_strip, side_by_side
from everplay.experiment.viewer.player import Player, chosen_task, open_window

_KEYS = "space: pause    1-9: task    0: follow training    esc: close"
_ADVICE = "Train without render=true, then record the run: everplay watch RUN --record FILE.gif"


class LiveView:
    def __init__(self, config: Config, training: GameTraining) -> None:
        self._training = training
        self.player = Player(config, training.agent, config["seed"], training.sequence.task)
        self.paused, self.following = False, True
        self.window = open_window(self._picture().get_size(), _ADVICE)
        self._due = 0.0
        training.scores.while_scoring = self.refresh

    def refresh(self) -> None:
        """Draws a frame if one is due, and otherwise returns at once."""
        now = time.perf_counter()
        if now < self._due or not self.window.open:
            return
        self._due = max(self._due + 1 / FRAMES_PER_SECOND, now + 0.5 / FRAMES_PER_SECOND)
        player, training_on = self.player, self._training.sequence.task
        for key in self.window.pressed_keys():
            self.paused ^= key == pygame.K_SPACE
            self.following |= key == pygame.K_0
            if (task := chosen_task(key, player.task, len(player.sequence.tasks))) is not None:
                self.following = False
                player.show_task(task)
        if not self.paused:
            if self.following and player.task != training_on:
                player.show_task(training_on)
            player.advance()
        self.window.show(self._picture())

    def close(self) -> None:
        self.window.close()

    def _picture(self) -> pygame.Surface:
        training, sequence, panel = self._training, self._training.sequence, self.player.panel()
        strip = score_strip(
            sequence.names, training.scores.scores, sequence.task, self.player.task, panel.height
        )
        status = f"{training.steps / training.task_ends[-1]:.0%} trained"
        if isinstance(sequence, DriftingSequence):
            status += "".join(f", {name} {v:.3g}" for name, v in sequence.settings().items())
        return side_by_side([panel, strip], f"{status}    {_KEYS}")

"""An agent playing for show, on environments and seeds of its own."""

from typing import Any

import gymnasium as gym
import numpy as np
import pygame
from stable_baselines3.common.preprocessing import maybe_transpose

from everplay.agents import ReplayDQN
from everplay.agents.policy import first_value
from everplay.envs import TaskSequence
from everplay.envs.single import GameEnv
from everplay.envs.window import NoDisplay, Window
from everplay.experiment.config import Config
from everplay.experiment.errors import UserError
from everplay.experiment.tasks import build_sequence
from everplay.experiment.viewer.panels import game_panel

_FRAMES_TO_LINGER = 20


class Player:
    def __init__(self, config: Config, agent: ReplayDQN, seed: int, task: int) -> None:
        self.sequence: TaskSequence = build_sequence(config, "rgb_array")
        if "rgb_array" not in self.sequence.metadata.get("render_modes", ()):
            raise UserError(f"{config['env']['id']} cannot draw itself, so it cannot be shown.")
        self.agent, self.title, self._seed = agent, str(config["agent"]["name"]), seed
        self._return, self._frames_since_end = 0.0, 0
        self.show_task(task)

    def show_task(self, task: int) -> None:
        self.task, self._episode = task, 0
        self._env = self.sequence.tasks[task]
        self._restart()

    def advance(self) -> None:
        """One frame. The end of an episode stays on screen for a moment."""
        if self._frames_since_end:
            self._frames_since_end += 1
            if self._frames_since_end > _FRAMES_TO_LINGER:
                self._episode += 1
                self._restart()
            return
        action = int(self._values.argmax()) + first_value(self.agent.action_space)
        observation, reward, terminated, truncated, _ = self._env.step(action)
        self._return += float(reward)
        self._frames_since_end = int(terminated or truncated)
        self._look(observation)

    def panel(self) -> pygame.Surface:
        env = self._env.unwrapped
        if isinstance(env, GameEnv):
            actions = [env.game.action_names[effect] for effect in env.game.effects]
            screen, score = env.picture(), float(env.points)
        else:
            start = first_value(env.action_space)
            actions = [str(start + index) for index in range(len(self._values))]
            screen, score = self._rendered(), self._return
        subtitle = f"task {self.task + 1}: {self.sequence.names[self.task]}"
        subtitle += "    game over" if self._frames_since_end else ""
        return game_panel(self.title, subtitle, score, screen, actions, self._values)

    def _rendered(self) -> pygame.Surface:
        try:
            frame: Any = self._env.render()
        except gym.error.DependencyNotInstalled as error:
            raise UserError(str(error)) from None
        picture = pygame.Surface((frame.shape[1], frame.shape[0]), 0, 32)
        pygame.surfarray.blit_array(picture, frame.swapaxes(0, 1))
        return picture

    def _restart(self) -> None:
        self._return, self._frames_since_end = 0.0, 0
        self._look(self._env.reset(seed=self._seed + self._episode)[0])

    def _look(self, observation: Any) -> None:
        batch = maybe_transpose(np.array([observation]), self.agent.observation_space)
        self._values = self.agent.action_values(batch)[0]


def open_window(size: tuple[int, int], advice: str) -> Window:
    try:
        return Window("everplay", size)
    except NoDisplay as error:
        raise UserError(f"{error} {advice}") from None


def chosen_task(key: int, current: int, count: int) -> int | None:
    """The task that a digit or an arrow key asks for."""
    if pygame.K_1 <= key < pygame.K_1 + min(count, 9):
        return key - pygame.K_1
    steps = {pygame.K_LEFT: -1, pygame.K_UP: -1, pygame.K_RIGHT: 1, pygame.K_DOWN: 1}
    return (current + steps[key]) % count if key in steps else None

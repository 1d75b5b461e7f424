"""Environments that change under the agent."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleEnv

Env = gym.Env[Any, Any]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]

_DRIFT_STEPS_PER_TASK = 500


class TaskSequence(gym.Env[Any, Any]):
    """Plays each of `tasks` for `frames_per_task` frames, and then stays on the last.

    A switch truncates the episode, and looks to the agent like any time-out. `reset` does not
    rewind the sequence; setting `frames` before it does. With `mixed_every`, all tasks instead
    take turns of that many frames throughout: a reference in which there is nothing to forget.
    """

    def __init__(
        self,
        tasks: Sequence[Env],
        frames_per_task: int,
        names: Sequence[str] | None = None,
        mixed_every: int | None = None,
    ) -> None:
        self.tasks = list(tasks)
        self.names = list(names or (f"task {index + 1}" for index in range(len(self.tasks))))
        if not self.tasks:
            raise ValueError("A task sequence needs at least one task.")
        if len(self.names) != len(self.tasks):
            raise ValueError(f"Got {len(self.names)} names for {len(self.tasks)} tasks.")
        self._turn = frames_per_task if mixed_every is None else mixed_every
        for name, count in (("frames_per_task", frames_per_task), ("mixed_every", self._turn)):
            if not isinstance(count, Integral) or count < 1:
                raise ValueError(f"{name} must be a whole number above 0, not {count!r}.")
        first = self.tasks[0]
        for name, task in zip(self.names, self.tasks, strict=True):
            if not isinstance(task, gym.Env):
                raise ValueError(f"Tasks must be single Gymnasium environments, not {task!r}.")
            for space in ("observation_space", "action_space"):
                if getattr(task, space) != getattr(first, space):
                    raise ValueError(
                        f"Tasks must share their spaces, but the {space} of {name} is "
                        f"{getattr(task, space)} and that of {self.names[0]} is "
                        f"{getattr(first, space)}."
                    )
        self.observation_space, self.action_space = first.observation_space, first.action_space
        self.metadata, self.render_mode = first.metadata, first.render_mode
        self.frames_per_task, self.mixed_every = int(frames_per_task), mixed_every
        self.frames = 0
        self._playing = first
        self._switch_at = 0
        self._seeded: set[int] = set()

    @property
    def task(self) -> int:
        """The index of the task that the next frame belongs to."""
        return int(self.task_at(self.frames))

    def task_at(self, frames: Any) -> Any:
        """The task of a frame, or of each in an array."""
        turn, count = frames // self._turn, len(self.tasks)
        return turn % count if self.mixed_every else np.minimum(turn, count - 1)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        task = self.task
        if seed is not None:
            self._seeded.clear()
        elif task not in self._seeded:
            seed = int(self.np_random.integers(2**31))
        self._seeded.add(task)
        self._enter(task)
        return self._playing.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        result = self._playing.step(action)
        self.frames += 1
        if self.frames != self._switch_at:
            return result
        observation, reward, terminated, _, info = result
        return observation, reward, terminated, True, info

    def render(self) -> Any:
        return self._playing.render()

    def close(self) -> None:
        for task in self.tasks:
            task.close()

    def _enter(self, task: int) -> None:
        if self.render_mode == "human" and self._playing is not self.tasks[task]:
            self._playing.close()  # or its window would stay behind, frozen
        self._playing = self.tasks[task]
        end = (self.frames // self._turn + 1) * self._turn
        self._switch_at = end if self.task_at(end) != task else 0


class DriftingSequence(TaskSequence):
    """Plays `env` throughout, while its attributes glide from task to task with no boundary.

    `attributes` gives each one's value in every task. It is reached in the middle of that task's
    stretch of frames. `tasks` are not played; they are what an evaluation scores.
    """

    def __init__(
        self,
        env: Env,
        attributes: Mapping[str, Sequence[float]],
        tasks: Sequence[Env],
        frames_per_task: int,
        names: Sequence[str] | None = None,
    ) -> None:
        super().__init__(tasks, frames_per_task, names)
        for name, values in attributes.items():
            if len(values) != len(self.tasks):
                raise ValueError(f"Got {len(values)} values of {name} for {len(self.tasks)} tasks.")
        self.attributes = dict(attributes)
        self._playing = env
        self._interval = max(frames_per_task // _DRIFT_STEPS_PER_TASK, 1)
        self._drift()

    def settings(self) -> dict[str, float]:
        """The attributes' values in the next frame."""
        position = (self.frames - self.frames % self._interval) / self.frames_per_task - 0.5
        return {
            name: float(np.interp(position, range(len(values)), values))
            for name, values in self.attributes.items()
        }

    def step(self, action: Any) -> Step:
        result = super().step(action)
        if self.frames % self._interval == 0:
            self._drift()
        return result

    def close(self) -> None:
        super().close()
        self._playing.close()

    def _enter(self, task: int) -> None:
        self._drift()

    def _drift(self) -> None:
        set_attributes(self._playing, self.settings())


def set_attributes(env: Env, values: Mapping[str, Any]) -> None:
    """Set attributes where they live, under any wrappers. A name that nothing has is an error."""
    for name, value in values.items():
        if not env.has_wrapper_attr(name):
            known = [key for key in vars(env.unwrapped) if not key.startswith("_")]
            raise ValueError(
                f"{type(env.unwrapped).__name__} has no attribute {name!r}. "
                f"It has: {', '.join(known)}."
            )
        env.set_wrapper_attr(name, value)
    # CartPole works these out only in its constructor; stale ones would give impossible physics.
    if isinstance(pole := env.unwrapped, CartPoleEnv):
        pole.total_mass = values.get("total_mass", pole.masspole + pole.masscart)
        pole.polemass_length = values.get("polemass_length", pole.masspole * pole.length)

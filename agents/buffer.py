"""Transitions in the replay core's memory, behind Stable-Baselines3's buffer interface."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from everplay.agents.layouts import SeparateObservations, SharedFrames
from everplay.replay import Column, Eviction, Memory, Reservoir, Slots


class TransitionBuffer(ReplayBuffer):
    """Each environment's steps queue up until they make an `n_steps` transition, one row each.

    A row holds the discounted sum of its rewards, and the discount of what follows: 0 after a
    terminal state, and γ to the number of its steps otherwise, time-outs included. `buffer_size`
    counts the rows of all environments together. With `shared_frames`, observations are stacks of
    frames along their first axis, and a row keeps each frame once.
    """

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        *,
        eviction: Eviction,
        rng: np.random.Generator,
        n_steps: int = 1,
        gamma: float | None = None,
        handle_timeout_termination: bool = True,
        shared_frames: bool = False,
    ) -> None:
        if optimize_memory_usage:
            raise ValueError(
                "optimize_memory_usage needs neighbouring slots to be neighbouring steps, which "
                "this memory does not promise. For stacked frames, use shared_frames=True."
            )
        if isinstance(observation_space, spaces.Dict):
            raise ValueError("Dict observations are not supported; use FlattenObservation.")
        if n_steps < 1 or (n_steps > 1 and gamma is None):
            raise ValueError("n_steps must be at least 1, and needs gamma beside it if above 1.")
        BaseBuffer.__init__(self, buffer_size, observation_space, action_space, device, n_envs)
        self.n_steps, self.gamma = n_steps, gamma
        self.optimize_memory_usage = False
        self.handle_timeout_termination = handle_timeout_termination
        self.layout = (SharedFrames if shared_frames else SeparateObservations)(
            observation_space, n_steps
        )
        columns = self.layout.columns | {
            "action": Column(self._maybe_cast_dtype(action_space.dtype), action_space.shape or ()),
            "reward": Column(np.float32),
            "discount": Column(np.float32),
            "frame": Column(np.int64),  # when it began; for curves only
        }
        self.memory = Memory(buffer_size, columns, eviction, rng)
        self.frames = 0
        self._queues: list[deque[tuple[Any, Any, float, int]]] = [deque() for _ in range(n_envs)]
        self._newest: list[Any] = [None] * n_envs

    def record(
        self,
        env: int,
        observation: Any,
        action: Any,
        reward: float,
        following: Any,
        ended: bool,
        terminal: bool,
    ) -> None:
        """Stage the rows that this step completes. The arrays must not change afterwards."""
        queue = self._queues[env]
        queue.append((observation, action, reward, self.frames))
        self.frames += 1
        self._newest[env] = following
        if len(queue) == self.n_steps:
            self._stage_oldest(env, terminal)
        while ended and queue:
            self._stage_oldest(env, terminal)

    def cut_episodes(self, n_envs: int) -> None:
        """Treat the episodes under way as timed out, and expect `n_envs` from now on."""
        for env, queue in enumerate(self._queues):
            while queue:
                self._stage_oldest(env, terminal=False)
        self.memory.commit()
        self.n_envs = n_envs
        self._queues, self._newest = [deque() for _ in range(n_envs)], [None] * n_envs

    def add(
        self,
        obs: np.ndarray,
        next_obs: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        shape = (-1, *(self.observation_space.shape or ()))
        obs, next_obs = np.array(obs).reshape(shape), np.array(next_obs).reshape(shape)
        action = np.array(action).reshape(-1, *(self.action_space.shape or ()))
        # SB3 does not tell its buffer when it resets the environments, or changes their number.
        if len(obs) != self.n_envs or any(
            queue and not np.array_equal(newest, observation)
            for queue, newest, observation in zip(self._queues, self._newest, obs, strict=True)
        ):
            self.cut_episodes(len(obs))
        for env, (gain, ended) in enumerate(zip(np.ravel(reward), np.ravel(done), strict=True)):
            timed_out = self.handle_timeout_termination and infos[env].get("TimeLimit.truncated")
            step = obs[env], action[env], float(gain), next_obs[env]
            self.record(env, *step, bool(ended), bool(ended and not timed_out))
        self.memory.commit()

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplayBufferSamples:
        if not self.memory.size:
            raise ValueError("The memory is still empty; learning_starts must reach n_steps.")
        return self._get_samples(self.memory.rng.integers(self.memory.size, size=batch_size), env)

    def _get_samples(
        self, batch_inds: Slots, env: VecNormalize | None = None
    ) -> ReplayBufferSamples:
        rows, count = self.memory.rows(batch_inds), len(batch_inds)
        observations, following = (
            self.to_torch(np.asarray(self._normalize_obs(part.reshape(-1, *self.obs_shape), env)))
            for part in self.layout.unpack(rows)
        )
        discounts = rows["discount"][:, None]
        return ReplayBufferSamples(
            observations=observations,
            actions=self.to_torch(rows["action"].reshape(count, -1)),
            next_observations=following,
            dones=self.to_torch((discounts == 0).astype(np.float32)),
            rewards=self.to_torch(self._normalize_reward(rows["reward"][:, None], env)),
            discounts=None if self.gamma is None else self.to_torch(discounts),
        )

    def size(self) -> int:
        return self.memory.size

    def reset(self) -> None:
        self.cut_episodes(self.n_envs)
        self.memory.clear()

    # SB3's base class assigns these two, so they need setters; the memory keeps the truth.
    pos = property(lambda self: self.memory.size % self.buffer_size, lambda self, value: None)
    full = property(lambda self: self.memory.size == self.buffer_size, lambda self, value: None)

    def state_dict(self) -> dict[str, Any]:
        return {
            "memory": self.memory.state_dict(),
            "frames": self.frames,
            "queues": [[list(step) for step in queue] for queue in self._queues],
            "newest": self._newest,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.memory.load_state_dict(state["memory"])
        self.frames, self._newest = state["frames"], list(state["newest"])
        self._queues = [deque(map(tuple, queue)) for queue in state["queues"]]

    def _stage_oldest(self, env: int, terminal: bool) -> None:
        queue, gamma = self._queues[env], 1.0 if self.gamma is None else self.gamma
        summed, discount = 0.0, 1.0
        for step in queue:
            summed += discount * step[2]
            discount *= gamma
        steps = len(queue)
        observation, action, _, frame = queue.popleft()
        row = self.layout.pack(observation, self._newest[env], steps)
        row["action"], row["reward"], row["frame"] = action, summed, frame
        row["discount"] = 0.0 if terminal else discount
        self.memory.stage_row(row)


class ReservoirReplayBuffer(TransitionBuffer):
    """For stock DQN, SAC and TD3: every transition so far is equally likely to be in memory.

    For n-step returns pass `replay_buffer_kwargs={"n_steps": 3, "gamma": 0.99}`; SB3 does not
    hand its own `n_steps` to a custom buffer. Without `seed`, it follows the algorithm's seed.
    """

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        *args: Any,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        # SB3 has just seeded the action space. Spawning takes none of its numbers.
        rng = action_space.np_random.spawn(1)[0] if seed is None else np.random.default_rng(seed)
        spaces_ = observation_space, action_space
        super().__init__(buffer_size, *spaces_, *args, eviction=Reservoir(), rng=rng, **kwargs)

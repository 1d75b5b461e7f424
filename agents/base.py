"""The backbone of every agent: Stable-Baselines3's DQN, trained through the replay core."""

import dataclasses
import io
import os
import pathlib
import sys
from collections.abc import Mapping
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import HumanOutputFormat, Logger
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from everplay.agents.buffer import TransitionBuffer
from everplay.agents.checks import (
    check_arguments,
    check_loaded,
    check_spaces,
    check_unchanged,
)
from everplay.agents.loop import TrainingLoop
from everplay.agents.networks import Networks, compiled_obstacle
from everplay.agents.policy import CnnPolicy, MlpPolicy, first_value, with_average
from everplay.agents.reward_scale import ReturnPeak
from everplay.agents.settings import DQNSettings
from everplay.agents.state import agent_state, restore_agent
from everplay.replay.alignment import PAST_ROWS, gradient_alignment
from everplay.replay.checks import check_device
from everplay.replay.engines import choose_compiled
from everplay.replay.engines.support import faster_on_gpu

_NOT_SETTINGS = (
    *("device", "custom_objects", "print_system_info", "force_reset"),
    *("policy_kwargs", "seed", "verbose", "tensorboard_log"),
)
_GENERATORS = ("weights", "explore", "replay", "memory", "module", "predict")


class ReplayDQN(DQN):
    """Keyword arguments are the fields of `settings_class`, and become attributes as in SB3.

    A subclass names another settings class, whose methods choose the eviction, the retrieval and
    the update rule. Nothing here reads or seeds a global random generator.
    """

    settings_class: ClassVar[type[DQNSettings]] = DQNSettings
    policy_aliases: ClassVar[dict[str, Any]] = {"MlpPolicy": MlpPolicy, "CnnPolicy": CnnPolicy}

    policy: MlpPolicy
    replay_buffer: TransitionBuffer
    averaging: float
    double_q: bool
    engine: str
    exploration_frames: int
    reward_floor: float | None
    reward_scale: float | None
    shared_frames: bool
    weight_decay: float

    def __init__(
        self,
        policy: str | type[Any],
        env: GymEnv | str | None,
        *,
        policy_kwargs: Mapping[str, Any] | None = None,
        seed: int | None = None,
        device: torch.device | str = "auto",
        verbose: int = 0,
        tensorboard_log: str | None = None,
        stats_window_size: int = 100,
        _init_setup_model: bool = True,
        **settings: Any,
    ) -> None:
        chosen = check_arguments(type(self), policy, policy_kwargs or {}, seed, settings)
        check_device(device)
        super().__init__(
            policy if isinstance(policy, str) else with_average(policy),
            env,  # type: ignore[arg-type]
            policy_kwargs=dict(policy_kwargs or {}),
            seed=seed,
            device=device,
            verbose=verbose,
            tensorboard_log=tensorboard_log,
            stats_window_size=stats_window_size,
            _init_setup_model=False,
        )
        self.__dict__.update(vars(chosen))
        self.frames_seen = 0  # unlike num_timesteps, no call of learn() resets it
        self.exploration_start = 0
        self.method = self.settings_class.__name__
        self.loss_sum, self.loss_count = 0.0, 0
        self.return_peak = ReturnPeak(self.gamma)
        self.generators: dict[str, np.random.Generator] = {}
        self._networks: Networks | None = None
        self._loop: TrainingLoop | None = None
        self._device_is_free = device == "auto"
        if _init_setup_model:
            self._setup_model()

    @property
    def settings(self) -> DQNSettings:
        """The present values, which SB3 users may have changed as attributes."""
        names = (field.name for field in dataclasses.fields(self.settings_class))
        return self.settings_class(**{name: getattr(self, name) for name in names})

    def _setup_model(self) -> None:
        check_loaded(self)
        settings = self._built_with = self.settings
        self._setup_lr_schedule()
        self._convert_train_freq()
        if self.n_envs > 1 and self.train_freq[1] == TrainFrequencyUnit.EPISODE:  # type: ignore[index]
            raise ValueError("train_freq can count episodes only with a single environment.")
        self.return_peak.gamma = self.gamma
        if not self.generators:  # a loaded agent's carry on
            self.set_random_seed(self.seed)
        elif self.env is not None:
            self.env.seed(int(self.generators["weights"].integers(2**31)))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.generators["weights"].integers(2**63)))
            spaces, kwargs = (self.observation_space, self.action_space), dict(self.policy_kwargs)
            if settings.plain_sgd:
                kwargs["optimizer_class"] = torch.optim.SGD
            self.policy = self.policy_class(*spaces, self.lr_schedule, **kwargs)  # type: ignore[assignment]
        if not self.averaging:
            self.policy.q_net_average = self.policy.q_net
        if self._device_is_free and (
            self.engine == "compiled" or not faster_on_gpu(self.policy.q_net)
        ):
            self.device = torch.device("cpu")
        self.policy.to(self.device)
        choose_compiled(self.engine, compiled_obstacle(self.policy))  # refuse now, not in learn()
        self._create_aliases()
        self.replay_buffer = TransitionBuffer(
            self.buffer_size,
            *spaces,
            self.device,
            self.n_envs,
            eviction=settings.eviction(),
            rng=self.generators["memory"],
            n_steps=self.n_steps,
            gamma=self.gamma,
            shared_frames=self.shared_frames,
        )

    def set_random_seed(self, seed: int | None = None) -> None:
        fresh = np.random.default_rng(seed).spawn(len(_GENERATORS))
        for name, rng in zip(_GENERATORS, fresh, strict=True):
            self.generators.setdefault(name, rng).bit_generator.state = rng.bit_generator.state
        if seed is not None and self.env is not None:
            self.env.seed(seed)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """As in SB3, except that ε and `learning_starts` follow the agent's whole life."""
        if self.env is None:
            raise ValueError("This agent has no environment. Pass one to load() or set_env().")
        check_unchanged(self._built_with, self.settings)
        if self.learning_rate != self._built_with.learning_rate:
            self._built_with.learning_rate = self.learning_rate
            self._setup_lr_schedule()
        self._convert_train_freq()
        if reset_num_timesteps or self._last_obs is None:
            self.replay_buffer.cut_episodes(self.n_envs)
            self.return_peak.restart(self.n_envs)
        if self.exploration_fraction is not None and self.frames_seen == self.exploration_start:
            self.exploration_frames = round(self.exploration_fraction * total_timesteps)
        self.update_exploration_rate()
        wanted = bool(callback or progress_bar)
        name = tb_log_name or type(self).__name__
        total_timesteps, callback = self._setup_learn(
            int(total_timesteps), callback, reset_num_timesteps, name, progress_bar
        )
        # Built for each call, so that whatever was done to the policy since the last one counts.
        rng = self.generators["module"]
        self._networks = Networks(self.policy, self.engine, self.max_grad_norm, rng)
        try:
            callback.on_training_start(locals(), globals())
            self._loop = TrainingLoop(self, self._networks, log_interval)
            self._loop.run(callback if wanted else None)
            callback.on_training_end()
        finally:
            self._networks.release()
            self._networks = self._loop = None
        return self

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if self._custom_logger or self.tensorboard_log is not None or "SB3_LOGDIR" in os.environ:
            return super()._setup_learn(*args, **kwargs)
        # SB3's own logger would leave an empty folder behind for every call.
        self.set_logger(Logger(None, [HumanOutputFormat(sys.stdout)] if self.verbose else []))
        try:
            return super()._setup_learn(*args, **kwargs)
        finally:
            self._custom_logger = False

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The averaged network's choice. Unless `deterministic`, each row explores with odds ε."""
        actions, state = self.policy.predict(observation, state, episode_start, True)
        if not deterministic:
            self.explore(actions.reshape(-1), self.exploration_rate, "predict")
        return actions, state

    def action_values(self, observations: np.ndarray) -> np.ndarray:
        """The averaged network's Q-values for a batch, in the units of the scaled rewards."""
        if self._networks is not None:
            return self._networks.values(self._networks.average, observations)
        networks = Networks(self.policy, "torch", self.max_grad_norm, self.generators["module"])
        return networks.values(networks.average, observations)

    def gradient_alignment(self, rng: np.random.Generator) -> float | None:
        """Of the new transitions with a few stored ones. For a callback; else None."""
        if self._loop is None:
            return None
        learner, memory = self._loop.learner, self.replay_buffer.memory
        if not (memory.size and memory.staged):
            return None
        slots = memory.incoming(), rng.integers(memory.size, size=PAST_ROWS)
        return gradient_alignment(learner.engine, *map(learner.batch, slots))

    def explore(self, actions: np.ndarray, odds: float, generator: str) -> np.ndarray:
        """Replace each of `actions` by a random one, with a coin of its own."""
        random = self.generators[generator].random
        for index in range(len(actions)):
            if random() < odds:
                choices = self.action_space.n  # type: ignore[attr-defined]
                actions[index] = first_value(self.action_space) + int(random() * choices)
        return actions

    def update_exploration_rate(self) -> None:
        frames = self.frames_seen - self.exploration_start
        done = min(frames / self.exploration_frames, 1) if self.exploration_frames else 1
        first, last = self.exploration_initial_eps, self.exploration_final_eps
        self.exploration_rate = (1 - done) * first + done * last

    def dump_logs(self) -> None:
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        if self.loss_count:
            self.logger.record("train/loss", self.loss_sum / self.loss_count)
            self.logger.record("train/learning_rate", self.policy.optimizer.param_groups[0]["lr"])
            self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
            self.loss_sum, self.loss_count = 0.0, 0
        super().dump_logs()

    def state_dict(self) -> dict[str, Any]:
        """All that training has changed, as arrays and plain data. The arrays are not copies."""
        return agent_state(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Into an agent built with the same settings."""
        restore_agent(self, state)

    @classmethod
    def load(
        cls,
        path: str | pathlib.Path | io.BufferedIOBase,
        env: GymEnv | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Self:
        """As in SB3. A `seed` reseeds the agent, and any exploration setting starts ε again."""
        settings = {name: value for name, value in kwargs.items() if name not in _NOT_SETTINGS}
        check_arguments(cls, "MlpPolicy", {}, kwargs.get("seed"), settings)
        if "exploration_frames" in kwargs:
            kwargs.setdefault("exploration_fraction", None)
        agent = super().load(path, env, *args, **kwargs)
        if "seed" in kwargs:
            agent.set_random_seed(kwargs["seed"])
        if any(name.startswith("exploration_") for name in settings):
            agent.exploration_start = agent.frames_seen
        return agent

    def set_parameters(self, *args: Any, **kwargs: Any) -> None:
        super().set_parameters(*args, **kwargs)
        if self._networks is not None:
            self._networks.attach()

    def load_replay_buffer(
        self, path: str | pathlib.Path | io.BufferedIOBase, truncate_last_traj: bool = True
    ) -> None:
        own = self.replay_buffer
        super().load_replay_buffer(path, truncate_last_traj)
        loaded, self.replay_buffer = self.replay_buffer, own
        if not isinstance(loaded, TransitionBuffer):
            raise ValueError(f"{path} holds a {type(loaded).__name__}, not an everplay memory.")
        for name in ("buffer_size", "n_steps", "gamma", "observation_space", "action_space"):
            if getattr(loaded, name) != getattr(own, name):
                raise ValueError(
                    f"The saved memory has {name}={getattr(loaded, name)}, "
                    f"but this agent has {getattr(own, name)}."
                )
        if type(loaded.layout) is not type(own.layout):
            raise ValueError("The saved memory differs from this agent in shared_frames.")
        own.load_state_dict(loaded.state_dict())
        if truncate_last_traj or loaded.n_envs != self.n_envs:
            own.cut_episodes(self.n_envs)

    def train(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("train() and collect_rollouts() are one loop here; use learn().")

    collect_rollouts = train

    @staticmethod
    def _wrap_env(env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        check_spaces(env)
        return DQN._wrap_env(env, verbose, monitor_wrapper)

    def _excluded_save_params(self) -> list[str]:
        own = ["_networks", "_loop", "_device_is_free", "_built_with"]
        return [*super()._excluded_save_params(), *own]

"""A policy's three Q-networks on an engine, and observations in the form that engine takes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn.policies import QNetwork

from everplay.agents.policy import MlpPolicy, first_value
from everplay.replay import Engine
from everplay.replay.batch import Array
from everplay.replay.engines import CompiledEngine, TorchEngine, choose_compiled
from everplay.replay.engines.support import has_hooks, obstacle


class Networks:
    """`online` is trained, `target` gives TD targets and `average` answers evaluations."""

    def __init__(
        self, policy: MlpPolicy, engine: str, max_norm: float, rng: np.random.Generator
    ) -> None:
        compiled = choose_compiled(engine, compiled_obstacle(policy))

        def on_engine(net: QNetwork) -> Engine:
            optimizer = policy.optimizer if net is policy.q_net else None
            if compiled:
                return CompiledEngine(net.q_net, optimizer, max_norm)
            return TorchEngine(net, optimizer, max_norm, rng)

        self.online = self.average = on_engine(policy.q_net)
        self.target = on_engine(policy.q_net_target)
        if policy.q_net_average is not policy.q_net:
            self.average = on_engine(policy.q_net_average)
        self.encode = _compiled_encoder(policy) if compiled else self._torch_encoder(policy)

    def values(self, engine: Engine, observations: np.ndarray) -> np.ndarray:
        return engine.to_numpy(engine.outputs(self.encode(observations)))

    def attach(self) -> None:
        for engine in (self.online, self.target, self.average):
            engine.attach()

    def release(self) -> None:
        for engine in (self.online, self.target, self.average):
            engine.release()

    def _torch_encoder(self, policy: MlpPolicy) -> Callable[[np.ndarray], Array]:
        asarray, start = self.online.asarray, first_value(policy.observation_space)
        return (lambda observations: asarray(observations - start)) if start else asarray


def compiled_obstacle(policy: MlpPolicy) -> str | None:
    net = policy.q_net
    if type(net) is not QNetwork or type(net.features_extractor) is not FlattenExtractor:
        return "the policy is not a plain MlpPolicy"
    if has_hooks(policy):
        return "the network has hooks"
    return obstacle(net.q_net, policy.optimizer)


def _compiled_encoder(policy: MlpPolicy) -> Callable[[np.ndarray], Array]:
    """What SB3's `preprocess_obs` does ahead of the layers."""
    space: Any = policy.observation_space
    if isinstance(space, spaces.Discrete):
        values = np.arange(space.start, space.start + space.n)
        return lambda observations: observations.reshape(-1, 1) == values
    if policy.normalize_images and is_image_space(space):
        return lambda observations: np.multiply(observations, 1 / 255, dtype=np.float32)
    if not space.shape:
        return lambda observations: observations[:, None]
    return np.asarray

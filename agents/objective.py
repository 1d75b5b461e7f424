"""Temporal-difference targets, once for both engines."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from stable_baselines3.common.vec_env import VecNormalize

from everplay.agents.layouts import SeparateObservations, SharedFrames
from everplay.agents.networks import Networks
from everplay.replay import Batch, Rows, huber
from everplay.replay.batch import Array
from everplay.replay.engines import CompiledEngine


def _bootstrap(values: Array, discounts: Array, rewards: Array, reward_scale: float) -> None:
    """Turn the values of the following states into targets, in place. All are (rows,)."""
    values *= discounts
    values += reward_scale * rewards


_compiled_bootstrap = njit(cache=True)(_bootstrap)


@dataclass
class TemporalDifference:
    """Huber(Q(s, a), r + discount × the value of s′ under the target network).

    That value is its best action's or, with `double`, that of the online network's best action
    (van Hasselt et al. 2016).
    """

    networks: Networks
    layout: SeparateObservations | SharedFrames
    double: bool
    reward_scale: float
    first_action: int
    normalizer: VecNormalize | None

    def __post_init__(self) -> None:
        self.columns = (*self.layout.columns, "action", "reward", "discount")
        compiled = isinstance(self.networks.online, CompiledEngine)
        self._bootstrap = _compiled_bootstrap if compiled else _bootstrap

    def batch(self, rows: Rows) -> Batch:
        networks, asarray = self.networks, self.networks.online.asarray
        observations, following = self.layout.unpack(rows, asarray)
        rewards, actions = rows["reward"], rows["action"]
        if self.normalizer is not None:
            observations = np.asarray(self.normalizer.normalize_obs(observations))
            following = np.asarray(self.normalizer.normalize_obs(following))
            rewards = self.normalizer.normalize_reward(rewards)
        if self.first_action:
            actions -= self.first_action
        following = networks.encode(following)
        if self.double:
            best = networks.online.outputs(following).argmax(1)
            targets = networks.target.outputs(following)[asarray(np.arange(len(best))), best]
        else:
            targets = networks.target.max_outputs(following)
        self._bootstrap(targets, asarray(rows["discount"]), asarray(rewards), self.reward_scale)
        return Batch(huber, networks.encode(observations), asarray(actions), targets)

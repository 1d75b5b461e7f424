"""SB3's DQN policies, answering with a running average of the trained weights."""

import copy
from typing import Any, cast

import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.dqn import policies


class MlpPolicy(policies.DQNPolicy):
    """`q_net` is trained, and `q_net_average` predicts. Loading the first resets the second."""

    q_net_average: policies.QNetwork

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        self.q_net_average = copy.deepcopy(self.q_net_target)
        self.q_net.register_load_state_dict_post_hook(self._restart_average)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_supply_average)  # type: ignore[no-untyped-call]

    def _restart_average(self, *_: Any) -> None:
        if self.q_net_average is not self.q_net:
            self.q_net_average.load_state_dict(self.q_net.state_dict())

    def _predict(self, obs: PyTorchObs, deterministic: bool = True) -> torch.Tensor:
        # SB3's networks take it that Discrete spaces count from zero.
        if start := first_value(self.observation_space):
            obs = cast(torch.Tensor, obs) - start
        return self.q_net_average._predict(obs, deterministic) + first_value(self.action_space)


class CnnPolicy(MlpPolicy, policies.CnnPolicy):
    pass


def first_value(space: spaces.Space[Any]) -> int:
    return int(space.start) if isinstance(space, spaces.Discrete) else 0


def with_average(policy: type[Any]) -> type[MlpPolicy]:
    """The averaging form of any DQN policy class."""
    if issubclass(policy, MlpPolicy):
        return policy
    if not issubclass(policy, policies.DQNPolicy):
        raise ValueError(f"policy must be a subclass of SB3's DQNPolicy, not {policy.__name__}.")
    known: dict[type, type[MlpPolicy]] = {
        policies.DQNPolicy: MlpPolicy,
        policies.CnnPolicy: CnnPolicy,
    }
    return known.get(policy) or type(policy.__name__, (MlpPolicy, policy), {})


def _supply_average(_: Any, state: dict[str, Any], prefix: str, *rest: Any) -> None:
    """A stock policy's weights come without an average."""
    trained = f"{prefix}q_net."
    for key in [key for key in state if key.startswith(trained)]:
        state.setdefault(f"{prefix}q_net_average.{key.removeprefix(trained)}", state[key])

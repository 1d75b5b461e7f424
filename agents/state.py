"""An agent's whole state as one value, for checkpoints that need no pickle."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import torch

from everplay.agents.reward_scale import ReturnPeak
lazy from everplay.agents.base import ReplayDQN

# Names in a checkpoint, and the attributes that they stand for, some of them private to SB3.
_ATTRIBUTES = {
    "timesteps": "num_timesteps",
    "frames_seen": "frames_seen",
    "episodes": "_episode_num",
    "steps": "_n_calls",
    "updates": "_n_updates",
    "loss_sum": "loss_sum",
    "loss_count": "loss_count",
    "exploration_frames": "exploration_frames",
    "exploration_start": "exploration_start",
    "observations": "_last_obs",
}


def agent_state(agent: ReplayDQN) -> dict[str, Any]:
    moments = agent.policy.optimizer.state_dict()["state"]
    return {name: getattr(agent, attribute) for name, attribute in _ATTRIBUTES.items()} | {
        "policy": _arrays(agent.policy.state_dict()),
        "optimizer": {str(index): _arrays(state) for index, state in moments.items()},
        "buffer": agent.replay_buffer.state_dict(),
        "generators": {name: rng.bit_generator.state for name, rng in agent.generators.items()},
        "return_peak": vars(agent.return_peak),
        "recent_episodes": [[info["r"], info["l"]] for info in agent.ep_info_buffer or ()],
        "recent_successes": list(agent.ep_success_buffer or ()),
    }


def restore_agent(agent: ReplayDQN, state: Mapping[str, Any]) -> None:
    for name, attribute in _ATTRIBUTES.items():
        setattr(agent, attribute, state[name])
    agent.policy.load_state_dict(_tensors(state["policy"]))
    optimizer = agent.policy.optimizer
    moments = {int(index): _tensors(saved) for index, saved in state["optimizer"].items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    agent.replay_buffer.load_state_dict(state["buffer"])
    for name, rng in agent.generators.items():
        rng.bit_generator.state = state["generators"][name]
    agent.return_peak = ReturnPeak(**state["return_peak"])
    episodes = ({"r": reward, "l": length} for reward, length in state["recent_episodes"])
    agent.ep_info_buffer = deque(episodes, agent._stats_window_size)
    agent.ep_success_buffer = deque(state["recent_successes"], agent._stats_window_size)
    agent.update_exploration_rate()


def _arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


def _tensors(arrays: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}

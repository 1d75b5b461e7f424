"""From the `agent` settings to an agent."""

from functools import partial

import torch

from everplay.agents import ReplayDQN
from everplay.envs.sequence import Env
from everplay.experiment.config import Config, imported, typed
from everplay.experiment.errors import UserError

# Settings of the Python classes that the command line shares with other kinds of run.
_TOP_LEVEL = {"buffer_size": "memory_slots", "engine": "engine"}
_ABOUT_THE_CLASS = ("name", "implementation", "policy", "net_arch", "optimizer")
_OPTIMIZERS = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}
_RECENT_EPISODES = 10


def resolve_agent(config: Config) -> Config:
    """`config` with every default of the agent's class filled in."""
    given = dict(config["agent"])
    for name, replacement in _TOP_LEVEL.items():
        if name in given:
            raise UserError(f"Use {replacement}, not agent.{name}.")
    schema = _agent_class(given).settings_class
    about = {"policy": "MlpPolicy", "net_arch": None}
    about["optimizer"] = "sgd" if schema.plain_sgd else "adam"
    about |= {name: given.pop(name) for name in _ABOUT_THE_CLASS if name in given}
    if str(about["optimizer"]) not in _OPTIMIZERS:
        raise UserError(f"Unknown agent.optimizer {about['optimizer']!r}. Choose from: adam, sgd.")
    if not isinstance(about["net_arch"], list | None):
        raise UserError("agent.net_arch must be a list of widths, as in 'agent.net_arch=[64,64]'.")
    settings = typed(schema, given, "agent.")
    slots = settings["buffer_size"] if config["memory_slots"] is None else config["memory_slots"]
    if slots < 1:
        raise UserError(f"memory_slots must be at least 1, not {slots}.")
    own = {name: value for name, value in settings.items() if name not in _TOP_LEVEL}
    return config | {"agent": dict(sorted(about.items())) | own, "memory_slots": slots}


def build_agent(config: Config, env: Env) -> ReplayDQN:
    agent = config["agent"]
    settings = {name: value for name, value in agent.items() if name not in _ABOUT_THE_CLASS}
    build = partial(
        _agent_class(agent),
        agent["policy"],
        env,
        policy_kwargs={
            "net_arch": agent["net_arch"],
            "optimizer_class": _OPTIMIZERS[agent["optimizer"]],
        },
        seed=config["seed"],
        device=config["device"],
        stats_window_size=_RECENT_EPISODES,
        **settings,
        **{name: config[top_level] for name, top_level in _TOP_LEVEL.items()},
    )
    try:
        return build()
    except (AssertionError, RuntimeError) as error:  # how SB3 and torch refuse a shape
        raise UserError(
            f"agent.policy={agent['policy']} cannot take observations of shape "
            f"{env.observation_space.shape}: {str(error).splitlines()[0]}"
        ) from None


def _agent_class(agent: Config) -> type[ReplayDQN]:
    if "implementation" not in agent:
        raise UserError(
            "An agent's config needs an `implementation`. To start from one of ours, "
            "begin the file with `defaults: [mer_dqn]`."
        )
    return imported(agent["implementation"], ReplayDQN)

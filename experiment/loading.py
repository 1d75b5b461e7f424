"""Opens a run's agent for use in Python."""

import warnings
from os import PathLike
from pathlib import Path

from everplay.agents import ReplayDQN
from everplay.experiment.checkpoint import load_checkpoint
from everplay.experiment.config import Config
from everplay.experiment.errors import UserError
from everplay.experiment.folder import CONFIG, holds_run, read_config
from everplay.experiment.training import GameTraining, resolve


def load_agent(run: str | PathLike[str], device: str = "auto") -> ReplayDQN:
    """The agent at the run's latest checkpoint, with its memory and on its task sequence."""
    return load_run(Path(run), device)[1].agent


def load_run(folder: Path, device: str = "auto") -> tuple[Config, GameTraining]:
    state = load_checkpoint(folder, warnings.warn)
    if state is None:
        raise UserError(
            f"{folder} has no checkpoint."
            if holds_run(folder)
            else f"{folder} is not a run folder."
        )
    config_dir = read_config(folder).get("config_dir") if (folder / CONFIG).exists() else None
    config = resolve(state["config"] | {"device": device, "config_dir": config_dir})
    training = GameTraining(config)
    training.load_state_dict(state)
    return config, training

"""Opens a run's agent or classifier for use in Python."""

import warnings
from os import PathLike
from pathlib import Path
from typing import cast

from everplay.experiment.checkpoint import load_checkpoint
from everplay.experiment.config import GAMES, STREAMS, Config, Kind, kind_of
from everplay.experiment.errors import UserError
from everplay.experiment.folder import CONFIG, holds_run, read_config
from everplay.experiment.training import Training, build_training, resolve
lazy from everplay.agents import ReplayDQN
lazy from everplay.experiment.game_training import GameTraining
lazy from everplay.experiment.stream_training import StreamTraining
lazy from everplay.supervised import Classifier


def load_agent(run: str | PathLike[str], device: str = "auto") -> ReplayDQN:
    """The agent at the run's latest checkpoint, with its memory and on its task sequence."""
    return load_run(Path(run), device)[1].agent


def load_learner(
    run: str | PathLike[str], device: str = "auto", data_dir: str | PathLike[str] | None = None
) -> Classifier:
    """The classifier at the run's latest checkpoint, with its memory. It needs the run's data."""
    moved = {"data_dir": str(data_dir)} if data_dir else {}
    return cast("StreamTraining", _load(Path(run), STREAMS, device=device, **moved)[1]).learner


def load_run(folder: Path, device: str = "auto") -> tuple[Config, GameTraining]:
    config, training = _load(folder, GAMES, device=device)
    return config, cast("GameTraining", training)


def _load(folder: Path, kind: Kind, **changes: str) -> tuple[Config, Training]:
    state = load_checkpoint(folder, warnings.warn)
    if state is None:
        raise UserError(
            f"{folder} has no checkpoint."
            if holds_run(folder)
            else f"{folder} is not a run folder."
        )
    if kind_of(state["config"]) is not kind:
        raise UserError(f"{folder} holds no {kind.groups[0]}: it was not trained on {kind.name}.")
    written = read_config(folder) if (folder / CONFIG).exists() else {}
    places = {name: written[name] for name in ("config_dir", "data_dir") if name in written}
    config = resolve(state["config"] | places | changes)
    training = build_training(config)
    training.load_state_dict(state)
    return config, training

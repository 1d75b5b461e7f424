"""What a run needs from its training, on games or on streams. Each kind is imported when used."""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import torch

from everplay.experiment.config import STREAMS, Config, kind_of, typed
from everplay.experiment.curves import Curves
from everplay.experiment.errors import UserError
lazy from everplay.experiment.game_training import GameTraining, resolve_game
lazy from everplay.experiment.stream_config import resolve_stream
lazy from everplay.experiment.stream_training import StreamTraining


class Training(Protocol):
    """Building one checks every setting, and writes nothing to the run's folder."""

    curves: Curves
    task_ends: list[int]

    @property
    def steps(self) -> int: ...

    @property
    def task_name(self) -> str: ...

    @property
    def eval_seconds(self) -> float: ...

    @property
    def device(self) -> torch.device: ...

    def parts(self) -> Iterable[object]:
        """Everything whose class may be the user's own."""

    def train(self, between_updates: Callable[[], None]) -> None:
        """Train to the end. `state_dict` is whole whenever `between_updates` is called."""

    def results(self) -> dict[str, Any]: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> bool:
        """Whether it came back to the very step at which it was saved."""

    def close(self) -> None: ...


def resolve(config: Config) -> Config:
    """Every setting, checked for its type, with the defaults filled in."""
    kind = kind_of(config)
    config = typed(kind.settings, config)
    for name in ("threads", "checkpoint_seconds"):
        if not config[name] > 0:
            raise UserError(f"{name} must be above 0, not {config[name]}.")
    for group in kind.groups:
        if not config[group].get("name"):
            raise UserError(f"The {group} config needs a `name`, which labels its runs.")
    if config["config_dir"] and config["config_dir"] not in sys.path:
        sys.path.append(config["config_dir"])
    if kind is STREAMS:
        return resolve_stream(config)

    return resolve_game(config)


def build_training(config: Config) -> Training:
    if kind_of(config) is STREAMS:
        return StreamTraining(config)

    return GameTraining(config)

"""Each agent's defaults, for Python and the command line alike. See docs/settings.md."""

import math
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar

from everplay.replay import (
    Eviction,
    ExperienceReplay,
    Fifo,
    MaximallyInterfered,
    MetaExperienceReplay,
    RecentAndReservoir,
    Reservoir,
    Retrieval,
    Uniform,
    UpdateRule,
)


def _number(default: Any, low: float, high: float = math.inf, *, above: bool = False) -> Any:
    """A setting from `low` (or just `above` it) to `high`."""
    return field(default=default, metadata={"range": (low, high, above)})


@dataclass
class DQNSettings:
    """The backbone that all agents share, with a FIFO memory. Names are SB3's where it has one."""

    learning_rate: Any = _number(8e-4, 0, above=True)  # or a schedule
    buffer_size: int = _number(50_000, 1)
    batch_size: int = _number(16, 1)
    learning_starts: int = _number(100, 0)
    gamma: float = _number(0.98, 0, 1)
    n_steps: int = _number(4, 1, 1000)
    double_q: bool = False
    averaging: float = _number(0.0003, 0, 1)
    weight_decay: float = _number(1.2e-5, 0, 1)
    train_freq: Any = 1
    gradient_steps: int = _number(1, -1)
    target_update_interval: int = _number(250, 1)
    tau: float = _number(1.0, 0, 1, above=True)
    max_grad_norm: float = _number(10.0, 0, above=True)
    exploration_initial_eps: float = _number(1.0, 0, 1)
    exploration_final_eps: float = _number(0.02, 0, 1)
    exploration_frames: int = _number(5_000, 0)
    exploration_fraction: float | None = _number(None, 0, 1)
    reward_floor: float | None = _number(None, -math.inf)
    reward_scale: float | None = _number(None, 0, above=True)
    shared_frames: bool = False
    engine: str = "auto"

    # Whether the update rule is defined by plain SGD, so that no other optimiser can apply.
    plain_sgd: ClassVar[bool] = False

    def eviction(self) -> Eviction:
        return Fifo()

    def retrieval(self) -> Retrieval:
        return Uniform()

    def rule(self) -> UpdateRule:
        return ExperienceReplay(self.batch_size)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            unset = value is None and setting.default is None
            schedule = setting.name == "learning_rate" and callable(value)
            if "range" in setting.metadata and not (unset or schedule):
                _check(setting.name, value, setting.type is int, *setting.metadata["range"])
        if isinstance(self.train_freq, list):
            self.train_freq = tuple(self.train_freq)
        count = self.train_freq[0] if isinstance(self.train_freq, tuple) else self.train_freq
        _check("train_freq", count, True, 1, math.inf, False)


@dataclass
class ERSettings(DQNSettings):
    recent_share: float = _number(0.0, 0, 1)

    def eviction(self) -> Eviction:
        return RecentAndReservoir(self.recent_share) if self.recent_share else Reservoir()


@dataclass
class MERSettings(ERSettings):
    learning_rate: Any = _number(0.03, 0, above=True)
    batches: int = _number(1, 1)
    within_rate: float = _number(0.8, 0, 1, above=True)
    across_rate: float = _number(1.0, 0, 1, above=True)

    plain_sgd = True

    def rule(self) -> UpdateRule:
        return MetaExperienceReplay(
            self.batch_size, self.batches, self.within_rate, self.across_rate
        )


@dataclass
class MIRSettings(ERSettings):
    candidates: int = _number(50, 1)
    virtual_rate: float = _number(3.0, 0, above=True)

    def retrieval(self) -> Retrieval:
        return MaximallyInterfered(self.candidates, self.virtual_rate)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.candidates < self.batch_size:
            raise ValueError(
                f"candidates ({self.candidates}) must be at least batch_size ({self.batch_size}), "
                "the number of them that is replayed."
            )


@dataclass
class MERMIRSettings(MIRSettings, MERSettings):
    learning_rate: Any = _number(0.03, 0, above=True)


def _check(name: str, value: Any, whole: bool, low: float, high: float, above: bool) -> None:
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if is_number and low <= value <= high and not (above and value == low):
        return
    bounds = f" {'above' if above else 'of at least'} {low:g}" if low > -math.inf else ""
    bounds += f" and at most {high:g}" if high < math.inf else ""
    raise ValueError(f"{name} must be a {'whole ' if whole else ''}number{bounds}, not {value!r}.")

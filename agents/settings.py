"""Each agent's defaults, for Python and the command line alike. See docs/settings.md."""

import math
from dataclasses import dataclass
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
from everplay.replay.checks import check_number, check_numbers, number


@dataclass
class DQNSettings:
    """The backbone that all agents share, with a FIFO memory. Names are SB3's where it has one."""

    learning_rate: Any = number(8e-4, 0, above=True)  # or a schedule
    buffer_size: int = number(50_000, 1)
    batch_size: int = number(16, 1)
    learning_starts: int = number(100, 0)
    gamma: float = number(0.98, 0, 1)
    n_steps: int = number(4, 1, 1000)
    double_q: bool = False
    averaging: float = number(0.0003, 0, 1)
    weight_decay: float = number(1.2e-5, 0, 1)
    train_freq: Any = 1
    gradient_steps: int = number(1, -1)
    target_update_interval: int = number(250, 1)
    tau: float = number(1.0, 0, 1, above=True)
    max_grad_norm: float = number(10.0, 0, above=True)
    exploration_initial_eps: float = number(1.0, 0, 1)
    exploration_final_eps: float = number(0.02, 0, 1)
    exploration_frames: int = number(5_000, 0)
    exploration_fraction: float | None = number(None, 0, 1)
    reward_floor: float | None = number(None, -math.inf)
    reward_scale: float | None = number(None, 0, above=True)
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
        check_numbers(self, exempt=["learning_rate"] if callable(self.learning_rate) else [])
        if isinstance(self.train_freq, list):
            self.train_freq = tuple(self.train_freq)
        count = self.train_freq[0] if isinstance(self.train_freq, tuple) else self.train_freq
        check_number("train_freq", count, 1, whole=True)


@dataclass
class ERSettings(DQNSettings):
    recent_share: float = number(0.0, 0, 1)

    def eviction(self) -> Eviction:
        return RecentAndReservoir(self.recent_share) if self.recent_share else Reservoir()


@dataclass
class MERSettings(ERSettings):
    learning_rate: Any = number(0.03, 0, above=True)
    batches: int = number(1, 1)
    within_rate: float = number(0.8, 0, 1, above=True)
    across_rate: float = number(1.0, 0, 1, above=True)

    plain_sgd = True

    def rule(self) -> UpdateRule:
        return MetaExperienceReplay(
            self.batch_size, self.batches, self.within_rate, self.across_rate
        )


@dataclass
class MIRSettings(ERSettings):
    candidates: int = number(50, 1)
    virtual_rate: float = number(3.0, 0, above=True)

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
    learning_rate: Any = number(0.03, 0, above=True)

"""What defines a classifier besides its module: its method's settings, and its surroundings."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import nn

from everplay.replay.checks import check_choice, check_numbers, number
from everplay.supervised.augmentation import AUGMENTATIONS
lazy from everplay.supervised.classifier import Classifier


@dataclass(frozen=True)
class Setup:
    """`heads[task]` marks the outputs that a task may use. A pixel of 0 becomes `black`."""

    memory_slots: int = number(500, 1)
    seed: int | None = number(None, 0)
    engine: str = "auto"
    task_count: int | None = number(None, 1)
    heads: np.ndarray | None = None
    black: float = number(0.0, -np.inf, 1)

    def __post_init__(self) -> None:
        check_numbers(self)


@dataclass
class Method:
    """Its subclasses hold each method's defaults, for Python and the command line alike."""

    learning_rate: float = number(0.05, 0, above=True)
    iterations: int = number(1, 1)
    augment: str = "none"

    needs_new_classes: ClassVar[bool] = False  # in every task
    needs_pixels: ClassVar[bool] = False
    divides_width: ClassVar[bool] = False  # whether a benchmark's MLP is shared out among tasks

    def __post_init__(self) -> None:
        check_numbers(self)
        check_choice("augment", self.augment, AUGMENTATIONS)

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        raise NotImplementedError

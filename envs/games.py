"""Each game's settings, and how they and its state map onto a row of `physics`."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import ClassVar

import numpy as np

from everplay.envs import physics

CONTROL_SCHEMES = 6
Box = tuple[float, float, float, float]


def _require(name: str, value: object, kind: type, low: float, high: float, why: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
        noun = "a whole number" if kind is Integral else "a number"
        raise ValueError(f"{name} must be {noun} from {low:g} to {high:g}{why}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Game(ABC):
    """`controls` (0 to 5) picks a mapping of the actions and adds its cue to the observation.

    `obs` is "state" or "pixels": the last `frame_stack` grey frames, `frame_size` pixels square.
    """

    controls: int | None = None
    obs: str = "state"
    frame_size: int = 84
    frame_stack: int = 4

    action_names: ClassVar[tuple[str, ...]]
    state_keys: ClassVar[tuple[str, ...]]
    values: ClassVar[int]
    step: ClassVar[Callable[[np.ndarray, np.ndarray, np.ndarray], None]]
    restart: ClassVar[Callable[[np.ndarray], None]]
    shapes: ClassVar[Callable[[np.ndarray], np.ndarray]]

    def __post_init__(self) -> None:
        if self.controls is not None:
            _require("controls", self.controls, Integral, 0, CONTROL_SCHEMES - 1)
        if self.obs not in ("state", "pixels"):
            raise ValueError(f"Unknown obs {self.obs!r}. Choose from: state, pixels.")
        _require("frame_size", self.frame_size, Integral, 8, 512)
        _require("frame_stack", self.frame_stack, Integral, 1, 16)

    @property
    def effects(self) -> tuple[int, ...]:
        """What each action does, as an index into `action_names`."""
        orders = list(itertools.permutations(range(len(self.action_names))))
        return orders[(self.controls or 0) % len(orders)]

    @abstractmethod
    def configure(self, row: np.ndarray) -> None:
        """Write the settings into a game's row."""

    @abstractmethod
    def state_range(self) -> tuple[list[float], list[float]]:
        """The values of the state that are observed as −1 and as +1."""

    @abstractmethod
    def cue_box(self, controls: int) -> Box:
        """Where a frame shows the cue, in screen fractions: a place that nothing else crosses."""


@dataclass(frozen=True, kw_only=True)
class Catcher(Game):
    """`fall_speed` is in pixels per millisecond; the default is 0.00095 × `size`."""

    size: int = 640
    fall_speed: float | None = None

    action_names = ("left", "right", "stay")
    state_keys = ("player_x", "player_vel", "fruit_x", "fruit_y")
    values = physics.CATCHER_VALUES
    step = staticmethod(physics.step_catcher)
    restart = staticmethod(physics.restart_catcher)
    shapes = staticmethod(physics.catcher_shapes)

    def __post_init__(self) -> None:
        super().__post_init__()
        _require("size", self.size, Integral, 32, 4096)
        if self.fall_speed is None:
            object.__setattr__(self, "fall_speed", 0.00095 * self.size)
        # Positions are whole pixels, so slower fruit would hang at the top for ever.
        why = " (one pixel to half the screen per frame)"
        _require("fall_speed", self.fall_speed, Real, 0.03, 0.015 * self.size, why)

    def configure(self, row: np.ndarray) -> None:
        row[physics.SIZE], row[physics.FALL_SPEED] = self.size, self.fall_speed
        row[physics.FRUIT_SIDE] = round(0.06 * self.size)
        row[physics.PADDLE_WIDTH] = round(0.2 * self.size)
        row[physics.PADDLE_HEIGHT] = round(0.04 * self.size)

    def state_range(self) -> tuple[list[float], list[float]]:
        size = self.size
        return [0, -0.1 * size, 0, -0.5 * size], [0.8 * size, 0.1 * size, size, size]

    def cue_box(self, controls: int) -> Box:
        return 0, controls / 8, 1 / 8, 1 / 8


@dataclass(frozen=True, kw_only=True)
class FlappyBird(Game):
    pipe_gap: float = 100

    action_names = ("flap", "glide")
    state_keys = (
        "player_y",
        "player_vel",
        *(
            f"{pipe}_pipe_{value}"
            for pipe in ("next", "next_next")
            for value in ("dist_to_player", "top_y", "bottom_y")
        ),
    )
    values = physics.FLAPPY_VALUES
    step = staticmethod(physics.step_flappy)
    restart = staticmethod(physics.restart_flappy)
    shapes = staticmethod(physics.flappy_shapes)

    def __post_init__(self) -> None:
        super().__post_init__()
        why = f" (the bird is {physics.BIRD_HEIGHT} pixels tall)"
        _require("pipe_gap", self.pipe_gap, Real, physics.BIRD_HEIGHT + 1, 320, why)

    def configure(self, row: np.ndarray) -> None:
        row[physics.PIPE_GAP] = self.pipe_gap

    def state_range(self) -> tuple[list[float], list[float]]:
        # The bird and the nearest gap share a scale. The next pipe matters less, so is fainter.
        return [0, -10, -30, -30, 50, -150, -400, -300], [320, 10, 240, 290, 370, 650, 600, 700]

    def cue_box(self, controls: int) -> Box:
        return controls / CONTROL_SCHEMES, 7 / 8, 1 / CONTROL_SCHEMES, 1 / 8

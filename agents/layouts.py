"""How a row of the memory holds a transition's two observations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from everplay.replay import Column, Rows
from everplay.replay.batch import Array

AsArray = Callable[[np.ndarray], Array]  # puts an index where the rows are


class SeparateObservations:
    def __init__(self, space: spaces.Space[Any], n_steps: int) -> None:
        column = Column(space.dtype, space.shape or ())
        self.columns = {"observation": column, "following": column}

    def pack(self, observation: Any, following: Any, steps: int) -> dict[str, Any]:
        return {"observation": observation, "following": following}

    def unpack(self, rows: Rows, asarray: AsArray = np.asarray) -> tuple[Array, Array]:
        return rows["observation"], rows["following"]


class SharedFrames:
    """The two stacks overlap, so a row holds their distinct frames and where the second starts.

    No row refers to another, so any of them can be evicted.
    """

    def __init__(self, space: spaces.Space[Any], n_steps: int) -> None:
        if not space.shape or len(space.shape) < 2:
            raise ValueError(f"shared_frames needs stacked frames, but observations are {space}.")
        self._depth, *frame = space.shape
        shape = (self._depth + min(n_steps, self._depth), *frame)
        self.columns = {"frames": Column(space.dtype, shape), "shift": Column(np.int64)}
        self._frames = np.zeros(shape, space.dtype)

    def pack(self, observation: Any, following: Any, steps: int) -> dict[str, Any]:
        depth = self._depth
        shift = min(steps, depth)
        if observation[shift:].tobytes() != following[: depth - shift].tobytes():
            raise ValueError(
                "shared_frames=True needs observations that move on by one frame along their "
                "first axis with each step, and these do not. Use shared_frames=False."
            )
        self._frames[:shift], self._frames[shift : shift + depth] = observation[:shift], following
        self._frames[shift + depth :] = 0
        return {"frames": self._frames, "shift": shift}

    def unpack(self, rows: Rows, asarray: AsArray = np.asarray) -> tuple[Array, Array]:
        frames = rows["frames"]
        starts = rows["shift"] + frames.shape[1] * np.arange(len(frames))
        places = starts[:, None] + np.arange(self._depth)
        every = frames.reshape(-1, *frames.shape[2:])
        index = places if isinstance(frames, np.ndarray) else asarray(places)
        return frames[:, : self._depth], every[index]

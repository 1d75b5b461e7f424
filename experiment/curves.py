"""A run's TensorBoard curves. They are part of its state, and a resumed run writes them anew."""

import time
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard.summary import custom_scalars

from everplay.experiment.files import writing
from everplay.experiment.tags import overlay_layout

LOGS_PER_TASK = 25
_PREFIX = "events.out.tfevents."


class Curves:
    """Writes in the caller's thread, unlike SummaryWriter, so that a full disk is reported."""

    def __init__(self) -> None:
        self._tags: dict[str, int] = {}
        self._points: list[tuple[float, float, float, float]] = []  # time, step, tag, value
        self._pictures: list[tuple[float, int, str, np.ndarray]] = []  # the values are PNG files

    def open(self, folder: Path) -> None:
        """Write these points in place of the folder's, which may run past the checkpoint."""
        self._path = folder / f"{_PREFIX}{time.time_ns()}.everplay"
        with writing(self._path):
            stale = list(folder.glob(f"{_PREFIX}*.everplay"))
            self._records = RecordWriter(self._path.open("wb", buffering=0))
            self._emit(file_version="brain.Event:2", wall_time=time.time())
            self._emit(summary=custom_scalars(overlay_layout("score", "memory")))
            self._emit_points(0)
            for picture in self._pictures:
                self._emit_picture(*picture)
            for path in stale:
                path.unlink()

    def record(self, values: Mapping[str, float], step: int) -> None:
        first, now = len(self._points), time.time()
        for tag, value in values.items():
            self._points.append((now, step, self._tags.setdefault(tag, len(self._tags)), value))
        with writing(self._path):
            self._emit_points(first)

    def record_picture(self, tag: str, png: bytes, step: int) -> None:
        self._pictures.append((time.time(), step, tag, np.frombuffer(png, np.uint8)))
        with writing(self._path):
            self._emit_picture(*self._pictures[-1])

    def close(self) -> None:
        self._records.close()

    def state_dict(self) -> dict[str, Any]:
        points = np.array(self._points, float)
        return {"tags": list(self._tags), "points": points, "pictures": self._pictures}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._tags = {tag: index for index, tag in enumerate(state["tags"])}
        self._points = state["points"].tolist()
        self._pictures = list(state.get("pictures", ()))

    def _emit_points(self, first: int) -> None:
        tags = list(self._tags)
        for (when, step), points in groupby(self._points[first:], lambda point: point[:2]):
            values = [Summary.Value(tag=tags[int(p[2])], simple_value=p[3]) for p in points]
            self._emit(wall_time=when, step=int(step), summary=Summary(value=values))

    def _emit_picture(self, when: float, step: int, tag: str, png: np.ndarray) -> None:
        value = Summary.Value(tag=tag, image=Summary.Image(encoded_image_string=png.tobytes()))
        self._emit(wall_time=when, step=step, summary=Summary(value=[value]))

    def _emit(self, **event: Any) -> None:
        self._records.write(Event(**event).SerializeToString())

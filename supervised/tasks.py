"""A benchmark's tasks: which examples each has, and how it shows them."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit
from PIL import Image

from everplay.supervised.benchmark import Benchmark
from everplay.supervised.data import Dataset

_DEFAULT_TASKS, _MOST_TASKS = 20, 1000
_HALF_TURN = 180


@dataclass(frozen=True)
class Task:
    """`pixels` gives the source of each value of a flat image, or −1 for black."""

    name: str
    classes: np.ndarray
    pixels: np.ndarray | None = None

    def show(self, images: np.ndarray) -> np.ndarray:
        if self.pixels is None:
            return images
        flat = images.reshape(len(images), len(self.pixels))
        moved: np.ndarray = _move_pixels(flat, self.pixels)
        return moved.reshape(images.shape)


def _moved(images: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Nearly twice as quick as `take`, which counts when every task is scored after every task."""
    moved = np.empty_like(images)
    sources, kept = np.maximum(pixels, 0).astype(np.uint32), (pixels >= 0).astype(images.dtype)
    for row in range(len(images)):
        image, out = images[row], moved[row]
        for i in range(len(sources)):
            out[i] = image[sources[i]]
        for i in range(len(sources)):
            out[i] *= kept[i]
    return moved


_move_pixels = njit(cache=True)(_moved)


def make_tasks(benchmark: Benchmark, data: Dataset, rng: np.random.Generator) -> list[Task]:
    shape, labels = data.train_x.shape[1:], np.arange(len(data.classes))
    count = benchmark.tasks or _DEFAULT_TASKS
    if benchmark.change == "rotations":
        angles = (np.arange(count) + rng.random(count)) * _HALF_TURN / count
        return [Task(f"{angle:.1f} degrees", labels, rotation(shape, angle)) for angle in angles]
    if benchmark.change == "permutations":
        tasks = [
            Task(f"permutation {number}", labels, rng.permutation(math.prod(shape)))
            for number in range(1, count + 1)
        ]
        return [Task("unpermuted", labels), *tasks[1:]] if benchmark.first_unchanged else tasks
    if benchmark.change == "alphabets":
        alphabets = np.char.partition(data.classes, "/")[:, 0]
        tasks = [Task(str(name), labels[alphabets == name]) for name in np.unique(alphabets)]
    else:
        groups = np.split(labels, labels[benchmark.classes_per_task :: benchmark.classes_per_task])
        tasks = [Task(_name(data.classes[group].tolist()), group) for group in groups]
    if (benchmark.tasks or 0) > len(tasks):
        raise ValueError(f"The classes make {len(tasks)} tasks, not {benchmark.tasks}.")
    if len(tasks := tasks[: benchmark.tasks]) > _MOST_TASKS:
        raise ValueError(
            f"The classes make {len(tasks):,} tasks, and the limit is {_MOST_TASKS:,}. "
            "Raise benchmark.classes_per_task."
        )
    return tasks


def rotation(shape: tuple[int, ...], degrees: float) -> np.ndarray:
    """Pillow turns a picture of the pixels' own numbers, which shows where each comes from."""
    if len(shape) != 3:
        raise ValueError(f"Rotations need images, not inputs of shape {shape}.")
    numbers = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    turned = [Image.fromarray(channel).rotate(degrees, fillcolor=-1) for channel in numbers]
    return np.array(turned, np.intp).ravel()


def _name(classes: list[str]) -> str:
    return ", ".join(classes) if len(classes) <= 3 else f"{classes[0]} to {classes[-1]}"

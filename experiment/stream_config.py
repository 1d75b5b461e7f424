"""From the `benchmark` and `learner` settings to a stream and a classifier."""

import dataclasses
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from everplay.experiment.config import Config, imported, typed
from everplay.experiment.errors import UserError
from everplay.replay.checks import check_choice, check_device, check_number
from everplay.replay.engines.support import faster_on_gpu
from everplay.supervised import LEARNERS, Classifier
from everplay.supervised.benchmark import OWN_DATA, Benchmark
from everplay.supervised.data import DataError
from everplay.supervised.learners.online import IIDOnline
from everplay.supervised.method import Method, Setup
from everplay.supervised.stream import Stream

_ABOUT_THE_CLASS = ("name", "implementation")


def resolve_stream(config: Config) -> Config:
    """The learner's settings are its defaults, then the benchmark's `tuned`, then the user's."""
    slots = Setup.memory_slots if config["memory_slots"] is None else config["memory_slots"]
    config = config | {"memory_slots": slots}
    if config["data_dir"] is not None:
        config["data_dir"] = str(Path(config["data_dir"]).expanduser().resolve())
    with _mistakes():
        _check_run(config)
        given = dict(config["benchmark"])
        tuned = given.pop("tuned", {})
        config["benchmark"] = typed(Benchmark, given, "benchmark.")
        benchmark = Benchmark(**config["benchmark"])
        if benchmark.dataset in OWN_DATA:  # its path is no part of a result, but its content is
            data = benchmark.load(config["data_dir"])
            checksums = (zlib.crc32(array.data) for array in data[:4])
            config["benchmark"]["data_checksum"] = "".join(f"{crc:08x}" for crc in checksums)
        given = dict(config["learner"])
        about = {name: given.pop(name, None) for name in _ABOUT_THE_CLASS}
        kind = _method_class(about["implementation"])
        config["learner"] = about | typed(kind, _tuned(tuned, kind, slots) | given, "learner.")
    return config


def build_stream(config: Config) -> tuple[Stream, Classifier]:
    with _mistakes():
        benchmark, learner = Benchmark(**config["benchmark"]), config["learner"]
        settings = {name: value for name, value in learner.items() if name not in _ABOUT_THE_CLASS}
        method = _method_class(learner["implementation"])(**settings)
        if method.needs_new_classes and benchmark.classes_recur:
            raise UserError(
                f"{learner['name']} needs new classes in each task, but all tasks of "
                f"{benchmark.name} have the same ones."
            )
        data, evaluation = benchmark.load(config["data_dir"]), config["evaluation"]
        if method.needs_pixels and data.train_x.dtype != "uint8":
            raise UserError(f"{learner['name']} needs pixels. Save your images as uint8.")
        stream = Stream(
            benchmark,
            data,
            config["seed"],
            config["examples_per_task"],
            evaluation["split"] == "validation",
            evaluation["examples"],
        )
        if isinstance(method, IIDOnline):
            stream.mix(method.epochs)
        count = len(stream.tasks)
        network = benchmark.build_network(
            data, config["seed"], count if method.divides_width else 1
        )
        if config["device"] != "auto":
            network.to(config["device"])
        elif config["engine"] != "compiled" and faster_on_gpu(network):
            network.cuda()
        heads = stream.heads() if benchmark.heads else None
        setup = Setup(
            config["memory_slots"], config["seed"], config["engine"], count, heads, benchmark.black
        )
        classifier = method.build(network, setup)
        classifier.check_room(*stream.examples(slice(1)))
        return stream, classifier


@contextmanager
def _mistakes() -> Iterator[None]:
    try:
        yield
    except (DataError, ValueError) as error:
        raise UserError(str(error)) from None


def _check_run(config: Config) -> None:
    evaluation = config["evaluation"]
    check_device(config["device"])
    check_number("seed", config["seed"], 0, whole=True)
    for name, value in (
        ("memory_slots", config["memory_slots"]),
        ("examples_per_task", config["examples_per_task"]),
        ("evaluation.examples", evaluation["examples"]),
        ("evaluation.other_examples", evaluation["other_examples"]),
        ("evaluation.points_per_task", evaluation["points_per_task"]),
    ):
        if value is not None:
            check_number(name, value, 1, whole=True)
    check_choice("evaluation.split", evaluation["split"], ("test", "validation"))


def _method_class(implementation: str | None) -> type[Method]:
    if implementation is None:
        raise UserError(
            "A learner's config needs an `implementation`. To start from one of ours, "
            "begin the file with `defaults: [er]`."
        )
    return LEARNERS.get(implementation) or imported(implementation, Method)


def _tuned(tuned: dict[str, Any], kind: type[Method], slots: int) -> Config:
    """Those for `any` learner that has them, then those of each learner that `kind` extends."""
    known = {setting.name for setting in dataclasses.fields(kind)}
    values = {name: value for name, value in tuned.get("any", {}).items() if name in known}
    names = {method: name for name, method in LEARNERS.items()}
    for base in reversed(kind.__mro__):
        own = tuned.get(names.get(base, ""), {})
        if own and all(isinstance(size, int) for size in own):
            own = own[min(own, key=lambda size: abs(math.log(size / slots)))]
        values |= own
    return values

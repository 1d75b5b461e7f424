"""Classifiers beside their peers, on one thread. PEERS names the peers' own Python.

That is 3.14, since Avalanche needs proxsuite, which has no build for 3.15.

python3.14 -m venv peers && peers/bin/pip install -r benchmarks/peers/requirements.txt
PEERS=$PWD/peers/bin/python python benchmarks/streams.py
"""

import os
import subprocess
from functools import partial
from pathlib import Path

import eager_learners
import numpy as np
import psutil
import torch
from measure import command, main, medians, peak_megabytes, seconds, show

from everplay.supervised import LEARNERS, make_learner
from everplay.supervised.benchmark import Benchmark
from everplay.supervised.data import load_dataset
from everplay.supervised.networks import glorot_mlp
from everplay.supervised.stream import Stream

PEER_SCRIPTS = Path(__file__).resolve().parent / "peers"
SLOTS = 5120
MER = {"learning_rate": 0.03, "within_rate": 0.03, "replayed": 100, "batches": 10}


def peer(script: str, *arguments: object) -> float:
    """Held to one core, since JAX has no setting for its threads."""
    call = [
        os.environ["PEERS"],
        "-Wignore",
        PEER_SCRIPTS / script,
        "data.npz",
        *map(str, arguments),
    ]
    pin = lambda: psutil.Process().cpu_affinity([0])  # noqa: E731
    return float(subprocess.check_output(call, preexec_fn=pin).split()[-1])


def our_mer(x: np.ndarray, y: np.ndarray) -> float:
    network = glorot_mlp(x.shape[1:], 10, 100)
    learner = make_learner("mer", network, memory_slots=SLOTS, distinct=False, seed=0, **MER)
    learner.observe(x[:2], y[:2])
    learner.memories[0].add({"input": x[2:SLOTS], "label": y[2:SLOTS]})
    rest = range(SLOTS, len(y))
    return seconds(lambda: [learner.observe(x[[i]], y[[i]]) for i in rest]) / len(rest)


def eager_mer(x: np.ndarray, y: np.ndarray, examples: int = 10) -> float:
    network, inputs, labels = (
        glorot_mlp(x.shape[1:], 10, 100),
        torch.tensor(x) / 255,
        torch.tensor(y),
    )
    stored = inputs[:SLOTS], labels[:SLOTS]
    learner = eager_learners.MER(network, LEARNERS["mer"](**MER, distinct=False), *stored)
    rest = range(SLOTS, SLOTS + examples)
    return seconds(lambda: [learner.observe(inputs[[i]], labels[[i]], 0) for i in rest]) / examples


def mer() -> None:
    stream = Stream(Benchmark(change="rotations"), load_dataset("mnist"), 0, 1000)
    stream.mix(1)
    x, y, _ = stream.examples(slice(SLOTS + 200))
    np.savez("data.npz", x=x, y=y)
    times = medians(
        {
            "everplay": partial(our_mer, x, y),
            "eager torch": partial(eager_mer, x, y),
            "JAX": partial(peer, "jax_mer.py"),
        }
    )
    for name, target in (("eager torch", "35×"), ("JAX", "2×")):
        ours, theirs = 1000 * times["everplay"], 1000 * times[name]
        figure = f"{ours:.1f} against {theirs:.1f} ms an example, {theirs / ours:.1f}×"
        show(f"mer on Rotations, against {name}", figure, target)


def against_avalanche(benchmark: Benchmark, per_task: int, slots: int, target: str) -> None:
    data = load_dataset(benchmark.dataset)
    x, y, tasks = Stream(benchmark, data, 0, per_task).examples(slice(None))
    np.savez("data.npz", x=x, y=y)
    batches = [(x[i : i + 10], y[i : i + 10], tasks[i]) for i in range(0, len(y), 10)]

    def ours(method: str) -> float:
        settings = {"memory_slots": slots, "learning_rate": 0.1, "replay_from": "past_tasks"}
        learner = make_learner(method, benchmark.build_network(data, 0), seed=0, **settings)
        return seconds(lambda: [learner.observe(*batch) for batch in batches])

    for method in ("er", "er_mir"):
        theirs = partial(peer, "avalanche_replay.py", method, slots)
        us, them = medians({"ours": partial(ours, method), "theirs": theirs}).values()
        figure = f"{us:.2f} s against {them:.2f} s, {them / us:.2f}×"
        show(f"{method} on {len(y):,} of {benchmark.dataset}, against Avalanche", figure, target)


def split_mnist() -> None:
    against_avalanche(Benchmark(), 1010, 500, "3×")


def split_cifar10() -> None:
    against_avalanche(Benchmark(dataset="cifar10", network="resnet", width=20), 100, 1000, "1.2×")


def start_up() -> None:
    tiny = "train", "learner=er_mir", "examples_per_task=10", "evaluation.examples=1"
    command(*tiny)
    show(
        "a whole run of 5 updates, warm",
        f"{medians({'': partial(command, *tiny)})['']:.1f} s",
        "5 s",
    )


def peak_memory() -> None:
    for settings, target in (
        ("benchmark=mnist_many_permutations learner=er evaluation.examples=50", "1,200 MB"),
        ("benchmark=permuted_mnist learner=er_mir", "1,200 MB"),
        ("benchmark=split_cifar10 examples_per_task=60 evaluation.examples=250", "2,000 MB"),
    ):
        megabytes = peak_megabytes("train", *settings.split())
        show(f"peak memory, {settings.split()[0]}", f"{megabytes:.0f} MB", target)


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(__doc__, mer, split_mnist, split_cifar10, start_up, peak_memory)

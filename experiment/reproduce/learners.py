"""Past the papers: er_plus, what each of its parts adds, and all learners side by side."""

from everplay.experiment.composition import choices
from everplay.experiment.reproduce.study import Cell, Layout, Study, Sweep

_PLUS = "learner=er_plus benchmark="
_ROTATIONS = "mnist_rotations evaluation.other_examples=500"
_BENCHMARKS = [
    Sweep("split_mnist", f"{_PLUS}split_mnist", 15, 10),
    Sweep("permuted_mnist", f"{_PLUS}permuted_mnist", 15, 10),
    *(
        Sweep(f"rotations_{slots}", f"{_PLUS}{_ROTATIONS} memory_slots={slots}", 30, 3)
        for slots in (5120, 500, 200)
    ),
    Sweep("cifar10_1000", f"{_PLUS}split_cifar10", 1900, 3),
    Sweep("cifar10_200", f"{_PLUS}split_cifar10 memory_slots=200", 1900, 1),
]
_WITHOUT = {
    "augmentation": "learner.augment=none learner.mixup=0",
    "averaging": "learner.averaging=0",
    "more_replay": "learner.replayed=10 learner.iterations=1",
    "weight_decay": "learner.weight_decay=0",
    "balance": "learner.balanced=false",
    "mask": "learner.masked=false",
}
_ABLATED = {"split_mnist": ("split_mnist", 15, 5), "cifar10_1000": ("split_cifar10", 1900, 1)}


def _has(ablated: str, part: str) -> bool:
    return (ablated, part) != ("split_mnist", "weight_decay")  # the MLP has no BatchNorm


_ER_PLUS = Study(
    "er_plus on four benchmarks, and without each of its parts",
    [
        *_BENCHMARKS,
        *(
            Sweep(f"{name}_no_{part}", f"{_PLUS}{benchmark} {settings}", seconds, seeds, seeds == 1)
            for name, (benchmark, seconds, seeds) in _ABLATED.items()
            for part, settings in _WITHOUT.items()
            if _has(name, part)
        ),
    ],
    [
        Layout(
            "er_plus",
            ["Benchmark", "Accuracy", "Forgetting"],
            {s.name: [Cell(s.name, {}), Cell(s.name, {}, "forgetting")] for s in _BENCHMARKS},
        ),
        Layout(
            "er_plus without each part",
            ["Without", *_ABLATED],
            {
                part: [Cell(f"{n}_no_{part}", {}) if _has(n, part) else None for n in _ABLATED]
                for part in _WITHOUT
            },
        ),
    ],
)

_ON_ONE_NETWORK = "benchmark=split_mnist benchmark.network=mlp learner="
_SLOW = [name for name in choices("learner") if name.startswith(("gen", "ae_"))]
_QUICK = [name for name in choices("learner") if name not in _SLOW]
_ALL_LEARNERS = Study(
    "every learner on Split MNIST; a report on its folder plots accuracy against time",
    [
        Sweep("quick", _ON_ONE_NETWORK + ",".join(_QUICK), 6, 3),
        Sweep("slow", _ON_ONE_NETWORK + ",".join(_SLOW), 50, 1),
    ],
    [
        Layout(
            "split_mnist, all learners",
            ["Learner", "Accuracy", "Forgetting"],
            {
                name: [Cell(sweep, {"learner.name": name}, m) for m in ("retained", "forgetting")]
                for sweep, names in (("quick", _QUICK), ("slow", _SLOW))
                for name in names
            },
        )
    ],
)

STUDIES = {"er_plus": _ER_PLUS, "all_learners": _ALL_LEARNERS}

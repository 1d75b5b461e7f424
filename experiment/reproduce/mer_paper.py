"""The experiments of Riemer et al. 2019. We could not check its figures, so none is shown."""

from everplay.experiment.reproduce.study import Cell, Layout, Study, Sweep

_SIZES = {
    "rotations": (5120, 500, 200),
    "permutations": (5120, 500, 200),
    "many_permutations": (5120, 500),
}
_WITHOUT_MEMORY = ("online", "reptile", "independent", "task_input", "ewc")
_WITH_MEMORY = ("er", "er_tasks", "mer", "mer_one_batch", "mer_boosted")
_METRICS = {"retained": "RA", "learned": "LA", "backward_transfer": "BTI"}
_HEADER = ["Learner", *_METRICS.values()]
_ON_OMNIGLOT = {"online": 130, "er": 420, "mer": 700}  # with the seconds of one run


def _sweeps(name: str) -> list[Sweep]:
    benchmark, sizes = f"benchmark=mnist_{name}", ",".join(map(str, _SIZES[name]))
    many = name == "many_permutations"
    benchmark += f" evaluation.other_examples={100 if many else 500}"
    with_memory = f"{benchmark} memory_slots={sizes} learner="
    return [
        Sweep(f"{name}_baselines", f"{benchmark} learner={','.join(_WITHOUT_MEMORY)}", 20, 3),
        Sweep(f"{name}_replay", with_memory + ",".join(_WITH_MEMORY), 35, 3),
        Sweep(f"{name}_gem", with_memory + "gem", 550 if many else 190, 1),
    ]


def _cells(sweep: str, where: dict[str, object]) -> list[Cell]:
    return [Cell(sweep, where, metric) for metric in _METRICS]


def _layout(name: str) -> Layout:
    rows = {each: _cells(f"{name}_baselines", {"learner.name": each}) for each in _WITHOUT_MEMORY}
    for slots in _SIZES[name]:
        for each in ("gem", *_WITH_MEMORY):
            sweep = f"{name}_{'gem' if each == 'gem' else 'replay'}"
            rows[f"{each}, {slots} slots"] = _cells(
                sweep, {"learner.name": each, "memory_slots": slots}
            )
    return Layout(f"mnist_{name}", _HEADER, rows)


_ALIGNED = (
    "benchmark=mnist_rotations memory_slots=200 learner=er,mer "
    "evaluation.alignment=true evaluation.other_examples=500"
)

STUDIES = {
    "mer_mnist": Study(
        "the MER paper's three MNIST benchmarks, with all its baselines and variants",
        [sweep for name in _SIZES for sweep in _sweeps(name)],
        [_layout(name) for name in _SIZES],
    ),
    "mer_alignment": Study(
        "gradient alignment on MNIST Rotations",
        [Sweep("rotations", _ALIGNED, 35, 3)],
        [
            Layout(
                "mnist_rotations, 200 slots",
                ["Learner", "Gradient alignment"],
                {n: [Cell("rotations", {"learner.name": n}, "alignment")] for n in ("er", "mer")},
                decimals=3,
            )
        ],
    ),
    "mer_omniglot": Study(
        "the MER paper's Omniglot benchmark",
        [Sweep(n, f"benchmark=omniglot learner={n}", s, 1) for n, s in _ON_OMNIGLOT.items()],
        [Layout("omniglot, 5120 slots", _HEADER, {n: _cells(n, {}) for n in _ON_OMNIGLOT})],
    ),
}

"""Tables 1 to 4 of Aljundi et al. 2019. Its memory sizes are per class, and ours in all."""

from everplay.experiment.reproduce.study import Cell, Layout, Study, Sweep

Figure = tuple[float, float] | None  # with its ±
_METRICS = ("retained", "forgetting")
_HEADER = ["Learner", "Accuracy", "Forgetting"]

_TABLE_1: dict[str, dict[str, tuple[Figure, Figure]]] = {
    "split_mnist": {
        "iid_online": ((86.8, 1.1), None),
        "iid_offline": ((92.3, 0.5), None),
        "online": ((19.0, 0.2), (97.8, 0.2)),
        "gem": ((86.3, 1.4), (11.2, 1.2)),
        "er": ((82.1, 1.5), (15.0, 2.1)),
        "er_mir": ((87.6, 0.7), (7.0, 0.9)),
    },
    "permuted_mnist": {
        "iid_online": ((73.8, 1.2), None),
        "iid_offline": ((86.6, 0.5), None),
        "online": ((64.6, 1.7), (15.2, 1.9)),
        "gem": ((78.8, 0.4), (3.1, 0.5)),
        "er": ((78.9, 0.6), (3.8, 0.6)),
        "er_mir": ((80.1, 0.4), (3.9, 0.3)),
    },
}
_TABLE_2: dict[int, dict[str, tuple[Figure, Figure]]] = {
    1000: {
        "iid_online": ((60.8, 1.0), None),
        "iid_offline": ((79.2, 0.4), None),
        "online": ((18.4, 0.3), (85.4, 0.7)),
        "gem": ((17.5, 1.6), (71.7, 1.3)),
        "icarl": ((32.4, 2.1), (40, 1.8)),
        "er": ((41.3, 1.9), (23.3, 2.9)),
        "er_mir": ((47.6, 1.1), (17.4, 2.1)),
    },
    500: {
        "gem": ((17.1, 1.0), (70.7, 4.5)),
        "icarl": ((33.7, 1.6), (40.6, 1.1)),
        "er": ((33.1, 1.7), (35.4, 2.0)),
        "er_mir": ((40.0, 1.1), (30.2, 2.3)),
    },
    200: {
        "gem": ((16.8, 1.1), (73.5, 1.7)),
        "icarl": ((28.6, 1.2), (49, 2.4)),
        "er": ((27.5, 1.2), (50.5, 2.4)),
        "er_mir": ((29.8, 1.1), (50.2, 2.0)),
    },
}
_TABLE_3: dict[str, tuple[Figure, Figure]] = {
    "iid_online": ((62.0, 0.9), None),
    "er": ((42.4, 1.1), None),
    "er_mir": ((49.3, 0.1), None),
}
_TABLE_4: dict[str, tuple[Figure, Figure]] = {
    "er": ((24.7, 0.7), (23.5, 1.0)),
    "er_mir": ((25.2, 0.6), (18.0, 0.8)),
}


def paper_layout(
    title: str, published: dict[str, tuple[Figure, Figure]], sweep: str, where: dict[str, object]
) -> Layout:
    """Each learner has a sweep of its own, named `sweep` with the learner filled in."""
    rows = {
        learner: [
            Cell(sweep.format(learner), where, metric, figure) if figure else None
            for metric, figure in zip(_METRICS, figures, strict=True)
        ]
        for learner, figures in published.items()
    }
    return Layout(title, _HEADER, rows)


# Each learner's seconds for one run on one core. The optional ones are estimates.
_MNIST = {"iid_online": 7, "iid_offline": 9, "online": 7, "gem": 14, "er": 8, "er_mir": 9}
_CIFAR = {"er": 620, "er_mir": 1250, "online": 430, "iid_online": 430, "icarl": 3500}
_CIFAR_OPTIONAL = {"iid_offline": 1700, "gem": 12_000}
_ON_CIFAR = "benchmark=split_cifar10 learner={}"

STUDIES = {
    "mir_table1": Study(
        "the MIR paper's Table 1: Split and Permuted MNIST",
        [
            Sweep(name, f"benchmark={','.join(_TABLE_1)} learner={name}", seconds, seeds)
            for name, seconds in _MNIST.items()
            for seeds in [3 if name == "gem" else 20]
        ],
        [
            paper_layout(f"{benchmark}, 500 slots", rows, "{}", {"benchmark.name": benchmark})
            for benchmark, rows in _TABLE_1.items()
        ],
    ),
    "mir_table2": Study(
        "the MIR paper's Table 2: Split CIFAR-10",
        [
            Sweep(
                f"{name}_{slots}",
                f"{_ON_CIFAR.format(name)} memory_slots={slots}",
                (_CIFAR | _CIFAR_OPTIONAL)[name],
                seeds=3 if name.startswith("er") else 1,
                optional=slots != 1000 or name in _CIFAR_OPTIONAL,
            )
            for slots, rows in _TABLE_2.items()
            for name in rows
        ],
        [
            paper_layout(f"split_cifar10, {slots:,} slots", rows, f"{{}}_{slots}", {})
            for slots, rows in _TABLE_2.items()
        ],
    ),
    "mir_table3": Study(
        "the MIR paper's Table 3: Split CIFAR-10 with 5 iterations",
        [
            Sweep(name, f"{_ON_CIFAR.format(name)} learner.iterations=5", 5 * _CIFAR[name], 3)
            for name in _TABLE_3
        ],
        [paper_layout("split_cifar10, 1,000 slots, 5 iterations", _TABLE_3, "{}", {})],
    ),
    "mir_table4": Study(
        "the MIR paper's Table 4: Split MiniImageNet",
        [
            Sweep(name, f"benchmark=split_mini_imagenet learner={name}", 18 * _CIFAR[name], 3)
            for name in _TABLE_4
        ],
        [paper_layout("split_mini_imagenet, 10,000 slots, 3 iterations", _TABLE_4, "{}", {})],
    ),
}

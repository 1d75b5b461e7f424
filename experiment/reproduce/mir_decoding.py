"""The generative and compressed replay of Aljundi et al. 2019."""

from everplay.experiment.reproduce.mir_paper import Figure, paper_layout
from everplay.experiment.reproduce.study import Cell, Layout, Study, Sweep

_SPLIT, _PERMUTED = _BENCHMARKS = "split_mnist", "permuted_mnist"
_TABLE_1: dict[str, dict[str, tuple[Figure, Figure]]] = {
    _SPLIT: {"gen": ((79.3, 0.6), (19.5, 0.8))}
    | dict.fromkeys(("gen_mir", "gen_mir_code"), ((82.1, 0.3), (17.0, 0.4))),
    _PERMUTED: {"gen": ((79.7, 0.1), (5.8, 0.2)), "gen_mir": ((80.4, 0.2), (4.8, 0.2))},
}
# At β = 0.2. The paper's figure for GEN on Permuted MNIST is at 0.5, so it does not compare.
_TABLE_5: dict[str, tuple[tuple[str, Figure], ...]] = {
    "no search": (("no_search", (107.2, 0.2)), ("no_search", None)),
    "both searches": (("gen_mir", (102.5, 0.2)), ("both_searches", (193.7, 1.0))),
}
_TABLE_6 = {
    "no_generator_search": ("learner.search_generator=false", 82.7),
    "no_classifier_search": ("learner.search_classifier=false", 81.7),
    "no_kl": ("learner.kl_weight=0", 80.7),
    "no_entropy": ("learner.entropy_weight=0", 78.3),
    "no_diversity": ("learner.diversity_weight=0", 80.7),
}
_ON_BOTH = f"benchmark={','.join(_BENCHMARKS)} learner="
_BOTH_SEARCHES = "learner.search_generator=true"
_NO_SEARCH = "gen_mir learner.search_generator=false learner.search_classifier=false"


def _on(benchmark: str) -> dict[str, object]:
    return {"benchmark.name": benchmark}


def _generator_losses(sweeps: tuple[tuple[str, Figure], ...]) -> list[Cell]:
    return [
        Cell(sweep, _on(benchmark), metric, published)
        for benchmark, (sweep, figure) in zip(_BENCHMARKS, sweeps, strict=True)
        for metric, published in (("generator_loss", figure), ("negative_elbo", None))
    ]


_GENERATIVE = Study(
    "the MIR paper's generative replay: its rows of Table 1, and Tables 5 and 6",
    [
        Sweep("gen", f"{_ON_BOTH}gen", 70),
        Sweep("gen_mir", f"{_ON_BOTH}gen_mir", 90),
        Sweep("gen_mir_code", f"benchmark={_SPLIT} learner=gen_mir learner.variant=code", 45),
        Sweep("both_searches", f"benchmark={_PERMUTED} learner=gen_mir {_BOTH_SEARCHES}", 150, 3),
        Sweep("no_search", _ON_BOTH + _NO_SEARCH, 60, 3),
        *(
            Sweep(name, f"benchmark={_SPLIT} learner=gen_mir {setting}", 50, 3)
            for name, (setting, _) in _TABLE_6.items()
        ),
    ],
    [
        *(
            paper_layout(f"{name}, generated", rows, "{}", _on(name))
            for name, rows in _TABLE_1.items()
        ),
        Layout(
            "The generator's loss",
            [
                "gen_mir with",
                "Split, β = 0.2",
                "Split, −ELBO",
                "Permuted, β = 0.2",
                "Permuted, −ELBO",
            ],
            {name: _generator_losses(sweeps) for name, sweeps in _TABLE_5.items()},
        ),
        Layout(
            "gen_mir's terms on split_mnist",
            ["Learner", "Accuracy"],
            {
                sweep: [Cell(sweep, _on(_SPLIT), published=(figure, 0))]
                for sweep, figure in (
                    ("gen_mir", 83.0),
                    *((name, figure) for name, (_, figure) in _TABLE_6.items()),
                    ("no_search", 80.0),
                )
            },
        ),
    ],
)

_LATENTS = {
    f"{name}_{slots}": f"learner={name} memory_slots={slots}"
    for slots in (1000, 5000, 10_000)
    for name in ("ae_random", "ae_mir")
} | {"ae_mir_5000_sharp": "learner=ae_mir memory_slots=5000 learner.autoencode_incoming=false"}
_METRICS = {"retained": "Accuracy", "forgetting": "Forgetting", "stored_bytes": "Bytes stored"}
_SHORT = "online", "ae_random", "ae_mir"
_ON_CIFAR = "benchmark=split_cifar10 "
_SHORTENED = f"{_ON_CIFAR}examples_per_task=2000 memory_slots=5000 learner={','.join(_SHORT)}"
_COMPRESSED = Study(
    "the MIR paper's compressed replay on Split CIFAR-10",
    [
        Sweep("shortened", _SHORTENED, 600, 1),
        *(Sweep(name, _ON_CIFAR + settings, 4000, 1, True) for name, settings in _LATENTS.items()),
    ],
    [
        Layout(
            "split_cifar10 shortened, 5000 latents",
            ["Learner", *_METRICS.values()],
            {
                name: [Cell("shortened", {"learner.name": name}, metric) for metric in _METRICS]
                for name in _SHORT
            },
        ),
        Layout(
            "split_cifar10, by the number of latents",
            ["Learner", *_METRICS.values()],
            {name: [Cell(name, {}, metric) for metric in _METRICS] for name in _LATENTS},
        ),
    ],
)

STUDIES = {"mir_generative": _GENERATIVE, "mir_compressed": _COMPRESSED}

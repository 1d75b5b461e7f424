"""Finds runs, and sorts them into groups that differ only by seed."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from everplay.experiment.config import Config, defining, digest, flatten, kind_of, method_of
from everplay.experiment.errors import UserError
from everplay.experiment.folder import CONFIG, RUN_FILES
from everplay.experiment.results import RESULTS, Results, read_results

_ALWAYS_NAMED = ("env.name", "tasks.name", "benchmark.name")


@dataclass
class Method:
    """The runs of one agent's or learner's settings, in the order of their seeds."""

    label: str
    runs: list[Results]

    @property
    def name(self) -> str:
        return str(method_of(self.runs[0]["config"])["name"])

    @cached_property
    def curves(self) -> np.ndarray:
        """Seeds × points × tasks."""
        return np.array([run["curves"]["scores"] for run in self.runs], float)

    @property
    def seeds(self) -> list[int]:
        return [run["config"]["seed"] for run in self.runs]

    def metric(self, name: str) -> np.ndarray:
        return np.array([run["metrics"][name] for run in self.runs])


@dataclass
class Experiment:
    """Methods that met the same tasks under the same conditions, so that they compare."""

    label: str
    methods: list[Method]

    @property
    def sample(self) -> Results:
        return self.methods[0].runs[0]


@dataclass
class Collection:
    experiments: list[Experiment] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def collect(roots: Sequence[Path]) -> Collection:
    notes: list[str] = []
    groups: dict[str, dict[str, dict[int, tuple[Path, Results]]]] = defaultdict(dict)
    for folder in run_folders(roots):
        if not (folder / RESULTS).exists():
            notes.append(f"Unfinished: {folder}")
            continue
        try:
            run = read_results(folder)
        except UserError as error:
            notes.append(f"Left out: {error}")
            continue
        config = run["config"]
        seeds = groups[digest(_conditions(config))].setdefault(digest(method_of(config)), {})
        if config["seed"] in seeds:
            notes.append(f"Left out: {folder} repeats the seed of {seeds[config['seed']][0]}.")
        elif seeds and _layout(run) != _layout(next(iter(seeds.values()))[1]):
            notes.append(f"Left out: {folder} was scored at other points than its fellow seeds.")
        else:
            seeds[config["seed"]] = folder, run
    experiments = [
        _experiment([[seeds[seed][1] for seed in sorted(seeds)] for seeds in methods.values()])
        for methods in groups.values()
    ]
    conditions = [flatten(_conditions(experiment.sample["config"])) for experiment in experiments]
    for experiment, label in zip(experiments, _labels(conditions, _ALWAYS_NAMED), strict=True):
        experiment.label = label
        notes += _mixed_code(experiment)
    return Collection(sorted(experiments, key=lambda experiment: experiment.label), notes)


def run_folders(roots: Iterable[Path]) -> list[Path]:
    found, seen = [], set()
    for root in roots:
        if not root.is_dir():
            raise UserError(f"{root} is not a folder.")
        for folder, inside, files in os.walk(root, followlinks=True):
            inside.sort()
            if (real := Path(folder).resolve()) in seen:
                inside.clear()
                continue
            seen.add(real)
            # A config.yaml alone may be anybody's; a run leaves its lock file beside it.
            if set(files) & (set(RUN_FILES) - {CONFIG}) or {CONFIG, ".lock"} <= set(files):
                found.append(Path(folder))
    return sorted(found)


def _conditions(config: Config) -> Config:
    varied = kind_of(config).groups[0], "seed"
    return {name: value for name, value in defining(config).items() if name not in varied}


def _layout(run: Results) -> tuple[Any, Any]:
    return run["tasks"], run["curves"]["steps"]


def _experiment(groups: list[list[Results]]) -> Experiment:
    settings = [flatten(method_of(runs[0]["config"])) for runs in groups]
    labels = _labels(settings, ("name",))
    methods = [Method(label, runs) for label, runs in zip(labels, groups, strict=True)]
    return Experiment("", sorted(methods, key=lambda method: method.label))


def _labels(settings: list[dict[str, Any]], names: Sequence[str]) -> list[str]:
    """The values of `names`, then whatever else tells apart those that share them.

    A value that most of them have goes without saying.
    """
    heads = [" ".join(str(one[name]) for name in names if name in one) for one in settings]
    texts = [{key: _text(value) for key, value in one.items()} for one in settings]
    counts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for head, one in zip(heads, texts, strict=True):
        counts[head].update(one.items())
    labels = []
    for head, one in zip(heads, texts, strict=True):
        rare = [f"{k}={v}" for k, v in one.items() if 2 * counts[head][k, v] <= heads.count(head)]
        labels.append(f"{head} ({', '.join(rare)})" if rare else head)
    repeated = {label for label, count in Counter(labels).items() if count > 1}
    return [f"{label} #{n}" if label in repeated else label for n, label in enumerate(labels, 1)]


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _mixed_code(experiment: Experiment) -> list[str]:
    def codes(method: Method) -> set[str]:
        return {code for run in method.runs for code in run["versions"]["code"]}

    notes = [
        f"Different code: {method.label} on {experiment.label} pools runs made by "
        f"{', '.join(sorted(codes(method)))}."
        for method in experiment.methods
        if len(codes(method)) > 1
    ]
    ours = {code.partition("+")[0] for method in experiment.methods for code in codes(method)}
    if not notes and len(ours) > 1:
        notes.append(f"Different code: the methods on {experiment.label} do not share a version.")
    return notes

"""A study is some sweeps, each with a folder of its own, and the tables that are read from them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from everplay.experiment.config import flatten
from everplay.experiment.errors import UserError
from everplay.experiment.report import statistics
from everplay.experiment.report.collect import Method, collect
from everplay.experiment.report.tables import Table, cell


@dataclass(frozen=True)
class Sweep:
    """`seconds` is a typical run's time on one core. An `optional` sweep runs only if named."""

    name: str
    settings: str
    seconds: float
    seeds: int = 5
    optional: bool = False

    def runs(self, seeds: int | None) -> int:
        grid = math.prod(setting.count(",") + 1 for setting in self.settings.split())
        return grid * (seeds or self.seeds)


@dataclass(frozen=True)
class Cell:
    """The runs of one sweep that have these values of their dotted settings."""

    sweep: str
    where: Mapping[str, object]
    metric: str = "retained"


@dataclass(frozen=True)
class Layout:
    title: str
    header: list[str]
    rows: dict[str, list[Cell]]


@dataclass(frozen=True)
class Study:
    description: str
    sweeps: Sequence[Sweep]
    layouts: Sequence[Layout]

    def tables(self, folder: Path) -> Iterator[Table]:
        @cache
        def methods(sweep: str) -> list[Method]:
            found = collect([folder / sweep]).experiments if (folder / sweep).is_dir() else []
            return [method for experiment in found for method in experiment.methods]

        def figure(wanted: Cell) -> str:
            matches = [
                method
                for method in methods(wanted.sweep)
                if wanted.where.items() <= flatten(method.runs[0]["config"]).items()
            ]
            if len(matches) > 1:
                raise UserError(
                    f"{folder / wanted.sweep} holds runs with other settings than these. "
                    "Choose a fresh --out."
                )
            return (
                cell(statistics.mean(matches[0].metric(wanted.metric))) if matches else "unmeasured"
            )

        for layout in self.layouts:
            rows = [[name, *map(figure, cells)] for name, cells in layout.rows.items()]
            yield Table(layout.title, layout.header, rows)

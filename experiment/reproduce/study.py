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
from everplay.experiment.report.statistics import Estimate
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
    """The runs of one sweep that have these values of their dotted settings.

    `published` is a paper's figure and its ±, which is 0 if it gives none.
    """

    sweep: str
    where: Mapping[str, object]
    metric: str = "retained"
    published: tuple[float, float] | None = None


@dataclass(frozen=True)
class Layout:
    title: str
    header: list[str]
    rows: Mapping[str, Sequence[Cell | None]]
    decimals: int = 1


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

        def measured(wanted: Cell) -> Estimate | None:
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
            return statistics.mean(matches[0].metric(wanted.metric)) if matches else None

        def figure(wanted: Cell | None, decimals: int) -> str:
            if wanted is None:
                return ""
            ours = measured(wanted)
            decimals = 0 if wanted.metric == "stored_bytes" else decimals
            text = "unmeasured" if ours is None else cell(ours, decimals)
            if wanted.published is None:
                return text
            published, margin = wanted.published
            text += f" · paper {published:.1f}" + f" ± {margin:.1f}" * bool(margin)
            return text if ours is None else f"{text}, {verdict(ours, published, margin)}"

        for layout in self.layouts:
            rows = [
                [name, *(figure(wanted, layout.decimals) for wanted in cells)]
                for name, cells in layout.rows.items()
            ]
            yield Table(layout.title, layout.header, rows)


def verdict(ours: Estimate, published: float, margin: float) -> str:
    """They agree if the intervals overlap. A single run is an interval of no width."""
    low, high = (ours.value if end is None else end for end in (ours.low, ours.high))
    if low > published + margin:
        return "above"
    return "below" if high < published - margin else "agrees"

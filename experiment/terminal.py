"""What a run shows in the terminal. Names and paths are printed as they are, never as markup."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Table
from rich.text import Text

from everplay.experiment.config import kind_of
from everplay.experiment.metrics import LABELS
from everplay.experiment.results import Results

_WIDEST, _MOST_COLUMNS = 10_000, 10
_OTHER_METRICS = {
    "alignment": ("Gradient alignment", ".3g"),
    "negative_elbo": ("Negative ELBO", ".1f"),
    "stored_bytes": ("Bytes stored", ","),
}


def notify(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(total: int, done: int, quiet: bool) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that takes the steps done and the task's name, and redraws the bar."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, auto_refresh=False, disable=quiet) as progress:
        bar = progress.add_task("starting", total=total, completed=done)
        yield lambda steps, name: progress.update(
            bar, completed=steps, description=name, refresh=True
        )
        progress.update(bar, completed=total, description="done")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Never cuts a number short: a table that is too wide runs past the terminal's edge."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    console = Console(width=_WIDEST)
    console.print(Text(title, style="bold"))
    console.print(table)


def _print_matrix(results: Results) -> None:
    numbers = [str(number) for number in range(1, len(results["tasks"]) + 1)]
    rows: list[list[str | Text]] = [["untrained", *map(_score, results["curves"]["scores"][0])]]
    for task, (name, scores) in enumerate(zip(results["tasks"], results["matrix"], strict=True)):
        cells = [Text(_score(s), style="bold" if j == task else "") for j, s in enumerate(scores)]
        rows.append([f"{task + 1} {name}", *cells])
    print_table(f"Score on each task ({results['unit']})", ["After training on", *numbers], rows)


def _print_each_task(results: Results) -> None:
    matrix = results["matrix"]
    rows = (
        [f"{task + 1} {name}", _score(matrix[task][task]), _score(matrix[-1][task])]
        for task, name in enumerate(results["tasks"])
    )
    print_table(f"Score on each task ({results['unit']})", ["Task", "At its end", "Finally"], rows)


def print_results(results: Results, folder: Path) -> None:
    print()
    (_print_matrix if len(results["tasks"]) <= _MOST_COLUMNS else _print_each_task)(results)
    for name, label in LABELS.items():
        print(f"{label:<18}{_score(results['metrics'][name]):>9}")
    for name, (label, form) in _OTHER_METRICS.items():
        if value := results["metrics"].get(name):
            print(f"{label:<18}{value:>9{form}}")
    steps = kind_of(results["config"]).steps
    print(
        f"\n{results['steps']:,} {steps} in {results['train_seconds']:.1f} s, "
        f"plus {results['eval_seconds']:.1f} s of evaluation.\nResults: {folder}"
    )


def _score(value: float) -> str:
    return f"{value:.1f}" if abs(value) >= 1 or not value else f"{value:.2g}"

"""A report's figures. Layout is by fixed sizes, since matplotlib's own costs most of the time."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox

from everplay.experiment.config import kind_of
from everplay.experiment.files import writing
from everplay.experiment.report.collect import Method
from everplay.experiment.report.statistics import band
from everplay.experiment.report.summary import Summary

_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a $ in a name is a $
    "pdf.fonttype": 42,  # journals refuse Type 3
    "savefig.dpi": 130,
}
_COLUMNS, _METHODS_PER_FIGURE = 3, 12
_MOST_LABELLED_TASKS = 10


def save_plots(summary: Summary, stem: Path, extension: str) -> None:
    methods = summary.experiment.methods
    with mpl.rc_context(_STYLE):
        figures = {"methods": methods_figure(summary)}
        if len(methods) > 1:
            figures["time"] = time_figure(summary)
        for page, first in enumerate(range(0, len(methods), _METHODS_PER_FIGURE), 1):
            some, suffix = methods[first : first + _METHODS_PER_FIGURE], f"-{page}" * (page > 1)
            figures[f"curves{suffix}"] = curves_figure(summary, some)
            figures[f"matrices{suffix}"] = matrices_figure(summary, some)
        for name, figure in figures.items():
            with writing(path := stem.with_name(f"{stem.name}-{name}.{extension}")):
                figure.savefig(path)


def curves_figure(summary: Summary, methods: Sequence[Method]) -> Figure:
    """Each task's score throughout training, as in the MER paper."""
    sample = summary.experiment.sample
    names, across = sample["tasks"], kind_of(sample["config"]).steps
    colours = mpl.colormaps["turbo"](np.linspace(0.08, 0.92, len(names)))
    low, high = _score_range(summary)
    pad = 0.04 * (high - low)
    figure, panels = _grid(summary, methods, (3.3, 2.1), right=1.7)
    # Panels share one axis, yet a method with several epochs takes more steps than the rest.
    uneven = len({method.runs[0]["task_ends"][-1] for method in methods}) > 1
    across = "% of training" if uneven else across
    for axes, method, left, bottom in panels:
        run = method.runs[0]
        scale = 100 / run["task_ends"][-1] if uneven else 1
        steps, ends = scale * np.array(run["curves"]["steps"]), scale * np.array(run["task_ends"])
        means, lows, highs = (values.T for values in band(method.curves))
        around = np.r_[steps, steps[::-1]]
        bands = [np.c_[around, np.r_[a, b[::-1]]] for a, b in zip(lows, highs, strict=True)]
        edges = [[(end, low - pad), (end, high + pad)] for end in ends[:-1]]
        for collection in (
            LineCollection(edges, colors="0.75", linewidths=0.6, linestyles="dashed"),
            PolyCollection(bands, facecolors=colours, alpha=0.15, linewidths=0),
            LineCollection([np.c_[steps, mean] for mean in means], colors=colours, linewidths=1.3),
        ):
            axes.add_collection(collection, autolim=False)
        axes.set(xlim=(0, steps[-1]), ylim=(low - pad, high + pad))
        axes.xaxis.set(major_locator=MaxNLocator(3), major_formatter=EngFormatter(sep=""))
        axes.yaxis.set_major_locator(MaxNLocator(5))
        _label(axes, across * bottom, sample["unit"] * left)
    shown = np.unique(np.linspace(0, len(names) - 1, _MOST_LABELLED_TASKS).round().astype(int))
    handles = [Line2D([], [], color=colours[task]) for task in shown]
    labels = [textwrap.fill(f"{task + 1}: {names[task]}", 22) for task in shown]
    figure.legend(handles, labels, loc="center right", frameon=False, handlelength=1.2)
    return figure


def matrices_figure(summary: Summary, methods: Sequence[Method]) -> Figure:
    sample, (low, high) = summary.experiment.sample, _score_range(summary)
    count = len(sample["tasks"])
    figure, panels = _grid(summary, methods, (2.1, 2.1), right=1.0)
    for axes, method, left, bottom in panels:
        matrix = np.mean([run["matrix"] for run in method.runs], axis=0)
        edges = np.arange(count + 1) + 0.5
        cells = axes.pcolormesh(edges, edges, matrix, vmin=low, vmax=high, cmap="viridis")
        axes.set(xlim=(0.5, count + 0.5), ylim=(count + 0.5, 0.5))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        _label(axes, "task scored" * bottom, "after training on task" * left)
        for (i, j), score in np.ndenumerate(matrix) if count <= 8 else ():
            colour = "black" if score - low > 0.6 * (high - low) else "white"
            words = f"{score:.0f}" if high - low > 10 else f"{score:.2g}"
            axes.text(j + 1, i + 1, words, color=colour, size=8, ha="center", va="center")
    bar = figure.add_axes(
        (1 - 0.8 / figure.get_figwidth(), 0.25, 0.12 / figure.get_figwidth(), 0.5)
    )
    figure.colorbar(cells, bar, label=sample["unit"])
    return figure


def methods_figure(summary: Summary) -> Figure:
    """Each seed as a dot, with the mean and its interval."""
    rows, metrics = summary.rows, ("retained", "learned", "forgetting")
    labels = [textwrap.fill(row.method.label, 36) for row in rows]
    pitch = 0.16 + 0.14 * max(label.count("\n") + 1 for label in labels)
    left = 0.4 + 0.068 * max(len(line) for label in labels for line in label.splitlines())
    width, height = left + 7, 1.2 + pitch * len(rows)
    figure = _figure(summary, width, height)
    box = {"left": left / width, "right": 0.98, "bottom": 0.5 / height, "top": 1 - 0.6 / height}
    for axes, metric in zip(figure.subplots(1, 3, gridspec_kw=box), metrics, strict=True):
        seeds = [(v, y) for y, row in enumerate(rows) for v in row.method.metric(metric)]
        estimates = [row.mean[metric] for row in rows]
        spans: Any = [
            [(e.low, y), (e.high, y)] for y, e in enumerate(estimates) if e.low is not None
        ]
        axes.plot(*zip(*seeds, strict=True), ".", color="0.7")
        axes.add_collection(LineCollection(spans, colors="C0", linewidths=2, zorder=3))
        axes.plot([e.value for e in estimates], range(len(rows)), "o", color="C0")
        axes.set(
            xlabel=f"{metric} ({summary.experiment.sample['unit']})", ylim=(len(rows) - 0.5, -0.5)
        )
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.set_yticks(*((range(len(rows)), labels) if metric == metrics[0] else ([],)))
    return figure


def time_figure(summary: Summary) -> Figure:
    """What each method's score costs."""
    rows = sorted(summary.rows, key=lambda row: -row.mean["retained"].value)
    times = [max(np.median([r["train_seconds"] for r in row.method.runs]), 1e-3) for row in rows]
    figure = _figure(summary, 8, height := min(3.2 + 0.12 * len(rows), 7))
    axes = figure.add_axes((0.09, 0.5 / height, 0.73, 1 - 1 / height))
    for row, seconds in zip(rows, times, strict=True):
        score = row.mean["retained"]
        axes.plot(seconds, score.value, "o", color="C0", markersize=4)
        if score.low is not None and score.high is not None:
            axes.vlines(seconds, score.low, score.high, "C0", alpha=0.4)
    unit = summary.experiment.sample["unit"]
    axes.set(xscale="log", xlabel="training time (seconds)", ylabel=f"retained ({unit})")
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.autoscale_view()
    taken: list[Bbox] = []
    for row, seconds in zip(rows, times, strict=True):
        label = textwrap.shorten(row.method.label, 40)
        _annotate(axes, label, (float(seconds), row.mean["retained"].value), taken)
    return figure


def _annotate(axes: Axes, label: str, point: tuple[float, float], taken: list[Bbox]) -> None:
    """To the right of `point`, and as far down as it takes to clear the labels in `taken`."""
    x, y = axes.transData.transform(point) * 72 / axes.figure.dpi
    drop = 0
    while (box := Bbox.from_bounds(x + 6, y - drop, 4.6 * len(label), 9)).count_overlaps(taken):
        drop += 2
    taken.append(box)
    line = {"arrowstyle": "-", "color": "0.7", "relpos": (0, 0.5), "shrinkA": 0} if drop else None
    axes.annotate(
        label, point, (6, -drop), textcoords="offset points", arrowprops=line, va="center", size=8
    )


def _score_range(summary: Summary) -> tuple[float, float]:
    scores = np.concatenate([method.curves.ravel() for method in summary.experiment.methods])
    return float(scores.min()), float(max(scores.max(), scores.min() + 1e-6))


def _figure(summary: Summary, width: float, height: float) -> Figure:
    figure = Figure((width, height))
    title = textwrap.fill(summary.experiment.label, int(13 * width), max_lines=2)
    figure.text(0.5, 1 - 0.08 / height, title, ha="center", va="top", weight="bold")
    return figure


def _grid(
    summary: Summary, methods: Sequence[Method], panel: tuple[float, float], right: float
) -> tuple[Figure, list[tuple[Axes, Method, bool, bool]]]:
    """A titled panel for each method, with whether it is at the left edge and at the bottom."""
    columns = 2 if len(methods) == 4 else min(len(methods), _COLUMNS)
    titles = [
        textwrap.fill(f"{method.label}, n={len(method.runs)}", int(15 * panel[0]), max_lines=4)
        for method in methods
    ]
    above = 0.2 + 0.15 * max(title.count("\n") + 1 for title in titles)
    across, down = panel[0] + 0.3, panel[1] + above
    width = 0.7 + columns * across + right
    height = 0.8 + math.ceil(len(methods) / columns) * down
    figure, panels = _figure(summary, width, height), []
    for index, (method, title) in enumerate(zip(methods, titles, strict=True)):
        row, column = divmod(index, columns)
        x, y = 0.7 + column * across, height - 0.3 - (row + 1) * down
        axes = figure.add_axes((x / width, y / height, panel[0] / width, panel[1] / height))
        axes.set_title(title)
        panels.append((axes, method, column == 0, index + columns >= len(methods)))
    return figure, panels


def _label(axes: Axes, across: str, up: str) -> None:
    """Inner panels share the scales of the outer ones, and go without ticks."""
    for axis, words in ((axes.xaxis, across), (axes.yaxis, up)):
        if words:
            axis.set_label_text(words)
        else:
            axis.set_visible(False)

"""A report's tables as text, Markdown, LaTeX and CSV. Names stay text in each."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from everplay.experiment.metrics import LABELS
from everplay.experiment.report.statistics import Estimate, band
from everplay.experiment.report.summary import Summary

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


class Table(NamedTuple):
    """The first cell of each row is a name; the rest are figures."""

    title: str
    header: list[str]
    rows: list[list[str]]


def tables(summary: Summary) -> Iterator[Table]:
    largest = max(abs(estimate.value) for row in summary.rows for estimate in row.mean.values())
    decimals = max(1, 2 - math.floor(math.log10(largest or 1)))
    kinds = {"mean": "mean", "iqm": "interquartile mean"}
    if summary.baseline is not None and len(summary.rows) > 1:
        kinds["difference"] = f"difference from {summary.baseline.label}"
    for kind, words in kinds.items():
        rows = [
            [row.method.label, str(len(row.method.runs))]
            + [cell(estimate, decimals) for estimate in getattr(row, kind).values()]
            for row in summary.rows
            if getattr(row, kind)
        ]
        title = f"{summary.experiment.label}: {words} [95% interval]"
        yield Table(title, ["Method", "Seeds", *LABELS.values()], rows)


def cell(estimate: Estimate, decimals: int = 1) -> str:
    value, *ends = (f"{number:z.{decimals}f}" for number in estimate if number is not None)
    return f"{value} [{', '.join(ends)}]" if ends else value


def markdown(table: Table) -> str:
    lines = [table.header, ["---", *["---:"] * (len(table.header) - 1)]]
    lines += [[escape_markdown(row[0]), *row[1:]] for row in table.rows]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"### {escape_markdown(table.title)}\n\n{body}"


def escape_markdown(text: str) -> str:
    """An underscore inside a word is no markup, and names are full of them."""
    return re.sub(r"[\\`*|<>&~$]|\](?=\()|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def latex(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + " \\\\\n"

    body = "".join(
        line([_escape_latex(row[0]), *(f"${figure}$".replace(" [", r"\;[") for figure in row[1:])])
        for row in table.rows
    )
    return (
        f"\\begin{{table}}\n\\centering\n\\caption{{{_escape_latex(table.title)}}}\n"
        "\\resizebox{\\linewidth}{!}{%\n"
        f"\\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}\n"
        f"\\toprule\n{line(table.header)}\\midrule\n{body}\\bottomrule\n"
        "\\end{tabular}}\n\\end{table}\n"
    )


def summary_csv(summaries: Sequence[Summary]) -> str:
    kinds = ("mean", "iqm", "difference")
    figures = [kind + end for kind in kinds for end in ("", "_low", "_high")]
    lines: list[list[Any]] = [["experiment", "method", "baseline", "metric", "seeds", *figures]]
    for experiment, baseline, rows in summaries:
        for row in rows:
            names = [experiment.label, row.method.label, baseline.label if baseline else ""]
            for metric in LABELS:
                estimates = [getattr(row, kind).get(metric, [None] * 3) for kind in kinds]
                numbers = [number for estimate in estimates for number in estimate]
                lines.append([*names, metric, len(row.method.runs), *numbers])
    return _csv(lines)


def curves_csv(summaries: Sequence[Summary]) -> str:
    lines: list[list[Any]] = [
        ["experiment", "method", "task", "task_name", "step", "seeds", "mean", "low", "high"]
    ]
    for experiment, _, _ in summaries:
        for method in experiment.methods:
            first, seeds = method.runs[0], len(method.runs)
            figures = np.stack(band(method.curves), axis=-1).tolist()
            for task, name in enumerate(first["tasks"]):
                for step, point in zip(first["curves"]["steps"], figures, strict=True):
                    known = point[task] if seeds > 1 else [point[task][0], None, None]
                    lines.append(
                        [experiment.label, method.label, task + 1, name, step, seeds, *known]
                    )
    return _csv(lines)


def _csv(lines: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_for_spreadsheets, line) for line in lines)
    return text.getvalue()


def _for_spreadsheets(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value  # or it would be run as a formula
    return f"{value:.8g}" if isinstance(value, float) else value


def _escape_latex(text: str) -> str:
    return _one_line(text).translate(str.maketrans(_LATEX))


def _one_line(text: str) -> str:
    return " ".join(text.split())

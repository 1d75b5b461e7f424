"""Puts a report on the terminal and into its folder."""

import re
from collections.abc import Sequence
from pathlib import Path

import joblib

from everplay.experiment.errors import UserError
from everplay.experiment.files import write_text, writing
from everplay.experiment.report import tables
from everplay.experiment.report.collect import collect
from everplay.experiment.report.plots import save_plots
from everplay.experiment.report.summary import Summary, summarise
from everplay.experiment.terminal import print_table

_EXPERIMENTS_PER_WORKER = 3  # fewer would not repay starting a process


def report(roots: Sequence[Path], out: Path, baseline: str | None, extension: str) -> None:
    found = collect(roots)
    if not found.experiments:
        places = ", ".join(map(str, roots))
        raise UserError("\n".join([f"There is no finished run under {places}.", *found.notes]))
    summaries = summarise(found.experiments, baseline, found.notes)
    shown = [table for summary in summaries for table in tables.tables(summary)]
    for table in shown:
        print_table(*table)
    print(*found.notes, sep="\n")
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    notes = "".join(f"- {tables.escape_markdown(note)}\n" for note in found.notes)
    write_text(out / "summary.md", "\n".join([*map(tables.markdown, shown), notes]))
    preamble = "% Needs \\usepackage{booktabs,graphicx}\n"
    write_text(out / "summary.tex", preamble + "\n".join(map(tables.latex, shown)))
    write_text(out / "summary.csv", tables.summary_csv(summaries))
    write_text(out / "curves.csv", tables.curves_csv(summaries))
    workers = min(joblib.cpu_count(), len(summaries) // _EXPERIMENTS_PER_WORKER) or 1
    joblib.Parallel(workers)(
        joblib.delayed(save_plots)(summary, out / stem, extension)
        for summary, stem in zip(summaries, _stems(summaries), strict=True)
    )
    print(f"Tables and plots: {out}")


def _stems(summaries: Sequence[Summary]) -> list[str]:
    stems = [re.sub(r"\W+", "-", s.experiment.label.lower()).strip("-")[:80] for s in summaries]
    return [f"{stem}-{n}" if stems.count(stem) > 1 else stem for n, stem in enumerate(stems, 1)]

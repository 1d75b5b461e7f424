"""`everplay reproduce`: run a study's sweeps, resumably, and print its tables."""

import argparse
from pathlib import Path

import joblib

from everplay.experiment.commands import train
from everplay.experiment.errors import UserError
from everplay.experiment.files import write_text
from everplay.experiment.report.tables import markdown
from everplay.experiment.reproduce import games, learners, mer_paper, mir_decoding, mir_paper
from everplay.experiment.reproduce.study import Sweep
from everplay.experiment.sweep import SweepIncomplete
from everplay.experiment.terminal import print_table

STUDIES = {
    "games": games.GAMES,
    **mir_paper.STUDIES,
    **mir_decoding.STUDIES,
    **mer_paper.STUDIES,
    **learners.STUDIES,
}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "everplay reproduce", description="Run the experiments behind the documented results."
    )
    parser.add_argument("table", nargs="?", choices=STUDIES)
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE", help="for every run")
    parser.add_argument("--list", action="store_true", help="show the sweeps, and run nothing")
    parser.add_argument("--only", action="append", metavar="SWEEP", help="may be repeated")
    parser.add_argument("--seeds", type=int, help="how many, in place of each sweep's own number")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="default: runs/TABLE")
    parser.add_argument("--show", action="store_true", help="tabulate what is there, run nothing")
    options = parser.parse_intermixed_args(arguments)
    if options.seeds is not None and options.seeds < 1:
        raise UserError("--seeds must be at least 1.")
    if options.list or not options.table:
        _list(options.seeds)
        return
    study, folder = STUDIES[options.table], options.out or Path("runs", options.table)
    known = [sweep.name for sweep in study.sweeps]
    if unknown := set(options.only or ()) - set(known):
        raise UserError(f"Unknown sweep {min(unknown)!r}. Choose from: {', '.join(known)}.")
    chosen = [
        s for s in study.sweeps if (s.name in options.only if options.only else not s.optional)
    ]
    failure = None if options.show else _run(chosen, folder, options.seeds, options.settings)
    tables = list(study.tables(folder))
    for table in tables:
        print_table(*table)
    if not options.show:
        write_text(folder / "tables.md", "\n".join(map(markdown, tables)))
        print(
            f"Tables: {folder / 'tables.md'}. For plots, run everplay report on a sweep's folder."
        )
    if failure:
        raise failure


def _list(seeds: int | None) -> None:
    for name, study in STUDIES.items():
        print(f"{name}: {study.description}")
        for sweep in study.sweeps:
            runs, note = sweep.runs(seeds), " (only with --only)" * sweep.optional
            minutes = runs * sweep.seconds / 60
            print(f"  {sweep.name}: {runs} runs, {minutes:,.0f} core-minutes{note}")
            print(f"    {sweep.settings}")


def _run(
    sweeps: list[Sweep], folder: Path, seeds: int | None, settings: list[str]
) -> UserError | None:
    runs, cores = sum(sweep.runs(seeds) for sweep in sweeps), joblib.cpu_count()
    minutes = sum(sweep.runs(seeds) * sweep.seconds for sweep in sweeps) / 60 / cores
    print(
        f"{runs} runs: about {minutes:,.0f} minutes on {cores} cores at full size. "
        "Finished runs are skipped.",
        flush=True,
    )
    failure = None
    for sweep in sweeps:
        seed = f"seed=range({seeds or sweep.seeds})"
        try:
            train.main(
                ["-m", *sweep.settings.split(), seed, *settings, f"out={folder / sweep.name}"]
            )
        except SweepIncomplete as error:
            failure = error
    return failure

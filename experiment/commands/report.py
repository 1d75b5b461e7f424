"""`everplay report`: tables and plots of the runs under some folders."""

import argparse
from pathlib import Path

lazy from everplay.experiment.report.writer import report


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "everplay report", description="Pool runs that differ only by seed, and compare them."
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="searched for runs")
    parser.add_argument("--out", type=Path, default="report", metavar="FOLDER")
    parser.add_argument("--baseline", metavar="METHOD", help="to subtract; default: dqn or online")
    parser.add_argument("--format", choices=["png", "pdf", "svg"], default="png", help="of plots")
    options = parser.parse_intermixed_args(arguments)

    report(options.folders, options.out, options.baseline, options.format)

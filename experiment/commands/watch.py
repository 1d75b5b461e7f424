"""`everplay watch`: replay trained agents."""

import argparse
from pathlib import Path

lazy import torch

from everplay.experiment.errors import UserError
lazy from everplay.experiment.loading import load_run
lazy from everplay.experiment.viewer.player import Player
lazy from everplay.experiment.viewer.watch import record, watch

_DEFAULT_RECORDING, _LONGEST_RECORDING = 300, 3000


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "everplay watch", description="Replay a trained agent, or several from the same seed."
    )
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run folder")
    parser.add_argument("--task", type=int, default=1, help="which task to play, from 1")
    parser.add_argument("--seed", type=int, default=0, help="of the first episode")
    parser.add_argument("--record", type=Path, metavar="FILE.gif", help="needs no display")
    parser.add_argument(
        "--frames", type=int, help=f"stop after so many (a recording: {_DEFAULT_RECORDING})"
    )
    options = parser.parse_intermixed_args(arguments)
    if options.seed < 0 or (options.frames is not None and options.frames < 1):
        raise UserError("--seed must be at least 0, and --frames at least 1.")
    if options.record and options.record.suffix.lower() != ".gif":
        raise UserError(f"--record writes a GIF, so {options.record} should end in .gif.")
    if options.record and (options.frames or 0) > _LONGEST_RECORDING:
        raise UserError(f"A recording has at most {_LONGEST_RECORDING} frames.")

    torch.set_num_threads(1)
    players = []
    for folder in options.runs:
        config, training = load_run(folder)
        count = len(training.sequence.tasks)
        if not 1 <= options.task <= count:
            raise UserError(f"--task must be from 1 to {count} for {folder}, not {options.task}.")
        players.append(Player(config, training.agent, options.seed, options.task - 1))
    if len({player.title for player in players}) < len(players):
        for number, player in enumerate(players, 1):
            player.title += f" (run {number})"
    if options.record:
        record(players, options.frames or _DEFAULT_RECORDING, options.record)
        print(f"Recorded {options.record}")
    else:
        watch(players, options.frames)

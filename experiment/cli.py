"""The `everplay` command: picks a subcommand, and turns a user's mistake into one message."""

import argparse
import importlib
import io
import sys
from pathlib import Path

from everplay.experiment.errors import RunStopped, UserError

_COMMANDS = {
    "train": "train an agent or a classifier, resume a run, or launch a sweep",
    "watch": "replay a trained agent, or two side by side, in a window or as a GIF",
    "play": "play Catcher or Flappy Bird yourself",
    "report": "compare runs: tables with intervals, and plots",
    "reproduce": "run the experiments behind the documented results",
}
_DESCRIPTION = """\
Agents and classifiers that keep learning without forgetting. DQN agents with Meta-Experience
Replay (MER) or Maximally Interfered Retrieval (MIR) play Catcher, Flappy Bird or any Gymnasium
environment while it changes under them. The same methods learn from streams of images.

commands:
{commands}

start with:
  everplay train agent=mer_dqn env=catcher
  everplay train learner=er_mir benchmark=split_mnist
  everplay COMMAND --help
"""
_INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    listed = "\n".join(f"  {name:<11}{text}" for name, text in _COMMANDS.items())
    parser = argparse.ArgumentParser(
        "everplay",
        "everplay COMMAND ...",
        _DESCRIPTION.format(commands=listed),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=_COMMANDS, help=argparse.SUPPRESS)
    command = parser.parse_args(arguments[:1] or ["--help"]).command
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    sys.path.append(str(Path.cwd()))  # where users keep their own agents and environments
    try:
        importlib.import_module(f"everplay.experiment.commands.{command}").main(arguments[1:])
    except RunStopped as stop:
        print(stop, file=sys.stderr)
        sys.exit(_INTERRUPTED)
    except UserError as error:
        sys.exit(f"everplay: {error}")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)

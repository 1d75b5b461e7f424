"""Reading and writing results.json. Its keys are listed in docs/runs.md."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from everplay.experiment.config import method_of
from everplay.experiment.errors import UserError
from everplay.experiment.files import write_text
from everplay.experiment.metrics import LABELS

Results = dict[str, Any]
RESULTS = "results.json"

# Of results and checkpoints alike. Raising it needs a migration, and a fixture of the old one.
FORMAT = 1


def check_format(number: int, path: Path) -> None:
    if number > FORMAT:
        raise UserError(
            f"{path} has format {number}, and this everplay reads up to {FORMAT}. Upgrade everplay."
        )


def write_results(folder: Path, results: Results) -> None:
    """One line for each key: short enough to commit, and still easy to read."""
    entries = {"format": FORMAT} | results
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    write_text(folder / RESULTS, "{\n" + ",\n".join(lines) + "\n}\n")


def read_results(folder: Path) -> Results:
    path = folder / RESULTS
    try:
        results: Results = json.loads(path.read_bytes())
        check_format(results["format"], path)
        _check_contents(results)
    except KeyError as error:
        raise UserError(f"{path} is damaged: it lacks {error}.") from None
    except (OSError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged: {error}.") from None
    return results


def _check_contents(results: Results) -> None:
    tasks, curves = len(results["tasks"]), results["curves"]
    for name, values, shape in (
        ("matrix", results["matrix"], (tasks, tasks)),
        ("curves", curves["scores"], (len(curves["steps"]), tasks)),
        ("task_ends", results["task_ends"], (tasks,)),
        ("train_seconds", results["train_seconds"], ()),
        ("metrics", [results["metrics"][name] for name in LABELS], (len(LABELS),)),
    ):
        array = np.array(values, float)
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(f"{name} is not {'×'.join(map(str, shape))} finite numbers")
    config, versions = results["config"], results["versions"]
    int(config["seed"]), list(versions["code"]), str(results["unit"]), method_of(config)["name"]

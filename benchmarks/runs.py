"""What checkpoints, sweeps, reports and the live view cost, and resuming after kill -9."""

import itertools
import json
import random
import subprocess
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from measure import EVERPLAY, command, main, medians, seconds, show
from safetensors.numpy import load_file


def results(run: str | Path) -> Any:
    return json.loads(Path(run, "results.json").read_text())


def start_up() -> None:
    show("everplay --help", f"{medians({'': lambda: command('--help')})['']:.2f} s", "1 s")


def checkpoints() -> None:
    from everplay.experiment import cli, run

    spent, save = [], run._Run._save
    with patch.object(run._Run, "_save", lambda self: spent.append(seconds(lambda: save(self)))):
        cli.main(["train", "out=run"])
    total = results("run")["train_seconds"] + results("run")["eval_seconds"] + sum(spent)
    show(f"{len(spent)} checkpoints of the default run", f"{sum(spent) / total:.1%}", "5%")


def sweep() -> None:
    parallel = command("train", "-m", "seed=range(8)", "hydra.launcher.n_jobs=2", "out=two")
    serial = command("train", "-m", "seed=range(8)", "hydra.launcher.n_jobs=1", "out=one")
    figure = f"{parallel:.1f} s against {serial:.1f} s, {parallel / serial:.2f}"
    show("a sweep of 8 runs on 2 cores, against 1 core", figure, "0.6")


def report() -> None:
    """One real run's results, copied with noise into grids of several shapes."""
    command("train", "out=seed")
    rng = random.Random(0)
    for experiments, methods, seeds in ((2, 5, 50), (10, 5, 10), (20, 5, 5)):
        folder = f"{experiments}x{methods}x{seeds}"
        for slots, method, seed in itertools.product(*map(range, (experiments, methods, seeds))):
            run = results("seed")
            run["config"] |= {"memory_slots": slots, "seed": seed}
            run["config"]["agent"]["name"] = f"agent{method}" if method else "dqn"
            run["metrics"] = {name: rng.gauss(value, 3) for name, value in run["metrics"].items()}
            scores = run["curves"]["scores"]
            run["curves"]["scores"] = [[rng.gauss(score, 3) for score in row] for row in scores]
            (path := Path(folder, f"{slots}-{method}-{seed}")).mkdir(parents=True)
            (path / "results.json").write_text(json.dumps(run))
        shape = f"{experiments} experiments × {methods} methods × {seeds} seeds"
        show(f"report on {shape}", f"{command('report', folder):.1f} s", "15 s")


def live_view() -> None:
    """Needs a display."""
    numbers = itertools.count()

    def training_seconds(game: str, render: bool) -> float:
        command("train", f"env={game}", f"render={render}", f"out={(run := next(numbers))}")
        return float(results(str(run))["train_seconds"])

    for game in ("catcher", "flappy"):
        times = medians({str(r): lambda g=game, r=r: training_seconds(g, r) for r in (False, True)})
        show(
            f"training speed lost to the live view, {game}",
            f"{1 - times['False'] / times['True']:.0%}",
            "15%",
        )


def kills() -> None:
    def outcome(run: str) -> Any:
        arrays = load_file(Path(run, "checkpoint.safetensors"))
        agent = {name: array.tobytes() for name, array in arrays.items() if "/agent/" in name}
        return agent, results(run)["matrix"], results(run)["curves"]

    settings = [
        "env=flappy",
        "frames_per_task=5000",
        "memory_slots=10000",
        "checkpoint_seconds=0.02",
    ]
    command("train", *settings, "out=whole")
    rng, same, in_a_write = random.Random(0), 0, 0
    for trial in range(20):
        run = f"run{trial}"
        process = subprocess.Popen(
            [*EVERPLAY, "train", *settings, f"out={run}"], stdout=subprocess.DEVNULL
        )
        while not Path(run, "config.yaml").exists():
            time.sleep(0.002)
        time.sleep(rng.uniform(0, results("whole")["train_seconds"]))
        while trial % 2 and process.poll() is None and not list(Path(run).glob("*.partial")):
            pass  # every other kill waits for a write to begin
        process.kill(), process.wait()
        assert not Path(run, "results.json").exists(), "the run ended before the kill"
        in_a_write += bool(list(Path(run).glob("*.partial")))
        command("train", f"resume={run}")
        same += outcome(run) == outcome("whole")
    show(
        "identical after kill -9 and resume", f"{same} of 20, {in_a_write} killed in a write", "20"
    )


if __name__ == "__main__":
    main(__doc__, start_up, checkpoints, sweep, report, live_view, kills)

import dataclasses
import re
from pathlib import Path

import pytest

from everplay.experiment.commands import reproduce, train
from everplay.experiment.report.statistics import Estimate
from everplay.experiment.reproduce.study import verdict
from everplay.experiment.training import resolve


def test_tables_hold_the_means_of_the_runs(everplay):
    size = ["frames_per_task=100", "evaluation.episodes=2", "evaluation.max_frames=200"]
    arguments = ["reproduce", "games", "--only", "double_q", "--seeds", "2", *size]
    everplay(*arguments, "hydra.launcher.n_jobs=1")
    runs = [everplay.results(path.parent) for path in Path("runs").rglob("results.json")]
    catcher = [r["metrics"]["retained"] for r in runs if r["config"]["env"]["name"] == "catcher"]
    assert len(runs) == 4 and all(run["config"]["agent"]["double_q"] for run in runs)
    lines = Path("runs/games/tables.md").read_text(encoding="utf-8").splitlines()
    shown = next(line for line in lines if "double Q" in line).split("|")[2].split()[0]
    assert float(shown) == pytest.approx(sum(catcher) / 2, abs=0.051)
    assert "unmeasured" in next(line for line in lines if "Reptile" in line)


@pytest.mark.parametrize("name", reproduce.STUDIES)
def test_every_sweep_has_valid_settings(everplay, monkeypatch, name):
    configs, study = [], reproduce.STUDIES[name]
    monkeypatch.setattr(train, "run_job", lambda config, *_: configs.append(resolve(config)))
    sweeps = [
        dataclasses.replace(sweep, optional=False, settings=re.sub(r"=\S+,", "=", sweep.settings))
        for sweep in study.sweeps
    ]
    monkeypatch.setitem(reproduce.STUDIES, name, dataclasses.replace(study, sweeps=sweeps))
    everplay("reproduce", name, "--seeds", "1", "hydra.launcher.n_jobs=1")
    assert len(configs) == len(sweeps)


@pytest.mark.parametrize(
    ("ours", "word"),
    [
        ((84, 83.5, 85), "agrees"),
        ((84, 83.7, 85), "above"),
        ((80.5,), "below"),
        ((80.7,), "agrees"),
    ],
)
def test_a_figure_agrees_if_the_intervals_overlap(ours, word):
    assert verdict(Estimate(*ours), 82.1, 1.5) == word


def test_an_unknown_sweep_lists_the_valid_ones(everplay):
    assert "Choose from: main, textbook" in everplay.error("reproduce", "games", "--only", "mian")

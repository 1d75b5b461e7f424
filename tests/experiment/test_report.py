import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from everplay.experiment.metrics import continual_metrics
from everplay.experiment.report import statistics


def write_run(folder, score, seed=0, agent="dqn", code="a", rate=0.1, **settings):
    matrix = [[score, 0], [score, score]]
    results = {
        "format": 1,
        "config": {
            "agent": {"name": agent, "learning_rate": rate},
            "env": {"name": "flappy"},
            "tasks": {"name": "paper"},
            "memory_slots": 10,
            "seed": seed,
        }
        | settings,
        "versions": {"code": [code]},
        "tasks": ["@first", "$second"],
        "unit": "points",
        "matrix": matrix,
        "metrics": continual_metrics(matrix, [0, 0]),
        "curves": {"steps": [0, 5, 10], "scores": [[0, 0], *matrix]},
        "task_ends": [5, 10],
        "train_seconds": 1 + seed,
    }
    (folder := Path("runs", folder)).mkdir(parents=True)
    (folder / "results.json").write_text(json.dumps(results))


def read(name):
    return list(csv.DictReader(Path("report", name).read_text("utf-8").splitlines()))


def retained():
    return {
        (r["experiment"], r["method"]): r for r in read("summary.csv") if r["metric"] == "retained"
    }


def test_estimates_agree_with_scipy():
    rng = np.random.default_rng(0)
    a, b = rng.exponential(size=21), rng.normal(size=14)
    for ours, samples, statistic in [
        (statistics.mean(a), (a,), np.mean),
        (statistics.interquartile_mean(a), (a,), lambda x, axis: stats.trim_mean(x, 0.25, axis)),
        (
            statistics.difference(a, b, False),
            (a, b),
            lambda x, y, axis: x.mean(axis) - y.mean(axis),
        ),
        (np.ravel(statistics.band(a[:, None])), (a,), np.mean),
    ]:
        interval = stats.bootstrap(samples, statistic, method="percentile", rng=rng)
        assert ours[0] == pytest.approx(statistic(*samples, axis=0))
        assert tuple(ours[1:]) == pytest.approx(tuple(interval.confidence_interval), abs=0.07)


def test_pools_seeds_and_nothing_else(everplay):
    for seed, score in enumerate([1, 2, 3, 10]):
        write_run(f"dqn{seed}", score, seed, render=seed == 1, out=f"anywhere{seed}")
        write_run(f"deep/mer{seed}", 20, seed, "mer_dqn")
    write_run("rate", 50, agent="mer_dqn", rate=0.2)
    write_run("slots", 70, memory_slots=99)
    everplay("report", "runs", "runs/deep")
    usual = "flappy paper (memory_slots=10)"
    rows = retained()
    assert {key: (row["seeds"], row["mean"], row["difference"]) for key, row in rows.items()} == {
        (usual, "dqn"): ("4", "4", ""),
        (usual, "mer_dqn (learning_rate=0.1)"): ("4", "20", "16"),
        (usual, "mer_dqn (learning_rate=0.2)"): ("1", "50", "46"),
        ("flappy paper (memory_slots=99)", "dqn"): ("1", "70", ""),
    }
    assert rows[usual, "dqn"]["iqm"] == "2.5"
    assert rows[usual, "mer_dqn (learning_rate=0.2)"]["mean_low"] == ""
    assert [row["mean"] for row in read("curves.csv")[:6]] == ["0", "4", "4", "0", "0", "4"]
    plots = list(Path("report").glob("*.png"))
    assert len(plots) == 7 and all(np.std(Image.open(plot)) > 10 for plot in plots)


def test_lists_what_it_leaves_out(everplay, capsys):
    for name in ("good", "twin"):
        write_run(name, 1)
    write_run("other code", 3, seed=1, code="b")
    for name, text in {"cut": '{"format": 1, "con', "newer": '{"format": 2}', "list": "[]"}.items():
        Path("runs", name).mkdir()
        Path("runs", name, "results.json").write_text(text)
    Path("runs/going").mkdir()
    Path("runs/going/config.yaml").touch(), Path("runs/going/.lock").touch()
    everplay("report", "runs")
    for text in (capsys.readouterr().out, Path("report/summary.md").read_text()):
        for words in ("Unfinished: runs/going", "cut/results.json is damaged", "has format 2"):
            assert words in text
        assert "list/results.json is damaged" in text
        assert "twin repeats the seed" in text and "pools runs made by a, b" in text
    assert retained()["flappy paper", "dqn"]["mean"] == "2"


def test_names_stay_text(everplay, capsys):
    name = r"=SUM(A1)|50%_$\x$ & <b>[red]"
    write_run("a", -1, agent=name)
    everplay("report", "runs", "--format", "pdf")
    assert name in capsys.readouterr().out
    assert retained()["flappy paper", "'" + name]["mean"] == "-1"
    assert read("curves.csv")[0]["task_name"] == "'@first"
    assert (
        r"=SUM(A1)\textbar{}50\%\_\$\textbackslash{}x\$ \& "
        in Path("report/summary.tex").read_text()
    )
    assert r"=SUM(A1)\|50%\_\$\\x\$ \& \<b\>" in Path("report/summary.md").read_text()


def test_methods_with_the_same_seeds_are_compared_seed_by_seed(everplay, capsys):
    for seed, score in enumerate([1, 20, 50]):
        write_run(f"dqn{seed}", score, seed)
        write_run(f"own{seed}", score + 2, seed, "own", code="a+own file")
    everplay("report", "runs")
    row = retained()["flappy paper", "own"]
    assert (row["difference_low"], row["difference_high"]) == ("2", "2")
    assert "Different code" not in capsys.readouterr().out


def test_the_baseline_can_be_chosen(everplay):
    write_run("a", 1), write_run("b", 4, agent="er_dqn")
    everplay("report", "runs", "--baseline", "er_dqn")
    assert retained()["flappy paper", "dqn"]["difference"] == "-3"
    assert "Choose from: dqn; er_dqn" in everplay.error("report", "runs", "--baseline", "gem")
    assert "not a folder" in everplay.error("report", "nowhere")
    assert "no finished run" in everplay.error("report", "report")

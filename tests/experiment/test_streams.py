"""Classifiers through the command line, on generated data in the real datasets' places."""

import csv
import io
import shutil
import signal
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from everplay.experiment.loading import load_learner
from everplay.supervised import LEARNERS, Classifier
from everplay.supervised.data import PUBLIC
from everplay.supervised.learners.compressed import CompressedClassifier

SHORT = ["examples_per_task=12", "evaluation.examples=4"]
pytestmark = pytest.mark.usefixtures("generated_datasets")


@pytest.fixture
def train(everplay):
    def run(*settings, out="run"):
        everplay("train", *settings, f"out={out}")
        return everplay.results(out)

    return run


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("benchmark", ["split_mnist", "omniglot"])
def test_a_stopped_run_resumes_bit_for_bit(everplay, train, monkeypatch, benchmark, learner):
    settings = [f"benchmark={benchmark}", f"learner={learner}", "benchmark.width=8", *SHORT]
    settings += ["benchmark.tasks=2", "benchmark.batch_size=5", "memory_slots=15"]
    settings += ["evaluation.alignment=true", "evaluation.points_per_task=2"]
    if learner.startswith("gen") and benchmark == "omniglot":
        assert "cannot use a head for each" in everplay.error("train", *settings)
        return
    train(*settings, out="whole")
    calls, observe = [], Classifier.observe

    def observing(self, *batch):
        calls.append(observe(self, *batch))
        if len(calls) == 4:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Classifier, "observe", observing)
    with pytest.raises(SystemExit):
        train(*settings)
    assert not Path("run/results.json").exists()
    everplay("train", "resume=run")
    assert everplay.outcome("run") == everplay.outcome("whole")
    assert everplay.results("run")["metrics"] == everplay.results("whole")["metrics"]


def test_other_examples_change_no_metric_but_forgetting(train):
    settings = "benchmark=permuted_mnist", "benchmark.width=8", "examples_per_task=20"
    whole, quick = train(*settings, out="whole"), train(*settings, "evaluation.other_examples=3")
    assert whole["matrix"] != quick["matrix"]
    assert whole["metrics"] | {"forgetting": 0} == quick["metrics"] | {"forgetting": 0}


@pytest.mark.parametrize("learner", ["mer", "mer_boosted", "gem", "icarl", "task_input"])
def test_the_resnet_trains_at_the_default_rates(train, learner):
    size = "benchmark.width=4", "benchmark.tasks=2", *SHORT
    assert train("benchmark=split_cifar10", f"learner={learner}", *size)["steps"] == 24


def test_replay_keeps_what_online_forgets_and_a_report_says_so(everplay, train):
    for learner in ("online", "er_mir"):
        settings = f"learner={learner}", "examples_per_task=50", "learner.iterations=3"
        results = train("benchmark=split_mnist", *settings, out=f"runs/{learner}")
    assert results["steps"] == 250 and results["tasks"][1] == "2, 3"
    assert results["metrics"]["retained"] > 90
    everplay("report", "runs")
    with Path("report/summary.csv").open() as file:
        row = next(row for row in csv.DictReader(file) if row["method"] == "er_mir")
    assert row["baseline"] == "online" and float(row["difference"]) > 30
    data, learner = PUBLIC["mnist"](None), load_learner("runs/er_mir")
    accuracy = 100 * (learner.predict(data.test_x) == data.test_y).mean()
    assert accuracy == pytest.approx(results["metrics"]["retained"])
    assert "holds no agent" in everplay.error("watch", "runs/er_mir")


def test_measuring_changes_no_weight(everplay, train):
    settings = "benchmark=split_cifar10", "benchmark.width=4", "benchmark.tasks=2", *SHORT
    train(*settings, out="plain")
    measured = train(*settings, "evaluation.alignment=true", "evaluation.points_per_task=2")
    assert everplay.outcome("run")[:2] == everplay.outcome("plain")[:2]
    assert measured["curves"]["steps"] == [0, 10, 12, 22, 24] and measured["metrics"]["alignment"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("mnist_rotations learner=mer", {"replayed": 100, "batches": 10, "replay_from": "all"}),
        ("mnist_rotations learner=mer memory_slots=300", {"batches": 5, "within_rate": 0.01}),
        ("mnist_permutations learner=mer_boosted memory_slots=200", {"boost": 2, "replayed": 5}),
        ("mnist_many_permutations learner=mer memory_slots=200", {"learning_rate": 0.03}),
        ("mnist_rotations learner=er learner.replayed=3", {"replayed": 3, "learning_rate": 0.1}),
        ("permuted_mnist learner=er_mir", {"criterion": 2, "replay_from": "past_tasks"}),
        ("split_cifar10 learner=er_mir", {"criterion": 1, "separate_means": True}),
    ],
)
def test_defaults_are_those_tuned_for_the_nearest_published_size(train, settings, expected):
    config = train(*f"benchmark={settings}".split(), "benchmark.tasks=2", *SHORT)["config"]
    assert expected.items() <= config["learner"].items()


def test_mini_imagenet_runs_from_its_files(train, mini_imagenet):
    place = f"data_dir={mini_imagenet('lists')}"
    results = train(
        "benchmark=split_mini_imagenet", "benchmark.width=2", "benchmark.tasks=2", place
    )
    assert results["task_ends"] == [19, 38] and results["tasks"][1] == "n5005 to n5009"


def test_own_data_is_known_by_its_content_and_not_its_path(everplay, train):
    x = np.random.default_rng(0).normal(size=(200, 3)) + 20 * np.eye(4, 3)[np.arange(200) % 4]
    for name, scale in (("a, é=1.npz", 1000), ("copy.npz", 1000), ("other.npz", -1000)):
        np.savez(name, x=scale * x, y=np.arange(200) % 4)
    first, copy, other = (
        train("benchmark=arrays", f"data_dir={name}", out=f"run{zlib.crc32(name.encode())}")
        for name in ("a, é=1.npz", "copy.npz", "other.npz")
    )
    assert first["config"] == copy["config"] != other["config"]
    assert first["metrics"]["retained"] == 100 and str(Path.cwd()) not in str(first)
    run = f"run{zlib.crc32(b'copy.npz')}"
    assert "data_checksum" in everplay.error("train", f"resume={run}", "data_dir=other.npz")
    assert Path(yaml.safe_load(Path(run, "config.yaml").read_bytes())["data_dir"]).is_absolute()


def test_a_folder_of_images_is_learned(train):
    for colour in ("red", "green", "blue"):
        Path("photos", colour).mkdir(parents=True)
        for number in range(5):
            Image.new("RGB", (40 + number, 33), colour).save(f"photos/{colour}/{number}.JPG")
    settings = (
        "learner=er_plus",
        "learner.iterations=60",
        "benchmark.width=4",
    )  # for BatchNorm to settle
    results = train("benchmark=folder", "data_dir=photos", *settings)
    assert results["tasks"] == ["blue, green", "red"] and results["metrics"]["retained"] == 100


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("benchmark=mnist", "Choose from: arrays, folder, mnist_many_permutations"),
        ("learner=mir", "Choose from: ae_mir, ae_random, der_pp, er,"),
        ("learner=er learner.rate=1", "Unknown setting learner.rate. Choose from: learning_rate"),
        ("learner=er agent=dqn", "agent is a setting for games"),
        ("examples_per_task=5", "examples_per_task is a setting for streams"),
        ("learner=er examples_per_task=5000", "has 57 examples to train on"),
        ("learner=er memory_slots=0", "memory_slots must be"),
        ("learner=er evaluation.split=dev", "test, validation"),
        ("learner=er device=cuda:99", "needs a GPU"),
        ("learner=icarl benchmark=permuted_mnist", "icarl needs new classes in each task"),
        ("benchmark=folder", "needs data_dir="),
        ("benchmark=arrays data_dir=none.npz", "none.npz is not a whole .npz file"),
    ],
)
def test_bad_settings_stop_before_anything_is_written(everplay, settings, words):
    assert words in everplay.error("train", *settings.split())
    assert not Path("runs").exists()


def test_divergence_names_the_setting(everplay):
    message = everplay.error("train", "learner=er", "learner.learning_rate=1e12", *SHORT)
    assert "Lower learner.learning_rate" in message


def test_runs_of_format_1_open_and_carry_on(everplay):
    for name in ("finished", "unfinished"):
        shutil.copytree(Path(__file__).parent / f"format_1/stream_{name}", name)
    assert load_learner("unfinished").memories[0].offered == 40
    everplay("train", "resume=unfinished")
    ends = (load_learner(name).module.state_dict() for name in ("finished", "unfinished"))
    torch.testing.assert_close(*ends, atol=1e-5, rtol=1e-4)  # processors round differently
    everplay("report", "finished")
    assert "er_mir" in Path("report/summary.md").read_text(encoding="utf-8")


def pictures(run):
    events = EventAccumulator(run, {"images": 0}).Reload()
    return [(image.step, image.encoded_image_string) for image in events.Images("retrieval")]


@pytest.mark.parametrize(("learner", "groups"), [("er_mir", 2), ("gen_mir", 3), ("ae_mir", 2)])
def test_tensorboard_pictures_the_incoming_batch_and_its_retrieval(train, learner, groups):
    settings = "benchmark.width=8", "benchmark.tasks=2", "examples_per_task=10"
    results = train(f"learner={learner}", "learner.replayed=10", *settings)
    ((step, png),) = pictures("run")
    sheet = np.array(Image.open(io.BytesIO(png)))
    assert step == 20 and sheet.shape == (74 * groups, 580, 3)
    first = sheet[16:72:2, :56:2, 0]
    assert (PUBLIC["mnist"](None).train_x == first).all((1, 2, 3)).any()
    assert ("negative_elbo" in results["metrics"]) == (learner == "gen_mir")


def test_a_run_stopped_in_a_preview_resumes_bit_for_bit(everplay, train, monkeypatch):
    settings = "learner=ae_mir", "benchmark.width=8", "benchmark.tasks=3", *SHORT
    train(*settings, out="whole")
    calls, preview = [], CompressedClassifier.preview

    def previewing(self, *batch):
        calls.append(preview(self, *batch))
        if len(calls) == 19:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(CompressedClassifier, "preview", previewing)
    with pytest.raises(SystemExit):
        train(*settings)
    everplay("train", "resume=run")
    assert len(calls) == 3 * 4 * 2 and everplay.outcome("run") == everplay.outcome("whole")
    assert pictures("run") == pictures("whole")

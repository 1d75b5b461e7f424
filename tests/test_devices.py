"""Other devices than the CPU: a GPU if there is one, and torch's `meta`, which has no values."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import Adam

from everplay.experiment.cli import main
from everplay.experiment.results import read_results
from everplay.replay import Column, Memory, Reservoir
from everplay.replay.mirror import Mirror
from everplay.supervised import LEARNERS, make_learner

on_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
NAMES = [name for name in LEARNERS if not name.startswith("iid")]
SMALL = {"gen": {"iterations": 2}, "gen_mir": {"iterations": 2}, "icarl": {"iterations": 2}}


def network(dropout=0.0):
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Dropout(dropout)
    return nn.Sequential(*layers, nn.Linear(144, 6))


def stream():
    rng = np.random.default_rng(0)
    for task in np.arange(3).repeat(8):
        yield (
            rng.integers(256, size=(4, 1, 8, 8), dtype=np.uint8),
            2 * task + np.arange(4) % 2,
            task,
        )


def trained(name, module, device, batches, state=None, **more):
    settings = {"memory_slots": 30, "task_count": 3, "learning_rate": 0.01} | SMALL.get(name, {})
    learner = make_learner(name, module, device=device, seed=0, **settings, **more)
    if state:
        learner.load_state_dict(state)
    for batch in batches:
        learner.observe(*batch)
    return learner


def assert_same(a, b, atol=0.0):
    states = (learner.module.state_dict() for learner in (a, b))
    torch.testing.assert_close(*states, atol=atol, rtol=atol, check_device=False)


# A VAE's noise comes from the generator of its own device.
@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("gen")])
@on_a_gpu
def test_a_state_moves_to_the_gpu_and_back_and_learns_as_on_the_cpu(name):
    batches, module = list(stream()), network().double()
    whole = trained(name, copy.deepcopy(module), "cpu", batches)
    state = None
    for device, part in (("cpu", batches[:2]), ("cuda", batches[2:22]), ("cpu", batches[22:])):
        moved = trained(name, copy.deepcopy(module), device, part, state)
        state = moved.state_dict()
    assert_same(whole, moved, 2e-3 if name.startswith("ae") else 1e-4)  # latents are float16


@pytest.mark.parametrize("name", NAMES)
@on_a_gpu
def test_resume_is_exact(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    batches = list(stream())
    whole = trained(name, network(0.1), "cuda", batches)
    half = trained(name, network(0.1), "cuda", batches[:14])
    resumed = trained(name, network(0.1), "cuda", batches[14:], half.state_dict())
    assert_same(whole, resumed)
    assert (whole.predict(batches[0][0], 0) == resumed.predict(batches[0][0], 0)).all()


WAITING = ["er_mir", "mer_mir", "gem", "der_pp", "ae_random", "ae_mir"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.filterwarnings("ignore:.*to a meta parameter")
def test_no_tensor_is_left_on_the_cpu_and_few_learners_read_one_back(name, monkeypatch):
    reads, to, to_numpy = [], torch.Tensor.to, torch.Tensor.numpy
    rng = np.random.default_rng(0)

    def read(tensor, **options):
        if tensor.is_meta:
            reads.append(tensor)
            tensor = torch.tensor(rng.random(tensor.shape)).to(tensor.dtype)
        return to_numpy(tensor, **options)

    def moved(tensor, *where, **options):
        from_meta = tensor.is_meta and where == ("cpu",)
        return torch.tensor(read(tensor)) if from_meta else to(tensor, *where, **options)

    monkeypatch.setattr(torch.Tensor, "to", moved)
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: moved(tensor, "cpu"))
    monkeypatch.setattr(torch.Tensor, "numpy", read)
    monkeypatch.setattr(torch.Tensor, "__bool__", lambda tensor: bool(read(tensor)))
    monkeypatch.setattr(torch.Tensor, "__float__", lambda tensor: float(read(tensor)))
    monkeypatch.setattr(torch.optim, "Adam", lambda weights, rate, fused: Adam(weights, rate))
    batches = list(stream())[6:11]
    learner = trained(name, network(0.1).to("meta"), None, batches[:-1])
    reads.clear()
    learner.observe(*batches[-1])
    assert bool(reads) == (name in WAITING)
    assert learner.predict(batches[0][0], 0).shape == (4,)


@pytest.mark.parametrize("seed", range(5))
def test_a_mirror_always_gives_the_memorys_rows(seed):
    rng = np.random.default_rng(seed)
    memory = Memory(20, {"x": Column(np.float64, (3,))}, Reservoir(), rng)
    mirror = Mirror(memory, ["x"], torch.device("cpu"))
    for size in rng.integers(1, 100, 8):
        memory.stage({"x": rng.random((size, 3))})
        slots = np.concatenate((np.arange(memory.size), memory.incoming()))[::-1]
        assert (mirror.rows(slots, ["x"])["x"].numpy() == memory.rows(slots)["x"]).all()
        memory.commit()


@on_a_gpu
def test_divergence_is_reported_before_a_state_is_saved():
    learner = make_learner("er", network(), device="cuda", learning_rate=1e38)
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        for batch in stream():
            learner.observe(*batch)
        learner.state_dict()


@pytest.mark.usefixtures("generated_datasets")
@pytest.mark.parametrize(
    ("name", "device"), [("split_cifar10", "cuda"), ("mnist_rotations", "cpu")]
)
@on_a_gpu
def test_auto_gives_the_gpu_to_convolutions_and_a_run_opens_on_the_cpu(name, device):
    small = "benchmark.tasks=2", "examples_per_task=40"
    main(["train", f"benchmark={name}", "learner=er", *small, "out=run"])
    assert read_results(Path("run"))["versions"]["device"].startswith(device)
    Path("run/results.json").unlink()
    main(["train", "resume=run", "device=cpu"])
    assert read_results(Path("run"))["versions"]["device"] == "cpu"

"""On a GPU: the CPU's results, exact resume, states that change device, and no waiting."""

import copy
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from everplay.agents import MERDQN, MIRDQN
from everplay.experiment.cli import main
from everplay.experiment.results import read_results
from everplay.replay.engines import cuda
from everplay.supervised import LEARNERS, make_learner

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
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
def test_a_state_moves_to_the_gpu_and_back_and_learns_as_on_the_cpu(name):
    batches, module = list(stream()), network().double()
    whole = trained(name, copy.deepcopy(module), "cpu", batches)
    state = None
    for device, part in (("cpu", batches[:2]), ("cuda", batches[2:22]), ("cpu", batches[22:])):
        moved = trained(name, copy.deepcopy(module), device, part, state)
        state = moved.state_dict()
    assert_same(whole, moved, 2e-3 if name.startswith("ae") else 1e-4)  # latents are float16


@pytest.mark.parametrize("name", NAMES)
def test_graphs_give_the_bits_of_plain_calls_and_resume_is_exact(name, monkeypatch):
    batches = list(stream())
    whole = trained(name, network(0.1), "cuda", batches)
    assert whole.engine._graphs._captured
    half = trained(name, network(0.1), "cuda", batches[:14])
    resumed = trained(name, network(0.1), "cuda", batches[14:], half.state_dict())
    assert_same(whole, resumed)
    assert (whole.predict(batches[0][0], 0) == resumed.predict(batches[0][0], 0)).all()
    monkeypatch.setattr(cuda, "_PLAIN_CALLS", np.inf)
    assert_same(whole, trained(name, network(0.1), "cuda", batches))


@pytest.mark.parametrize("name", ["online", "er", "mer", "er_ace", "er_plus", "gen", "gen_mir"])
def test_an_update_does_not_wait_for_the_gpu(name):
    batches = list(stream())
    learner = trained(name, network(0.1), "cuda", batches)
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
    try:
        learner.observe(*batches[-1])
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_divergence_is_reported_before_a_state_is_saved():
    learner = make_learner("er", network(), device="cuda", learning_rate=1e38)
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        for batch in stream():
            learner.observe(*batch)
        learner.state_dict()


@pytest.mark.parametrize("agent", [MERDQN, MIRDQN])
def test_pixel_agents_learn_with_graphs_as_without(agent, monkeypatch):
    def weights():
        env = gym.make("everplay/Catcher-v0", obs="pixels")
        model = agent("CnnPolicy", env, buffer_size=80, learning_starts=60, device="cuda", seed=0)
        return model.learn(120).q_net.state_dict()

    with_graphs = weights()
    monkeypatch.setattr(cuda, "_PLAIN_CALLS", np.inf)
    torch.testing.assert_close(with_graphs, weights(), atol=0, rtol=0)


@pytest.mark.usefixtures("generated_datasets")
@pytest.mark.parametrize(
    ("name", "device"), [("split_cifar10", "cuda"), ("mnist_rotations", "cpu")]
)
def test_auto_gives_the_gpu_to_convolutions_and_a_run_opens_on_the_cpu(name, device):
    small = "benchmark.tasks=2", "examples_per_task=40"
    main(["train", f"benchmark={name}", "learner=er", *small, "out=run"])
    assert read_results(Path("run"))["versions"]["device"].startswith(device)
    Path("run/results.json").unlink()
    main(["train", "resume=run", "device=cpu"])
    assert read_results(Path("run"))["versions"]["device"] == "cpu"

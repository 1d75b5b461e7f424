import numpy as np
import pytest
import torch
from torch import nn

from everplay.replay import Reservoir
from everplay.supervised import make_learner
from everplay.supervised.learners import past, replay


def network(classes=6):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 12), nn.ReLU(), nn.Linear(12, classes))


def stream(tasks, batches):
    rng = np.random.default_rng(0)
    for task in tasks:
        for _ in range(batches):
            yield rng.normal(size=(4, 5)).astype("f"), 2 * task + rng.integers(2, size=4), task


def test_past_slots_are_those_that_a_scan_finds(monkeypatch):
    monkeypatch.setattr(past, "_MOST_GONE", 7)
    rng = np.random.default_rng(0)
    memory = past.TaskMemory(60, {}, Reservoir(), rng)
    for step, task in enumerate(np.repeat([0, 1, 2, 0], 25).tolist()):
        rows = {"task": np.full(3, task if step % 11 else 3)}
        memory.add_columns_for(rows)
        memory.add(rows)
        slots = memory.past_slots(task)
        expected = [slot for slot in range(len(memory)) if memory.columns["task"][slot] != task]
        assert slots[np.arange(len(slots))].tolist() == expected


@pytest.mark.parametrize("name", ["er", "er_mir"])
def test_tracking_past_slots_changes_no_result_even_across_a_resume(name, monkeypatch):
    def build():
        return make_learner(name, network(), memory_slots=100, seed=0, replay_from="past_tasks")

    scanning = build()
    monkeypatch.setattr(replay, "_SLOTS_TO_SCAN", 0)
    tracking = build()
    assert isinstance(tracking.memory, past.TaskMemory)
    for step, batch in enumerate(stream([0, 1, 2], 20)):
        if step == 30:
            state, tracking = tracking.state_dict(), build()
            tracking.load_state_dict(state)
        scanning.observe(*batch)
        tracking.observe(*batch)
    assert np.array_equal(scanning.engine.weights, tracking.engine.weights)


@pytest.mark.parametrize("name", ["er", "mer_mir", "gem", "er_plus"])
def test_too_large_a_memory_is_refused_with_its_size_before_any_step(name):
    learner = make_learner(name, network(), memory_slots=10**12, task_count=10**6)
    before = learner.engine.snapshot()
    with pytest.raises(ValueError, match=r"needs 36,000.0 GB"):  # 5 floats, a label and a task
        learner.observe(*next(stream([0], 1)))
    assert np.array_equal(before, learner.engine.weights)


def test_icarl_takes_the_same_steps_on_both_engines_though_its_head_grows():
    results = []
    for engine in ("compiled", "torch"):
        net = network(4)
        learner = make_learner("icarl", net, seed=0, engine=engine)
        for step, batch in enumerate(stream([0, 1], 3)):
            if step == 5:
                torch.manual_seed(1)
                net[2] = nn.Linear(12, 6)
            learner.observe(*batch)
        results.append(torch.cat([weights.detach().flatten() for weights in net.parameters()]))
    assert torch.allclose(*results, atol=1e-5)


def test_ewc_reports_the_loss_of_the_latest_batch_alone():
    learner = make_learner("ewc", net := network())
    for x, y, task in stream([0, 1], 2):
        expected = nn.functional.cross_entropy(net(torch.tensor(x)), torch.tensor(y)).item()
        learner.observe(x, y, task)
        assert learner.engine.loss == pytest.approx(expected, rel=1e-5)

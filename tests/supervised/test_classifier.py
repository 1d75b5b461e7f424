"""What holds for every learner that takes any kind of input."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from everplay.supervised import LEARNERS, make_learner

NAMES = [name for name in LEARNERS if not name.startswith(("iid", "gen", "ae"))]
TASK_FREE = [
    "er",
    "mer",
    "mer_one_batch",
    "mer_boosted",
    "er_mir",
    "mer_mir",
    "er_ace",
    "der_pp",
    "er_plus",
]
CENTRES = 3 * np.random.default_rng(0).normal(size=(6, 8))


def plain():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 20), nn.ReLU(), nn.Linear(20, 6))


def normalised():
    torch.manual_seed(0)
    middle = nn.BatchNorm1d(20), nn.ReLU(), nn.Dropout(0.1)
    return nn.Sequential(nn.Linear(8, 20), *middle, nn.Linear(20, 6))


def stream(batches=4, sizes=(10, 1, 7)):
    rng = np.random.default_rng(1)
    for task in range(3):
        for batch in range(batches):
            y = rng.integers(2, size=sizes[batch % len(sizes)]) + 2 * task
            yield CENTRES[y] + rng.normal(size=(len(y), 8)), y, task


def build(name, module, seed=0, **settings):
    if "mir" in name:
        settings |= {"candidates": 12}
    return make_learner(name, module, **{"memory_slots": 30, "task_count": 3} | settings, seed=seed)


def trained(learner, batches):
    for batch in batches:
        learner.observe(*batch)
    return learner


def same_weights(a, b, **tolerance):
    exactly = {"atol": 0, "rtol": 0}
    torch.testing.assert_close(a.module.state_dict(), b.module.state_dict(), **tolerance or exactly)


@pytest.mark.parametrize("network", [plain, normalised])
@pytest.mark.parametrize("name", NAMES)
def test_a_saved_state_carries_on_exactly(name, network):
    batches = list(stream())
    first = trained(build(name, network()), batches[:6])
    torch.save(first.state_dict(), "state.pt")
    second = build(name, network(), seed=5)
    second.load_state_dict(torch.load("state.pt", weights_only=True))
    same_weights(trained(first, batches[6:]), trained(second, batches[6:]))
    assert (first.predict(CENTRES, 0) == second.predict(CENTRES, 0)).all()


@pytest.mark.parametrize("name", [name for name in NAMES if name != "icarl"])
def test_a_state_moves_between_the_engines(name):
    batches = list(stream())
    compiled = trained(build(name, plain(), engine="compiled"), batches[:6])
    eager = build(name, plain(), engine="torch")
    eager.load_state_dict(compiled.state_dict())
    same_weights(trained(compiled, batches[6:]), trained(eager, batches[6:]), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", TASK_FREE)
def test_replay_needs_no_task_ids(name):
    told = trained(build(name, plain()), stream())
    same_weights(told, trained(build(name, plain()), (batch[:2] for batch in stream())))


@pytest.mark.parametrize("network", [plain, normalised])
@pytest.mark.parametrize("name", ["er", "mer", "er_mir"])
def test_replay_remembers_the_first_classes(name, network):
    learner = trained(build(name, network()), stream(15))
    assert learner.predict(CENTRES).tolist() == [0, 1, 2, 3, 4, 5]


def test_predicting_and_measuring_change_no_training():
    watched = build("er_mir", normalised())
    for batch in stream():
        watched.predict(batch[0])
        watched.gradient_alignment(batch, batch)
        watched.observe(*batch)
    same_weights(watched, trained(build("er_mir", normalised()), stream()))


def test_tensors_and_bytes_are_taken_as_their_float_arrays():
    pixels = np.random.default_rng(0).integers(256, size=(9, 2, 4), dtype=np.uint8)
    labels = np.arange(9) % 6
    learners = [build("er", nn.Sequential(nn.Flatten(), *plain())) for _ in range(2)]
    for _ in range(2):
        learners[0].observe(pixels / 255, labels.astype(float))
        learners[1].observe(torch.tensor(pixels), torch.tensor(labels, dtype=torch.int32)[:, None])
        learners[1].observe(pixels[:0], [])
    same_weights(*learners, atol=1e-6, rtol=1e-5)
    assert isinstance(learners[1].predict(torch.tensor(pixels)), torch.Tensor)
    assert learners[1].predict(pixels[:0]).shape == (0,)


def test_unscaled_pixels_are_refused_after_scaled_ones():
    pixels = np.full((2, 2, 4), 200, np.uint8)
    learner = trained(build("er", nn.Sequential(nn.Flatten(), *plain())), [(pixels, [0, 1])])
    assert (learner.predict(pixels / 255) == learner.predict(pixels)).all()
    with pytest.raises(ValueError, match="are float64 and reach 200"):
        learner.predict(pixels * 1.0)


def test_token_ids_and_double_precision_reach_the_module_as_they_are():
    module = nn.Sequential(
        nn.Embedding(300, 4, sparse=True), nn.Flatten(), nn.Linear(8, 2)
    ).double()
    learner, tokens = build("er", module, learning_rate=0.5), np.array([[299, 1], [5, 2]])
    assert trained(learner, [(tokens, [1, 0])] * 20).predict(tokens).tolist() == [1, 0]


@pytest.mark.parametrize("name", ["er_mir", "mer"])
def test_a_frozen_backbone_keeps_its_statistics(name):
    module = normalised()
    module[:2].requires_grad_(False)
    trained(build(name, module), stream())
    torch.testing.assert_close(module[:2].state_dict(), normalised()[:2].state_dict())


def test_changes_to_the_module_between_calls_are_followed():
    learner, batch = build("ewc", plain()), next(stream())
    learner.observe(*batch)
    learner.module[0].requires_grad_(False)
    before = copy.deepcopy(learner.module)
    learner.observe(*batch)
    assert learner.module[0].weight.equal(before[0].weight)
    assert not learner.module[2].weight.equal(before[2].weight)
    learner.module[2] = nn.Linear(20, 9)
    with pytest.raises(ValueError, match="cannot change shape"):
        learner.observe(*batch)

    growing = trained(build("er", plain()), [batch])
    growing.module[2] = nn.Linear(20, 9)
    assert trained(growing, [(-CENTRES[:1], [8])] * 30).predict(-CENTRES[:1]) == 8


GOOD = np.ones((2, 8))


@pytest.mark.parametrize("network", [plain, normalised])
@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ((GOOD, [0, 6]), "label must be a whole number from 0 to 5, not 6"),
        ((GOOD, [-1, 0]), "not -1"),
        ((GOOD, [0.5, 1]), "not 0.5"),
        ((GOOD, ["cat", "dog"]), "not 'cat'"),
        ((GOOD, [0]), "Expected 2 labels"),
        ((GOOD, np.eye(6)[:2]), "Expected 2 labels"),
        ((GOOD * [[1], [np.nan]], [0, 1]), "Row 1 of the inputs has NaN"),
        ((np.ones((2, 9)), [0, 1]), r"shape \(9,\)"),
        ((GOOD.astype(np.uint8), [0, 1]), "may be pixels or features"),
        ((np.ones(8), [0]), "batch of inputs"),
        ((GOOD, [0, 1], "first"), "task must be a whole number"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(network, first, batch, words):
    learner, twin = (trained(build("mer", network()), [] if first else stream(1)) for _ in range(2))
    with pytest.raises(ValueError, match=words):
        learner.observe(*batch)
    same_weights(trained(learner, stream(1)), trained(twin, stream(1)))


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("mre", {}, "Choose from: online, er"),
        ("er", {"rate": 1}, "no setting 'rate'. Choose from: learning_rate"),
        ("er", {"learning_rate": -1}, "learning_rate must be a number above 0"),
        ("er", {"memory_slots": 0}, "memory_slots must be a whole number of at least 1"),
        ("er_plus", {"balanced": "false"}, "balanced must be True or False"),
        ("er", {"replay_from": "old"}, "all, past_tasks"),
        ("er", {"device": "cuda:99"}, "needs a GPU"),
        ("gem", {"task_count": None}, "needs task_count="),
        ("iid_offline", {}, "shuffled data"),
    ],
)
def test_impossible_settings_are_refused(name, settings, words):
    with pytest.raises(ValueError, match=words):
        build(name, plain(), **settings)


@pytest.mark.parametrize("name", ["er_tasks", "independent", "task_input", "ewc", "gem", "icarl"])
def test_learners_that_need_the_task_ask_for_it(name):
    with pytest.raises(ValueError, match="needs task="):
        build(name, plain()).observe(GOOD, [0, 1])


def test_divergence_names_the_setting_to_lower():
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        trained(build("er", plain(), learning_rate=1e12), stream())


def test_another_methods_state_is_refused():
    with pytest.raises(ValueError, match="of MER with 30 slots, not ER with 30 slots"):
        build("er", plain()).load_state_dict(build("mer", plain()).state_dict())

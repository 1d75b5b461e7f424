"""Each method against a few lines of plain autograd."""

import copy

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

from everplay.supervised import make_learner
from everplay.supervised.learners.icarl import herd

both_engines = pytest.mark.parametrize("engine", ["compiled", "torch"])
RATE = 0.1


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 4))


def data(seed, count=6, labels=range(4)):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(count, 5, generator=generator), torch.tensor([*labels] * count)[:count]


def flat(net):
    return torch.cat([p.detach().flatten() for p in net.parameters()])


def gradient(net, loss):
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(net.parameters()))])


def loss_on(net, x, y):
    return cross_entropy(net(x), y)


def set_weights(net, vector):
    nn.utils.vector_to_parameters(vector.clone(), net.parameters())


def descend(net, loss):
    set_weights(net, flat(net) - RATE * gradient(net, loss))


def pair(name, **settings):
    return make_learner(name, network(), learning_rate=RATE, seed=0, **settings), network()


def assert_same(learner, net):
    torch.testing.assert_close(flat(learner.module), flat(net), atol=2e-5, rtol=1e-4)


@both_engines
def test_online_takes_its_iterations_on_each_batch(engine):
    learner, net = pair("online", engine=engine, iterations=3)
    learner.observe(*data(0))
    for _ in range(3):
        descend(net, loss_on(net, *data(0)))
    assert_same(learner, net)


@both_engines
def test_reptile_keeps_a_share_of_every_few_batches(engine):
    learner, net = pair("reptile", engine=engine, batches=2, across_rate=0.25)
    for first in (0, 2):
        start = flat(net)
        for seed in (first, first + 1):
            learner.observe(*data(seed))
            descend(net, loss_on(net, *data(seed)))
        set_weights(net, start + 0.25 * (flat(net) - start))
    assert_same(learner, net)


@both_engines
def test_past_tasks_are_replayed_and_the_current_one_is_not(engine):
    learner, net = pair("er", engine=engine, replay_from="past_tasks", replayed=100)
    for seed, task in enumerate((0, 1, 1)):
        learner.observe(*data(seed), task=task)
        descend(net, loss_on(net, *data(seed)) + task * loss_on(net, *data(0)))
    assert_same(learner, net)


@both_engines
def test_er_tasks_sums_the_mean_loss_of_each_task(engine):
    learner, net = pair("er_tasks", engine=engine, replayed=100)
    batches = [data(seed, count) for seed, count in enumerate((7, 2, 3))]
    for task, batch in enumerate(batches):
        learner.observe(*batch, task=task)
        descend(net, sum(loss_on(net, *each) for each in batches[: task + 1]))
    assert_same(learner, net)


@both_engines
def test_ewc_adds_one_penalty_for_each_past_task(engine):
    learner, net = pair("ewc", engine=engine, strength=3.0, examples=8)
    past = []
    for task in range(3):
        batches = data(2 * task), data(2 * task + 1)
        for batch in batches:
            learner.observe(*batch, task=task)
            weights = torch.cat([p.flatten() for p in net.parameters()])
            penalty = sum((fisher * (weights - then) ** 2).sum() for fisher, then in past)
            descend(net, loss_on(net, *batch) + 3 * penalty)
        x, y = (torch.cat(parts)[:8] for parts in zip(*batches, strict=True))
        past.append((gradient(net, loss_on(net, x, y)) ** 2, flat(net)))
    assert_same(learner, net)


@both_engines
@pytest.mark.parametrize("margin", [0.0, 0.5])
def test_gem_solves_its_quadratic_program(engine, margin):
    learner, net = pair("gem", engine=engine, margin=margin, task_count=4, memory_slots=16)
    kept, bent = [], 0
    for task in range(4):
        x, y = data(task, labels=[task])
        learner.observe(x, y, task=task)
        step = gradient(net, loss_on(net, x, y)).double()
        past = np.array([gradient(net, loss_on(net, *old)).numpy() for old in kept], float)
        if kept and (past @ step.numpy() < 0).any():
            dual = minimize(
                lambda v, past=past, g=step: ((v @ past + g.numpy()) ** 2).sum(),
                np.ones(task),
                bounds=[(margin, None)] * task,
                tol=1e-14,
            )
            step, bent = step + torch.tensor(dual.x @ past), bent + 1
        set_weights(net, flat(net) - RATE * step.float())
        kept.append((x[-4:], y[-4:]))
    assert bent >= 2
    assert_same(learner, net)


@both_engines
def test_independent_networks_start_from_the_last_and_never_change_again(engine):
    learner, net = pair("independent", engine=engine)
    probe, answers = data(9, 200)[0], []
    for task in (0, 1):
        for _ in range(10):
            learner.observe(*data(task), task=task)
            descend(net, loss_on(net, *data(task)))
        answers.append(net(probe).argmax(1))
    assert not answers[0].equal(answers[1])
    assert all(learner.predict(probe, task).equal(answers[task]) for task in (0, 1))
    assert_same(learner, net)


@both_engines
def test_task_input_keeps_each_first_layer_and_shares_the_rest(engine):
    learner, _ = pair("task_input", engine=engine)
    learner.observe(*data(0), task=0)
    first, probe = copy.deepcopy(learner.module[0]), data(9, 200)[0]
    for _ in range(10):
        learner.observe(*data(1), task=1)
    assert learner.predict(probe, 0).equal(learner.module[1:](first(probe)).argmax(1))
    assert learner.predict(probe, 1).equal(learner.module(probe).argmax(1))
    assert (first.weight - learner.module[0].weight).abs().mean() > 0.1


def test_icarl_distils_old_classes_and_predicts_by_the_nearest_mean():
    learner, net = pair("icarl", iterations=1, replayed=100)
    old, new = data(0, labels=[0, 1]), data(1, labels=[2, 3])
    hot = torch.eye(4)
    learner.observe(*old, task=0)
    descend(net, 2 * binary_cross_entropy_with_logits(net(old[0])[:, :2], hot[old[1], :2]))
    teacher = copy.deepcopy(net)
    x, y = (torch.cat(parts) for parts in zip(new, old, strict=True))
    targets = torch.cat((teacher(x)[:, :2].sigmoid().detach(), hot[y, 2:]), 1)
    for _ in range(3):
        learner.observe(*new, task=1)
        descend(net, 4 * binary_cross_entropy_with_logits(net(x), targets))
    assert_same(learner, net)
    features, probe = normalize(net[:2](x)), data(9, 100)[0]
    means = normalize(torch.stack([features[y == label].mean(0) for label in range(4)]))
    assert learner.predict(probe).equal(torch.cdist(normalize(net[:2](probe)), means).argmin(1))
    with pytest.raises(ValueError, match="new classes in each task, but 0 came back"):
        learner.observe(*old, task=2)


def test_herding_keeps_the_mean_of_its_picks_nearest_to_the_whole_mean():
    features, picked = np.random.default_rng(0).normal(size=(30, 4)), []
    for _ in range(12):
        rest = [row for row in range(30) if row not in picked]
        gaps = [np.linalg.norm(features[[*picked, row]].mean(0) - features.mean(0)) for row in rest]
        picked.append(rest[np.argmin(gaps)])
    assert herd(features, 12) == picked


@both_engines
def test_heads_keep_other_tasks_outputs_out_of_the_loss_and_the_answer(engine):
    heads = [[1, 1, 0, 0], [0, 0, 1, 1]]
    learner, net = pair("online", engine=engine, heads=heads)
    x, y = data(0, labels=[2, 3])
    learner.observe(x, y, task=1)
    descend(net, cross_entropy(net(x)[:, 2:], y - 2))
    assert_same(learner, net)
    assert learner.predict(x, 0).equal(net(x)[:, :2].argmax(1))
    with pytest.raises(ValueError, match="not among the outputs of its task"):
        learner.observe(x, y, task=0)


@both_engines
def test_alignment_is_the_mean_dot_product_of_single_gradients(engine):
    learner, net = pair("er", engine=engine)
    new, (x, y) = data(0, 1), data(1, 5)
    own = gradient(net, loss_on(net, *new))
    dots = [own @ gradient(net, loss_on(net, x[[i]], y[[i]])) for i in range(5)]
    assert learner.gradient_alignment(new, (x, y)) == pytest.approx(np.mean(dots), rel=1e-4)


@both_engines
def test_er_ace_hides_absent_classes_that_were_seen_from_the_incoming_loss_alone(engine):
    learner, net = pair("er_ace", engine=engine, replayed=100)
    old, (x, y) = data(0, labels=[0, 1]), data(1, labels=[1, 2])
    learner.observe(*old)
    descend(net, loss_on(net, *old))
    learner.observe(x, y)
    descend(net, cross_entropy(net(x)[:, 1:], y - 1) + loss_on(net, *old))
    assert_same(learner, net)


@both_engines
def test_der_pp_holds_on_to_the_logits_from_insertion(engine):
    learner, net = pair("der_pp", engine=engine, replayed=100, logit_weight=3, label_weight=0.25)
    kept = []
    for x, y in map(data, range(3)):
        learner.observe(x, y)
        loss, logits = loss_on(net, x, y), net(x).detach()
        if kept:
            old_x, old_y, then = (torch.cat(parts) for parts in zip(*kept, strict=True))
            loss += 3 * (net(old_x) - then).square().mean() + 0.25 * loss_on(net, old_x, old_y)
        kept.append((x, y, logits))
        descend(net, loss)
    assert_same(learner, net)


@both_engines
def test_er_plus_takes_one_mean_masks_long_absent_classes_and_averages(engine):
    settings = {"iterations": 1, "replayed": 500, "averaging": 1, "weight_decay": 0.1}
    learner, net = pair("er_plus", engine=engine, **settings)
    batches = [data(seed, 60, labels) for seed, labels in enumerate(([0, 1], [2], [3]))]
    trail = []
    for index, batch in enumerate(batches):
        learner.observe(*batch)
        x, y = (torch.cat(parts) for parts in zip(*batches[: index + 1], strict=True))
        hidden = torch.zeros(len(y), 4)
        hidden[120:, :2] = torch.inf  # only the third batch comes over 100 examples after them
        descend(net, cross_entropy(net(x) - hidden, y))
        set_weights(net, 0.9 * flat(net))
        trail.append(flat(net))
    assert_same(learner, net)
    set_weights(net, sum(trail) / 3)
    torch.testing.assert_close(flat(learner.averaged), flat(net))
    assert learner.predict(x).equal(net(x).argmax(1)) and not learner.averaged.training


@pytest.mark.parametrize(
    ("last", "settings", "kept"),
    [
        (nn.Identity(), {}, 1),
        (nn.BatchNorm1d(4), {}, 0.9997),
        (nn.Identity(), {"learning_rate": 0.001, "weight_decay": 0.1}, 0.999),
    ],
)
def test_er_plus_decays_under_batch_norm_and_less_at_a_lower_rate(last, settings, kept):
    learner = make_learner("er_plus", network().append(last), **settings)
    learner.observe(torch.zeros(2, 5), [0, 1])  # which gives the first weights no gradient
    torch.testing.assert_close(learner.module[0].weight, kept * network()[0].weight)


def test_er_plus_learns_from_a_large_batch_as_from_its_parts():
    (whole, _), (by_parts, _), (x, y) = pair("er_plus"), pair("er_plus"), data(0, 128)
    whole.observe(x, y)
    for part in zip(x.split(10), y.split(10), strict=True):
        by_parts.observe(*part)
    assert flat(whole.averaged).equal(flat(by_parts.averaged))


def test_er_plus_predicts_with_weights_loaded_before_it_trains():
    learner, net = pair("er_plus")
    set_weights(net, -3 * flat(net))
    learner.module.load_state_dict(net.state_dict())
    assert learner.predict(data(0, 50)[0]).equal(net(data(0, 50)[0]).argmax(1))


@both_engines
def test_a_batch_without_rows_adds_nothing(engine):
    learner, net = pair("online", engine=engine)
    x, y = data(0)
    batch = learner.objective.batch({"input": x.numpy(), "label": y.numpy()})
    empty = batch.part(slice(0))
    learner.engine.step(empty)
    learner.engine.step_each(empty)
    learner.engine.step(empty, batch, empty)
    descend(net, loss_on(net, x, y))
    assert_same(learner, net)
    assert not learner.engine.gradient(empty).any()

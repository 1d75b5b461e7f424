"""Each rule and retrieval against the paper's steps in plain autograd, on both engines."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from everplay import replay
from everplay.replay import Batch, Column, Learner, Memory

RATE, STORED = 0.1, 30
NEW = STORED  # the index of the incoming example


class Classification:
    columns = ("x", "y")

    def __init__(self, engine):
        self.asarray = engine.asarray

    def batch(self, rows):
        return Batch(replay.cross_entropy, self.asarray(rows["x"]), self.asarray(rows["y"]))


class Scripted:
    def __init__(self, *draws):
        self.draws = list(draws)

    def select(self, learner, incoming, count, eligible):
        return np.array(self.draws.pop(0))


class Case:
    def __init__(self, engine):
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(5, 20), nn.ReLU(), nn.Linear(20, 3))
        self.plain = copy.deepcopy(self.net)
        self.x, self.y = torch.randn(STORED + 1, 5), torch.randint(3, (STORED + 1,))
        optimizer = torch.optim.SGD(self.net.parameters(), RATE)
        engine = replay.make_engine(self.net, optimizer, engine=engine)
        columns, rng = (
            {"x": Column(np.float32, (5,)), "y": Column(np.int64)},
            np.random.default_rng(0),
        )
        memory = Memory(STORED, columns, replay.Fifo(), rng)
        memory.add(self.rows(slice(STORED)))
        self.learner = Learner(engine, memory, None, None, Classification(engine), rng)

    def rows(self, chosen):
        return {"x": self.x[chosen].numpy(), "y": self.y[chosen].numpy()}

    def observe(self, rule, *draws):
        self.learner.rule, self.learner.retrieval = rule, Scripted(*draws)
        self.learner.observe(self.rows([NEW]))

    def loss(self, chosen, **options):
        return cross_entropy(self.plain(self.x[chosen]), self.y[chosen], **options)

    def sgd(self, loss, rate=RATE):
        gradients = torch.autograd.grad(loss, list(self.plain.parameters()))
        for weight, gradient in zip(self.plain.parameters(), gradients, strict=True):
            weight.data -= rate * gradient

    def weights(self):
        return [weight.detach().clone() for weight in self.plain.parameters()]

    def reptile(self, start, rate):
        for weight, old in zip(self.plain.parameters(), start, strict=True):
            weight.data = old + rate * (weight.data - old)

    def agree(self):
        pairs = zip(self.net.parameters(), self.plain.parameters(), strict=True)
        return all(torch.allclose(ours, plain, atol=1e-6) for ours, plain in pairs)


@pytest.fixture(params=["compiled", "torch"])
def case(request):
    return Case(request.param)


def test_algorithm_1(case):
    draws = [3, 7, 7], [1, 20, 4]
    case.observe(replay.MetaExperienceReplay(3, 2, within_rate=0.3, across_rate=0.6), *draws)
    before_all = case.weights()
    for drawn in draws:
        before_batch = case.weights()
        for example in [NEW, *drawn]:
            case.sgd(case.loss([example]))
        case.reptile(before_batch, 0.3)
    case.reptile(before_all, 0.6)
    assert case.agree()


def test_algorithm_4(case):
    case.observe(replay.ExperienceReplay(3), [3, 7, 9])
    case.sgd(case.loss([NEW, 3, 7, 9]))
    assert case.agree()


def test_separate_means(case):
    case.observe(replay.ExperienceReplay(3, separate_means=True), [3, 7, 9])
    case.sgd(case.loss([NEW]) + case.loss([3, 7, 9]))
    assert case.agree()


def test_algorithm_6(case):
    case.observe(replay.OneBatchMER(3, across_rate=0.4), [3, 7, 9])
    start = case.weights()
    for example in [3, 7, 9, NEW]:
        case.sgd(case.loss([example]))
    case.reptile(start, 0.4)
    assert case.agree()


@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_algorithm_7_puts_the_boosted_example_anywhere(engine):
    places = []
    for seed in range(12):
        for place in range(3):
            case = Case(engine)
            case.learner.rng = np.random.default_rng(seed)
            case.observe(replay.BoostedMER(2, across_rate=0.4, boost=5), [3, 7])
            start, order = case.weights(), [3, 7]
            order.insert(place, NEW)
            for example in order:
                case.sgd(case.loss([example]), 5 * RATE if example == NEW else RATE)
            case.reptile(start, 0.4)
            places += [place] * case.agree()
    assert len(places) == 12 and set(places) == {0, 1, 2}


def losses_around_a_virtual_step(case, rate):
    before = case.loss(slice(STORED), reduction="none").detach()
    start = case.weights()
    case.sgd(case.loss([NEW]), rate)
    after = case.loss(slice(STORED), reduction="none").detach()
    case.reptile(start, 0)
    return before, after


def select(case, retrieval, count, eligible=None):
    memory = case.learner.memory
    if not memory.staged:
        memory.stage(case.rows([NEW]))
    return retrieval.select(case.learner, memory.incoming(), count, eligible).tolist()


@pytest.mark.parametrize("rate", [None, 0.7])
def test_mir_ranks_by_the_rise_in_loss_and_changes_nothing(case, rate):
    before, after = losses_around_a_virtual_step(case, rate or RATE)
    chosen = select(case, replay.MaximallyInterfered(STORED, rate), 8)
    assert chosen == (after - before).topk(8).indices.tolist() and case.agree()


def test_mi2_measures_from_the_best_loss_so_far(case):
    mir = replay.MaximallyInterfered(STORED, against_best=True)
    earlier, _ = losses_around_a_virtual_step(case, RATE)
    select(case, mir, 8)
    case.learner.engine.step_each(case.learner.batch(np.array([0, 1])))
    case.sgd(case.loss([0])), case.sgd(case.loss([1]))
    before, after = losses_around_a_virtual_step(case, RATE)
    expected = (after - torch.minimum(earlier, before)).topk(8).indices.tolist()
    assert select(case, mir, 8) == expected != (after - before).topk(8).indices.tolist()


@pytest.mark.parametrize("retrieval", [replay.Uniform(), replay.MaximallyInterfered(6)])
def test_only_eligible_slots_are_replayed(case, retrieval):
    eligible = np.arange(0, STORED, 3)
    seen = {slot for _ in range(100) for slot in select(case, retrieval, 4, eligible)}
    assert len(seen) > 4 and seen <= set(eligible)


def test_rows_reach_the_memory_only_after_the_update(case):
    class Peek:
        def update(self, learner, incoming):
            self.offered = learner.memory.offered

    case.observe(rule := Peek())
    assert (rule.offered, case.learner.memory.offered) == (STORED, STORED + 1)

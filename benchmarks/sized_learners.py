"""A learner, or its eager loop, at a given size: in the last task, with a full memory."""

import dataclasses
from functools import cache, partial
from itertools import cycle, pairwise
from typing import Any

import eager_decoding
import eager_learners
import numpy as np
import torch
from sized import Size, Step
from torch import nn

from everplay.supervised import LEARNERS, Classifier, make_learner
from everplay.supervised.data import load_dataset
from everplay.supervised.method import Method

EAGER = {
    "online": eager_learners.Online,
    "er": eager_learners.ER,
    "er_tasks": eager_learners.ERTasks,
    "reptile": eager_learners.Reptile,
    "mer": eager_learners.MER,
    "mer_one_batch": eager_learners.MEROneBatch,
    "mer_boosted": eager_learners.MERBoosted,
    "er_mir": eager_learners.ERMIR,
    "mer_mir": eager_learners.MERMIR,
    "independent": eager_learners.Independent,
    "task_input": eager_learners.TaskInput,
    "ewc": eager_learners.EWC,
    "gem": eager_learners.GEM,
    "icarl": eager_learners.ICaRL,
    "iid_online": eager_learners.Online,
    "iid_offline": eager_learners.Online,
    "gen": eager_decoding.Gen,
    "gen_mir": eager_decoding.GenMIR,
    "ae_random": eager_decoding.AERandom,
    "ae_mir": eager_decoding.AEMIR,
    "er_ace": eager_learners.ERACE,
    "der_pp": eager_learners.DERPP,
    "er_plus": eager_learners.ERPlus,
}
DECODING = ("gen", "gen_mir", "ae_random", "ae_mir")
_BY_TASK = ("independent", "task_input", "ewc", "gem", "icarl")  # these are shown every task first
_POOL, _BATCH = 2560, 10


def one_at_a_time(name: str) -> bool:
    return getattr(LEARNERS[name], "one_at_a_time", False)


def batch_size(name: str, size: Size) -> int:
    return 1 if one_at_a_time(name) else size.batch or _BATCH


def method_for(name: str, size: Size, **settings: Any) -> Method:
    """At a low rate, since units that die would flatter an engine that skips zeros."""
    method = LEARNERS[name](learning_rate=0.001, **settings)
    if size.batch and hasattr(method, "replayed") and name not in DECODING:
        method.replayed = size.batch
        if hasattr(method, "candidates"):
            method.candidates = max(method.candidates, 2 * size.batch)
    return method


@cache
def pool(dense: int | None) -> tuple[np.ndarray, torch.Tensor, np.ndarray]:
    """Inputs as a stream has them and as an eager loop wants them, and a bit to learn of each."""
    if dense:
        x = np.random.default_rng(0).standard_normal((_POOL, dense), np.float32)
        return x, torch.from_numpy(x), (x[:, 0] > 0).astype(np.int64)
    data = load_dataset("mnist")
    x = np.array(data.train_x[:_POOL])
    return x, torch.from_numpy(x) / 255, data.train_y[:_POOL].astype(np.int64) % 2


def network(size: Size) -> nn.Module:
    torch.manual_seed(0)
    layers, widths = [], [size.dense or 28 * 28, *[size.width] * size.depth]
    for pair in pairwise(widths):
        layers += [nn.Linear(*pair), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(size.width, 2 * size.tasks))


def learner_for(name: str, size: Size, engine: str = "auto", **settings: Any) -> Classifier:
    settings = dataclasses.asdict(method_for(name, size, **settings))
    setup = {"memory_slots": size.slots, "task_count": size.tasks, "engine": engine, "seed": 0}
    return make_learner(name, network(size), **setup, **settings)


def ours(name: str, size: Size, engine: str = "auto", **settings: Any) -> Step:
    learner, (x, _, bits) = learner_for(name, size, engine, **settings), pool(size.dense)
    step = _in_last_task(name, size, learner.observe, x, bits)
    for memory in learner.memories if name not in DECODING else ():
        rows, labels = _stored(size, memory.capacity)
        state = memory.state_dict()
        given = {"input": x[rows], "label": labels, "task": labels // 2}
        repeated = {n: c[rows % len(c)] for n, c in state["stored"].items() if n not in given}
        memory.load_state_dict(state | {"stored": given | repeated, "offered": len(rows)})
    if name in ("gem", "er_plus") or settings:  # these derive something from the memory
        learner.load_state_dict(learner.state_dict())
        step()
    return step


def theirs(name: str, size: Size, **settings: Any) -> Step:
    (_, x, bits), (rows, labels) = pool(size.dense), _stored(size, size.slots)
    method = method_for(name, size, **settings)
    loop = EAGER[name](network(size), method, x[rows], torch.from_numpy(labels))
    return _in_last_task(name, size, loop.observe, x, torch.from_numpy(bits))


def _stored(size: Size, count: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.arange(count) % _POOL
    return rows, pool(size.dense)[2][rows] + 2 * (np.arange(count) * size.tasks // count)


def _in_last_task(name: str, size: Size, observe: Any, x: Any, bits: Any) -> Step:
    last, count = size.tasks - 1, batch_size(name, size)
    for task in range(last if name in _BY_TASK else name in DECODING):
        rows = slice(120 if name in DECODING else _BATCH)
        observe(x[rows], bits[rows] + 2 * task, task)
    starts, y = range(0, min(_POOL - count + 1, 250 * count), count), bits + 2 * last
    steps = cycle([partial(observe, x[i : i + count], y[i : i + count], last) for i in starts])
    next(steps)()
    return lambda: next(steps)()

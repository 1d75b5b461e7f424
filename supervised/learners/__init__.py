"""The learners by name. Each name stands for a dataclass of settings, which builds the learner."""

import dataclasses
from typing import Any

import numpy as np
import torch
from torch import nn

from everplay.replay.checks import check_choice, check_device
from everplay.supervised.classifier import Classifier
from everplay.supervised.learners.ace import ERACE
from everplay.supervised.learners.compressed import AEMIR, AERandom
from everplay.supervised.learners.der import DERPP
from everplay.supervised.learners.ewc import EWC
from everplay.supervised.learners.gem import GEM
from everplay.supervised.learners.generative import Gen, GenMIR
from everplay.supervised.learners.icarl import ICaRL
from everplay.supervised.learners.online import IIDOffline, IIDOnline, Online
from everplay.supervised.learners.per_task import Independent, TaskInput
from everplay.supervised.learners.plus import ERPlus
from everplay.supervised.learners.replay import (
    ER,
    ERMIR,
    MER,
    MERMIR,
    ERTasks,
    MERBoosted,
    MEROneBatch,
)
from everplay.supervised.learners.reptile import Reptile
from everplay.supervised.method import Method, Setup

LEARNERS: dict[str, type[Method]] = {
    "online": Online,
    "er": ER,
    "er_tasks": ERTasks,
    "reptile": Reptile,
    "mer": MER,
    "mer_one_batch": MEROneBatch,
    "mer_boosted": MERBoosted,
    "er_mir": ERMIR,
    "mer_mir": MERMIR,
    "independent": Independent,
    "task_input": TaskInput,
    "ewc": EWC,
    "gem": GEM,
    "icarl": ICaRL,
    "iid_online": IIDOnline,
    "iid_offline": IIDOffline,
    "gen": Gen,
    "gen_mir": GenMIR,
    "ae_random": AERandom,
    "ae_mir": AEMIR,
    "er_ace": ERACE,
    "der_pp": DERPP,
    "er_plus": ERPlus,
}


def make_learner(
    method: str | type[Method],
    module: nn.Module,
    *,
    memory_slots: int = 500,
    seed: int | None = None,
    device: torch.device | str | None = None,
    engine: str = "auto",
    task_count: int | None = None,
    heads: Any = None,
    **settings: Any,
) -> Classifier:
    """A learner that trains `module` in place, where it is or on `device`. See docs/python.md."""
    if isinstance(method, str):
        check_choice("learner", method, LEARNERS)
    kind = LEARNERS[method] if isinstance(method, str) else method
    if issubclass(kind, IIDOnline):
        raise ValueError(f"{method} reorders a whole benchmark. Give 'online' shuffled data.")
    known = [setting.name for setting in dataclasses.fields(kind)]
    if unknown := settings.keys() - set(known):
        raise ValueError(
            f"{kind.__name__} has no setting {min(unknown)!r}. Choose from: {', '.join(known)}."
        )
    masks = None if heads is None else np.asarray(heads, bool)
    chosen, setup = kind(**settings), Setup(memory_slots, seed, engine, task_count, masks)
    if device not in (None, "auto"):
        check_device(device)
        module.to(device)
    return chosen.build(module, setup)

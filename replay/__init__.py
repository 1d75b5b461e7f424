"""The replay core: a method is one choice each of memory, retrieval, update rule and objective."""

from everplay.replay.batch import Batch, Objective, Rows, cross_entropy, huber, squared_error
from everplay.replay.draws import Slots
from everplay.replay.engines import Engine, make_engine
from everplay.replay.eviction import ClassBalanced, Eviction, Fifo, RecentAndReservoir, Reservoir
from everplay.replay.learner import Learner
from everplay.replay.memory import Column, Memory
from everplay.replay.retrieval import MaximallyInterfered, Retrieval, Uniform
from everplay.replay.rules import (
    BoostedMER,
    ExperienceReplay,
    GroupedReplay,
    MetaExperienceReplay,
    OneBatchMER,
    UpdateRule,
)

__all__ = [
    "Batch",
    "BoostedMER",
    "ClassBalanced",
    "Column",
    "Engine",
    "Eviction",
    "ExperienceReplay",
    "Fifo",
    "GroupedReplay",
    "Learner",
    "MaximallyInterfered",
    "Memory",
    "MetaExperienceReplay",
    "Objective",
    "OneBatchMER",
    "RecentAndReservoir",
    "Reservoir",
    "Retrieval",
    "Rows",
    "Slots",
    "Uniform",
    "UpdateRule",
    "cross_entropy",
    "huber",
    "make_engine",
    "squared_error",
]

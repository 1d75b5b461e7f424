"""Two engines with one interface, and the choice between them."""

import math

import numpy as np
import torch
from torch import nn

from everplay.replay.engines.base import Engine
from everplay.replay.engines.compiled import CompiledEngine
from everplay.replay.engines.eager import TorchEngine
from everplay.replay.engines.support import obstacle

__all__ = ["ENGINES", "CompiledEngine", "Engine", "TorchEngine", "choose_compiled", "make_engine"]

ENGINES = ("auto", "compiled", "torch")


def choose_compiled(engine: str, obstacle: str | None) -> bool:
    """Whether the setting `engine` means the compiled engine, given what stands in its way."""
    if engine not in ENGINES:
        raise ValueError(f"Unknown engine {engine!r}. Choose from: {', '.join(ENGINES)}.")
    if engine == "compiled" and obstacle:
        raise ValueError(f"engine=compiled is not possible, because {obstacle}. Use engine=auto.")
    return engine != "torch" and not obstacle


def make_engine(
    module: nn.Module,
    optimizer: torch.optim.Optimizer | None = None,
    *,
    engine: str = "auto",
    max_norm: float = math.inf,
    rng: np.random.Generator | None = None,
) -> Engine:
    """The compiled engine where it fits `module` and `optimizer`, and otherwise torch."""
    if choose_compiled(engine, obstacle(module, optimizer)):
        return CompiledEngine(module, optimizer, max_norm)
    return TorchEngine(module, optimizer, max_norm, rng or np.random.default_rng())

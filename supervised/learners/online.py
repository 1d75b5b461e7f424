"""Plain SGD: on the stream as it comes, or on all of it shuffled, as an upper reference."""

from dataclasses import dataclass

from torch import nn

from everplay.replay.checks import number
from everplay.supervised.classifier import Classifier
from everplay.supervised.method import Method, Setup


@dataclass
class Online(Method):
    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return Classifier(module, self, setup)


@dataclass
class IIDOnline(Online):
    """Whoever supplies the stream mixes all tasks, `epochs` times over."""

    epochs: int = number(1, 1)


@dataclass
class IIDOffline(IIDOnline):
    epochs: int = number(5, 1)

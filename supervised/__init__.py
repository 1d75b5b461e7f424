"""Classifiers that learn from a stream, and the benchmarks of the MER and MIR papers."""

from everplay.supervised.classifier import Classifier
from everplay.supervised.learners import LEARNERS, make_learner

__all__ = ["LEARNERS", "Classifier", "make_learner"]

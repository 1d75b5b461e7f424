"""DER++ (Buzzega et al. 2020): memories keep the logits they had, and replay holds on to those."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from everplay.replay import Batch, Learner, Rows, Slots, UpdateRule, squared_error
from everplay.replay.checks import number
from everplay.supervised.classifier import Classifier
from everplay.supervised.inputs import as_numpy
from everplay.supervised.learners.replay import Replay, ReplayClassifier
from everplay.supervised.method import Setup


@dataclass(frozen=True)
class DarkReplay:
    """The incoming loss, the squared error of one replayed batch's logits, and another's loss."""

    replayed: int
    logit_weight: float
    label_weight: float

    def update(self, learner: Learner, incoming: Slots) -> None:
        batches, asarray = [learner.batch(incoming)], learner.engine.asarray
        if len(slots := learner.recall(incoming, self.replayed)):
            logits = asarray(learner.memory.columns["logits"][slots])
            by_logits = Batch(squared_error, learner.batch(slots).inputs, targets=logits)
            by_labels = learner.batch(learner.recall(incoming, self.replayed))
            for batch, weight in ((by_logits, self.logit_weight), (by_labels, self.label_weight)):
                weights = asarray(np.full(len(slots), weight, np.float32))
                batches.append(batch._replace(weights=weights))
        learner.engine.step(*batches)


@dataclass
class DERPP(Replay):
    """`logit_weight` is the paper's α, and `label_weight` its β."""

    logit_weight: float = number(0.1, 0)
    label_weight: float = number(0.5, 0)

    def rule(self) -> UpdateRule:
        return DarkReplay(self.replayed, self.logit_weight, self.label_weight)

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return DERClassifier(module, self, setup)


class DERClassifier(ReplayClassifier):
    keeps_weights = True  # or rather their outputs, whose number must stay too

    def _learn(self, rows: Rows) -> None:
        logits = self.engine.training_outputs(self.objective.batch(rows).inputs)
        super()._learn(rows | {"logits": as_numpy(logits)})

"""ER or ER-MIR under Avalanche, with no metrics or logging. Prints the seconds of training.

Each task is one experience. That is Avalanche's fastest form, and replays past tasks as we do.
"""

import sys
import time
from typing import Any

import numpy as np
import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.core import SupervisedPlugin
from avalanche.models import SlimResNet18
from avalanche.training import MIR, Replay
from avalanche.training.plugins import EvaluationPlugin
from torch import nn


class ReplayEveryPastTask(SupervisedPlugin):
    """MIR leaves out the classes of the last batch, which here would be the whole last task."""

    def after_training_exp(self, strategy: Any, **_: Any) -> None:
        strategy.mbatch[1] = torch.tensor([-1])


torch.set_num_threads(1)
data, method, slots = np.load(sys.argv[1]), sys.argv[2], int(sys.argv[3])
dataset = torch.utils.data.TensorDataset(torch.tensor(data["x"]) / 255, torch.tensor(data["y"]))
dataset.targets = data["y"].tolist()
stream = nc_benchmark(dataset, dataset, 5, task_labels=False, shuffle=False).train_stream
hidden = nn.Linear(784, 400), nn.ReLU(), nn.Linear(400, 400), nn.ReLU()
mlp = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(400, 10))
model = mlp if data["x"].shape[1] == 1 else SlimResNet18(10)
shared = {
    "model": model,
    "optimizer": torch.optim.SGD(model.parameters(), 0.1),
    "criterion": nn.CrossEntropyLoss(),
    "mem_size": slots,
    "train_mb_size": 10,
    "evaluator": EvaluationPlugin(loggers=[]),
}
if method == "er":
    strategy = Replay(**shared)
else:
    strategy = MIR(subsample=50, batch_size_mem=10, plugins=[ReplayEveryPastTask()], **shared)
start = time.perf_counter()
for experience in stream:
    strategy.train(experience)
print(time.perf_counter() - start)

"""Any torch module learns from any stream: here two digits at a time, with no task ids.

python examples/own_model.py [EXAMPLES_PER_TASK]
"""

import sys

import numpy as np
from torch import nn

from everplay.supervised import make_learner
from everplay.supervised.data import load_dataset

per_task = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
data = load_dataset("mnist")
module = nn.Sequential(
    nn.Conv2d(1, 16, 5, stride=2),
    nn.BatchNorm2d(16),
    nn.ReLU(),
    nn.Flatten(),
    nn.Dropout(0.1),
    nn.Linear(16 * 12 * 12, 10),
)
learner = make_learner("er_mir", module, memory_slots=500, seed=0, learning_rate=0.01)
for pair in range(5):
    rows = np.flatnonzero(data.train_y // 2 == pair)[:per_task]
    for batch in np.array_split(rows, per_task // 10):
        learner.observe(data.train_x[batch], data.train_y[batch])
accuracy = (learner.predict(data.test_x) == data.test_y).mean()
print(f"Accuracy on all ten digits: {accuracy:.1%}")

"""MER on an environment of your own: CartPole, with a motor that weakens."""

import sys

import gymnasium as gym

from everplay.agents import MERDQN
from everplay.envs import TaskSequence, set_attributes
from everplay.experiment.evaluation import ContinualEvalCallback

frames_per_task = int(sys.argv[1]) if len(sys.argv) > 1 else 25_000

tasks = []
for force in (20.0, 10.0, 5.0):
    task = gym.make("CartPole-v1")
    set_attributes(task, {"force_mag": force})
    tasks.append(task)

model = MERDQN("MlpPolicy", TaskSequence(tasks, frames_per_task), seed=0)
scores = ContinualEvalCallback(episodes=5, points_per_task=1)
model.learn(len(tasks) * frames_per_task, callback=scores)
print(*scores.matrix, scores.metrics, sep="\n")

"""MER's update under JAX, all of it in one compiled call. Prints the seconds per example."""

import sys
import time
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

RATE, WITHIN, REPLAYED, BATCHES, SLOTS = 0.03, 0.03, 100, 10, 5120


def loss(layers, x, y):
    for weights, bias in layers[:-1]:
        x = jax.nn.relu(x @ weights + bias)
    return -jax.nn.log_softmax(x @ layers[-1][0] + layers[-1][1])[y]


@jax.jit(donate_argnums=0)
def update(layers, x, y, rows):
    def step(layers, row):
        gradient = jax.grad(loss)(layers, x[row], y[row])
        return jax.tree.map(lambda w, g: w - RATE * g, layers, gradient), None

    def batch(start, rows):
        end = jax.lax.scan(step, start, rows)[0]
        return jax.tree.map(lambda a, b: a + WITHIN * (b - a), start, end), None

    return jax.lax.scan(batch, layers, rows)[0]


data, rng = np.load(sys.argv[1]), np.random.default_rng(0)
x, y = jnp.asarray(data["x"].reshape(-1, 784) / np.float32(255)), jnp.asarray(data["y"])
layers = [
    (jnp.asarray(rng.uniform(-1, 1, (a, b)) * np.sqrt(6 / (a + b))), jnp.zeros(b))
    for a, b in pairwise((784, 100, 100, 10))
]
for incoming in range(SLOTS, len(y)):
    if incoming == SLOTS + 1:  # the first call compiles
        start = jax.block_until_ready(layers) and time.perf_counter()
    rows = np.c_[[incoming] * BATCHES, rng.integers(SLOTS, size=(BATCHES, REPLAYED))]
    layers = update(layers, x, y, rows)
jax.block_until_ready(layers)
print((time.perf_counter() - start) / (len(y) - SLOTS - 1))

"""Training on a GPU beside plain eager torch on the same card, on random images."""

from collections.abc import Callable
from functools import partial

import eager
import gymnasium as gym
import numpy as np
import torch
from measure import main, medians, seconds, show

from everplay.agents import MERDQN
from everplay.supervised import make_learner
from everplay.supervised.networks import conv4, mlp, resnet

WARM_UP = 10


def milliseconds(step: Callable[[int], object], count: int) -> float:
    def finish(steps: range) -> None:
        for index in steps:
            step(index)
        torch.cuda.synchronize()

    finish(range(WARM_UP))
    return 1000 * seconds(partial(finish, range(WARM_UP, WARM_UP + count))) / count


def compare(what: str, ours: Callable[[], float], theirs: Callable[[], float]) -> None:
    us, them = medians({"ours": ours, "theirs": theirs}).values()
    show(what, f"{us:.2f} against {them:.2f} ms a step, {them / us:.1f}×", "3×")


def examples(shape: tuple[int, ...], classes: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.integers(256, size=(count, *shape), dtype=np.uint8), rng.integers(
        classes, size=count
    )


def our_step(learner, x: np.ndarray, y: np.ndarray, size: int) -> Callable[[int], None]:
    learner.observe(x[:2], y[:2])
    learner.memories[0].add({"input": x, "label": y})
    return lambda i: learner.observe(x[i * size :][:size], y[i * size :][:size])


def eager_step(make, x: np.ndarray, y: np.ndarray, size: int) -> Callable[[int], None]:
    inputs, labels = torch.tensor(x).cuda() / 255, torch.tensor(y).cuda()
    learner = make(inputs, labels)
    return lambda i: learner.observe(inputs[i * size :][:size], labels[i * size :][:size])


def cifar_er_mir() -> None:
    data, network = examples((3, 32, 32), 10, 1000), lambda: resnet((3, 32, 32), 10, 20).cuda()
    ours = make_learner("er_mir", network(), memory_slots=1000, criterion=1, learning_rate=0.01)
    compare(
        "er_mir with CIFAR-10's ResNet",
        partial(milliseconds, our_step(ours, *data, 10), 80),
        partial(
            milliseconds, eager_step(lambda *a: eager.MIR(network(), *a, 0.01, 10), *data, 10), 40
        ),
    )


def omniglot_mer() -> None:
    data, network = examples((1, 28, 28), 1623, 5120), lambda: conv4((1, 28, 28), 1623, 64).cuda()
    rule = {"batches": 1, "within_rate": 0.3}
    ours = make_learner("mer", network(), memory_slots=5120, learning_rate=0.003, **rule)
    theirs = eager_step(lambda *a: eager.MER(network(), *a, 0.003, 10, **rule), *data, 1)
    compare(
        "mer with Omniglot's network",
        partial(milliseconds, our_step(ours, *data, 1), 100),
        partial(milliseconds, theirs, 30),
    )


def pixel_mer_dqn() -> None:
    def frame(model, frames: int) -> float:
        return 1000 * seconds(partial(model.learn, frames, reset_num_timesteps=False)) / frames

    env = partial(gym.make, "everplay/Catcher-v0", obs="pixels")
    shared = {"buffer_size": 2000, "batch_size": 16, "train_freq": 1, "device": "cuda", "seed": 0}
    sgd = {"policy_kwargs": {"optimizer_class": torch.optim.SGD}, "learning_rate": 0.03}
    ours = MERDQN("CnnPolicy", env(), n_steps=1, shared_frames=True, **shared).learn(110)
    theirs = eager.MERDQN("CnnPolicy", env(), **sgd, **shared).learn(110)
    compare("mer_dqn with the Atari network", partial(frame, ours, 200), partial(frame, theirs, 30))


def choice_of_device() -> None:
    """Where `device=auto` should turn from one core to the GPU."""
    data = examples((1, 28, 28), 10, 1000)
    for method, count in (("er", 60), ("mer", 3)):
        for width in (100, 200, 400, 800):
            cases = {}
            for device in ("cpu", "cuda"):
                network = mlp((1, 28, 28), 10, width)
                learner = make_learner(method, network, device=device, learning_rate=0.001)
                cases[device] = partial(milliseconds, our_step(learner, *data, 10), count)
            weights = sum(parameter.numel() for parameter in network.parameters())
            figure = "CPU {cpu:.2f} ms, GPU {cuda:.2f} ms a step".format(**medians(cases))
            show(f"{method} with {weights:,} weights", figure)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    main(__doc__, cifar_er_mir, omniglot_mer, pixel_mer_dqn, choice_of_device)

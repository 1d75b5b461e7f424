"""The methods as plain eager-torch loops, with their data and memory on the network's device."""

import copy
from collections.abc import Callable, Iterable

import numpy as np
import torch
from stable_baselines3 import DQN
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, smooth_l1_loss


def reptile(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    losses: Iterable[Tensor],
    rate: float,
    clip: Callable[[], object] = lambda: None,
) -> None:
    """`losses` is lazy, so that each is taken after the previous one's step."""
    before = [weights.detach().clone() for weights in network.parameters()]
    for loss in losses:
        optimizer.zero_grad()
        loss.backward()
        clip()
        optimizer.step()
    for weights, start in zip(network.parameters(), before, strict=True):
        weights.data.lerp_(start, 1 - rate)


class Replay:
    """A reservoir of floats, which starts full of `x` and `y`."""

    def __init__(self, network: nn.Module, x: Tensor, y: Tensor, rate: float, replayed: int):
        self.network, self.x, self.y, self.rate = network, x.clone(), y.clone(), rate
        self.optimizer = torch.optim.SGD(network.parameters(), rate)
        self.replayed, self.offered, self.rng = replayed, len(y), np.random.default_rng(0)

    def observe(self, x: Tensor, y: Tensor) -> None:
        self.update(x, y)
        for row in range(len(y)):
            self.offered += 1
            if (slot := self.rng.integers(self.offered)) < len(self.y):
                self.x[slot], self.y[slot] = x[row], y[row]

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        slots = torch.randint(len(self.y), (count,), device=self.y.device)
        return self.x[slots], self.y[slots]

    def update(self, x: Tensor, y: Tensor) -> None:
        self.optimizer.zero_grad()
        cross_entropy(self.network(x), y).backward()
        old_x, old_y = self.retrieve()
        cross_entropy(self.network(old_x), old_y).backward()
        self.optimizer.step()

    def retrieve(self) -> tuple[Tensor, Tensor]:
        return self.draw(self.replayed)


class MIR(Replay):
    def __init__(self, *arguments, candidates: int = 50):
        super().__init__(*arguments)
        self.candidates, self.virtual = candidates, copy.deepcopy(self.network)

    @torch.no_grad()
    def retrieve(self) -> tuple[Tensor, Tensor]:
        for virtual, real in zip(self.virtual.parameters(), self.network.parameters(), strict=True):
            torch.sub(real, real.grad, alpha=self.rate, out=virtual)
        x, y = self.draw(self.candidates)
        before, after = (
            cross_entropy(network(x), y, reduction="none")
            for network in (self.network, self.virtual)
        )
        chosen = (after - before).topk(self.replayed).indices
        return x[chosen], y[chosen]


class MER(Replay):
    def __init__(self, *arguments, batches: int, within_rate: float):
        super().__init__(*arguments)
        self.batches, self.within_rate = batches, within_rate

    def update(self, x: Tensor, y: Tensor) -> None:
        for new in zip(x.split(1), y.split(1), strict=True):
            for _ in range(self.batches):
                old_x, old_y = self.draw(self.replayed)
                rows = [new, *zip(old_x.split(1), old_y.split(1), strict=True)]
                losses = (cross_entropy(self.network(row), label) for row, label in rows)
                reptile(self.network, self.optimizer, losses, self.within_rate)


class MERDQN(DQN):
    """Stock DQN with MER's update. One more replayed row stands in for the newest."""

    def train(self, gradient_steps: int, batch_size: int = 16) -> None:
        self.policy.set_training_mode(True)
        for _ in range(gradient_steps):
            self.update(self.replay_buffer.sample(batch_size + 1))

    def update(self, rows) -> None:
        with torch.no_grad():
            following = self.q_net_target(rows.next_observations).amax(1, keepdim=True)
            targets = rows.rewards + (1 - rows.dones) * self.gamma * following
        steps = zip(*(v.split(1) for v in (rows.observations, rows.actions, targets)), strict=True)
        losses = (smooth_l1_loss(self.q_net(s).gather(1, a), target) for s, a, target in steps)
        weights = list(self.q_net.parameters())
        clip = lambda: nn.utils.clip_grad_norm_(weights, self.max_grad_norm)  # noqa: E731
        reptile(self.q_net, self.policy.optimizer, losses, 0.8, clip)

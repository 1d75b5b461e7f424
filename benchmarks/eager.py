"""The methods as plain eager-torch loops, with their data and memory on the network's device."""

import copy
from collections.abc import Callable, Iterable

import numpy as np
import torch
from stable_baselines3 import DQN
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, pad, smooth_l1_loss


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


class ReplayDQN(DQN):
    """Stock DQN, open to other methods. One more replayed row stands in for the newest."""

    def train(self, gradient_steps: int, batch_size: int = 16) -> None:
        self.policy.set_training_mode(True)
        for _ in range(gradient_steps):
            self.update(*self.retrieve(batch_size))

    @torch.no_grad()
    def draw(self, count: int) -> list[Tensor]:
        rows = self.replay_buffer.sample(count)
        following = self.q_net_target(rows.next_observations).amax(1, keepdim=True)
        targets = rows.rewards + (1 - rows.dones) * self.gamma * following
        return [rows.observations, rows.actions, targets]

    def retrieve(self, count: int) -> list[Tensor]:
        return self.draw(count + 1)

    def update(self, states: Tensor, actions: Tensor, targets: Tensor) -> None:
        self.policy.optimizer.zero_grad()
        smooth_l1_loss(self.q_net(states).gather(1, actions), targets).backward()
        self.clip()
        self.policy.optimizer.step()

    def clip(self) -> None:
        nn.utils.clip_grad_norm_(self.q_net.parameters(), self.max_grad_norm)


class MERDQN(ReplayDQN):
    def update(self, *rows: Tensor) -> None:
        steps = zip(*(values.split(1) for values in rows), strict=True)
        losses = (smooth_l1_loss(self.q_net(s).gather(1, a), target) for s, a, target in steps)
        reptile(self.q_net, self.policy.optimizer, losses, 0.8, self.clip)


class MIRDQN(ReplayDQN):
    candidates, virtual_rate = 50, 3.0

    def retrieve(self, count: int) -> list[Tensor]:
        states, actions, targets = rows = self.draw(self.candidates + 1)
        named = dict(self.q_net.named_parameters())
        loss = smooth_l1_loss(self.q_net(states[:1]).gather(1, actions[:1]), targets[:1])
        steps = zip(named.items(), torch.autograd.grad(loss, list(named.values())), strict=True)
        with torch.no_grad():
            virtual = {name: w.sub(step, alpha=self.virtual_rate) for (name, w), step in steps}
            before, after = (
                smooth_l1_loss(values.gather(1, actions), targets, reduction="none")[:, 0]
                for values in (self.q_net(states), functional_call(self.q_net, virtual, states))
            )
        chosen = pad((after - before)[1:].topk(count).indices + 1, (1, 0))
        return [values[chosen] for values in rows]


class MERMIRDQN(MIRDQN, MERDQN):
    pass

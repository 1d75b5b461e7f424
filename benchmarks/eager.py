"""Reptile and the agents as plain eager-torch loops."""

from collections.abc import Callable, Iterable

import torch
from stable_baselines3 import DQN
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import pad, smooth_l1_loss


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

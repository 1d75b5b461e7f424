"""Every learner without a second network, as a plain eager-torch loop.

Each takes the learner's settings, and a memory that starts full of `x` and `y`. Every task has two
classes of its own. Where one pass over joined batches gives the same step as several, it takes one.
"""

import copy
from collections.abc import Iterable

import eager
import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

from everplay.supervised.method import Method


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def flat_gradient(network: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    loss = cross_entropy(network(x), y)
    return parameters_to_vector(torch.autograd.grad(loss, list(network.parameters())))


class Online:
    def __init__(self, network: nn.Module, method: Method, x: Tensor, y: Tensor):
        self.network, self.method, self.weights = network, method, list(network.parameters())
        self.optimizer = torch.optim.SGD(self.weights, method.learning_rate)
        self.task = None

    def observe(self, x: Tensor, y: Tensor, task: int) -> None:
        if task != self.task:
            self.switch(task)
            self.task = task
        for _ in range(self.method.iterations):
            self.update(x, y)
        self.remember(x, y)

    def switch(self, task: int) -> None:
        pass

    def update(self, x: Tensor, y: Tensor) -> None:
        descend(self.optimizer, cross_entropy(self.network(x), y))

    def remember(self, x: Tensor, y: Tensor) -> None:
        pass


class Reptile(Online):
    taken = 0

    def update(self, x: Tensor, y: Tensor) -> None:
        if self.taken == 0:
            self.start = [weights.detach().clone() for weights in self.weights]
        super().update(x, y)
        self.taken = (self.taken + 1) % self.method.batches
        if self.taken == 0:
            for weights, start in zip(self.weights, self.start, strict=True):
                weights.data.lerp_(start, 1 - self.method.across_rate)


class Independent(Online):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.finished = {}

    def switch(self, task: int) -> None:
        self.finished[self.task] = copy.deepcopy(self.network.state_dict())


class TaskInput(Independent):
    def switch(self, task: int) -> None:
        first = next(layer for layer in self.network if isinstance(layer, nn.Linear))
        self.finished[self.task] = copy.deepcopy(first.state_dict())
        first.reset_parameters()


class EWC(Online):
    """All tasks' penalties are summed ahead, and their gradient is added without autograd."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.stiffness, self.pull = ([torch.zeros_like(w) for w in self.weights] for _ in range(2))
        self.first = []

    @torch.no_grad()
    def switch(self, task: int) -> None:
        if self.first:
            x, y = (torch.cat(p)[: self.method.examples] for p in zip(*self.first, strict=True))
            with torch.enable_grad():
                gradients = torch.autograd.grad(cross_entropy(self.network(x), y), self.weights)
            for i, gradient in enumerate(gradients):
                added = 2 * self.method.strength * gradient**2
                self.stiffness[i] += added
                self.pull[i] += added * self.weights[i]
        self.first = []

    def update(self, x: Tensor, y: Tensor) -> None:
        self.optimizer.zero_grad()
        cross_entropy(self.network(x), y).backward()
        for weights, stiffness, pull in zip(self.weights, self.stiffness, self.pull, strict=True):
            weights.grad.addcmul_(stiffness, weights.data).sub_(pull)
        self.optimizer.step()

    def remember(self, x: Tensor, y: Tensor) -> None:
        if len(self.first) * len(y) < self.method.examples:
            self.first.append((x, y))


class GEM(Online):
    def __init__(self, network: nn.Module, method: Method, x: Tensor, y: Tensor):
        super().__init__(network, method, x, y)
        tasks = network(x[:1]).shape[1] // 2
        share, self.sizes = len(y) // tasks, [weights.numel() for weights in self.weights]
        self.x, self.y = (v[: tasks * share].unflatten(0, (tasks, share)).clone() for v in (x, y))
        self.gradients, self.position = torch.empty(tasks, sum(self.sizes)), 0

    def update(self, x: Tensor, y: Tensor) -> None:
        past = self.gradients[: self.task]
        for task in range(self.task):
            past[task] = flat_gradient(self.network, self.x[task], self.y[task])
        gradient = flat_gradient(self.network, x, y)
        if ((overlaps := past @ gradient) < 0).any():
            gram = (past @ past.T).double().numpy() + 1e-3 * np.eye(self.task)
            root, margin = np.linalg.cholesky(gram), self.method.margin
            goal = -np.linalg.solve(root, overlaps.numpy() + margin * gram.sum(1))
            gradient.addmv_(past.T, torch.from_numpy(margin + nnls(root.T, goal)[0]).float())
        for weights, part in zip(self.weights, gradient.split(self.sizes), strict=True):
            weights.grad = part.view_as(weights)
        self.optimizer.step()

    def remember(self, x: Tensor, y: Tensor) -> None:
        share = self.y.shape[1]
        slots = (self.position + torch.arange(min(len(y), share))) % share
        self.x[self.task, slots], self.y[self.task, slots] = x[-share:], y[-share:]
        self.position += len(slots)


class ICaRL(Online):
    def __init__(self, network: nn.Module, method: Method, x: Tensor, y: Tensor):
        super().__init__(network, method, x, y)
        self.slots, self.exemplars, self.new = len(y), [], []

    @torch.no_grad()
    def switch(self, task: int) -> None:
        if self.new:
            x, y = map(torch.cat, zip(*self.new, strict=True))
            share = max(self.slots // (2 * task), 1)
            self.exemplars = [rows[:share] for rows in self.exemplars]
            self.exemplars += [self.herded(x[y == label], share) for label in y.unique()]
            self.pool, self.teacher = torch.cat(self.exemplars), copy.deepcopy(self.network)
        self.new = []

    def herded(self, x: Tensor, count: int) -> Tensor:
        features = functional.normalize(self.network[:-1](x))
        mean, squares, picked = features.mean(0), features.square().sum(1), []
        lacking = mean.clone()
        for _ in range(min(count, len(x))):
            picked.append(int((squares - 2 * (features @ lacking)).argmin()))
            squares[picked[-1]] = torch.inf
            lacking += mean - features[picked[-1]]
        return x[picked]

    def update(self, x: Tensor, y: Tensor) -> None:
        old = 2 * self.task
        targets = functional.one_hot(y, old + 2).float()
        if old:
            x = torch.cat((x, self.pool[torch.randint(len(self.pool), (self.method.replayed,))]))
            targets = functional.pad(targets, (0, 0, 0, self.method.replayed))
            with torch.no_grad():
                targets[:, :old] = self.teacher(x)[:, :old].sigmoid()
        logits = self.network(x)[:, : old + 2]
        summed = functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
        descend(self.optimizer, summed / len(x))

    def remember(self, x: Tensor, y: Tensor) -> None:
        self.new.append((x, y))


class ER(Online):
    def __init__(self, network: nn.Module, method: Method, x: Tensor, y: Tensor):
        super().__init__(network, method, x, y)
        self.x, self.y, self.offered = x.clone(), y.clone(), len(y)
        self.rng = np.random.default_rng(0)

    def slots(self, count: int) -> Tensor:
        if getattr(self.method, "replay_from", "all") == "all":
            return torch.randint(len(self.y), (count,))
        past = ((self.y >> 1) != self.task).nonzero()[:, 0]
        return past[torch.randint(len(past), (count,))]

    def retrieve(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        slots = self.slots(self.method.replayed)
        return self.x[slots], self.y[slots]

    def joined(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        old_x, old_y = self.retrieve(x, y)
        return torch.cat((x, old_x)), torch.cat((y, old_y))

    def update(self, x: Tensor, y: Tensor) -> None:
        inputs, labels = self.joined(x, y)
        losses = cross_entropy(self.network(inputs), labels, reduction="none")
        descend(self.optimizer, losses[: len(y)].mean() + losses[len(y) :].mean())

    def remember(self, x: Tensor, y: Tensor) -> None:
        for row, slot in self.admitted(y):
            self.x[slot], self.y[slot] = x[row], y[row]

    def admitted(self, y: Tensor) -> list[tuple[int, int]]:
        """Rows of the batch, each with the slot that the reservoir gives it."""
        slots = self.rng.integers(self.offered + 1 + np.arange(len(y))).tolist()
        self.offered += len(y)
        return [(row, slot) for row, slot in enumerate(slots) if slot < len(self.y)]


class ERTasks(ER):
    def update(self, x: Tensor, y: Tensor) -> None:
        inputs, labels = self.joined(x, y)
        losses, tasks = cross_entropy(self.network(inputs), labels, reduction="none"), labels >> 1
        descend(self.optimizer, (losses / tasks.bincount()[tasks]).sum())


class Interfered(ER):
    """MIR's retrieval, which leaves the incoming batch's gradient in the network."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.virtual, self.best = copy.deepcopy(self.network), torch.full(self.y.shape, torch.inf)

    def retrieve(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        self.optimizer.zero_grad()
        cross_entropy(self.network(x), y).backward()
        slots, rate = self.slots(self.method.candidates), self.method.learning_rate
        x, y = self.x[slots], self.y[slots]
        with torch.no_grad():
            for virtual, real in zip(self.virtual.parameters(), self.weights, strict=True):
                torch.sub(real, real.grad, alpha=rate, out=virtual)
            before = cross_entropy(self.network(x), y, reduction="none")
            self.best[slots] = before = before.minimum(self.best[slots])
            after = cross_entropy(self.virtual(x), y, reduction="none")
        chosen = (after - before).topk(self.method.replayed).indices
        return x[chosen], y[chosen]


class ERMIR(Interfered):
    def update(self, x: Tensor, y: Tensor) -> None:
        old_x, old_y = self.retrieve(x, y)
        cross_entropy(self.network(old_x), old_y).backward()
        self.optimizer.step()


class MER(ER):
    def update(self, x: Tensor, y: Tensor) -> None:
        for new in zip(x.split(1), y.split(1), strict=True):
            self.update_one(*new)

    def update_one(self, x: Tensor, y: Tensor) -> None:
        for _ in range(self.method.batches):
            losses = self.losses(*self.joined(x, y))
            eager.reptile(self.network, self.optimizer, losses, self.method.within_rate)

    def losses(self, x: Tensor, y: Tensor) -> Iterable[Tensor]:
        rows = zip(x.split(1), y.split(1), strict=True)
        return (cross_entropy(self.network(row), label) for row, label in rows)


class MERMIR(Interfered, MER):
    pass


class MEROneBatch(MER):
    def update_one(self, x: Tensor, y: Tensor) -> None:
        losses = self.losses(*(values.flip(0) for values in self.joined(x, y)))
        eager.reptile(self.network, self.optimizer, losses, self.method.across_rate)


class MERBoosted(MER):
    def update_one(self, x: Tensor, y: Tensor) -> None:
        place, boost = int(self.rng.integers(self.method.replayed + 1)), self.method.boost
        rows = enumerate(self.losses(*(values.roll(place, 0) for values in self.joined(x, y))))
        losses = (boost * loss if row == place else loss for row, loss in rows)
        eager.reptile(self.network, self.optimizer, losses, self.method.across_rate)


class ERACE(ER):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.seen = torch.zeros(self.network(self.x[:1]).shape[1], dtype=torch.bool)

    def masked(self, logits: Tensor, y: Tensor) -> Tensor:
        self.seen[y] = True
        return logits.masked_fill(self.seen.index_fill(0, y, False), -torch.inf)

    def update(self, x: Tensor, y: Tensor) -> None:
        inputs, labels = self.joined(x, y)
        new, old = self.network(inputs).tensor_split([len(y)])
        loss = cross_entropy(self.masked(new, y), y) + cross_entropy(old, labels[len(y) :])
        descend(self.optimizer, loss)


class DERPP(ER):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.logits = torch.zeros(len(self.y), self.network(self.x[:1]).shape[1])

    def update(self, x: Tensor, y: Tensor) -> None:
        method, slots = self.method, self.slots(2 * self.method.replayed)
        outputs = self.network(torch.cat((x, self.x[slots])))
        new, by_logits, by_labels = outputs.split([len(y), method.replayed, method.replayed])
        first, second = slots.chunk(2)
        loss = cross_entropy(new, y) + method.label_weight * cross_entropy(
            by_labels, self.y[second]
        )
        loss += method.logit_weight * functional.mse_loss(by_logits, self.logits[first])
        descend(self.optimizer, loss)
        self.latest = new.detach()

    def remember(self, x: Tensor, y: Tensor) -> None:
        for row, slot in self.admitted(y):
            self.x[slot], self.y[slot], self.logits[slot] = x[row], y[row], self.latest[row]


class ERPlus(ERACE):
    """It keeps a plain reservoir, which costs less than a class-balanced one."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.averages = [weights.detach().clone() for weights in self.weights]

    def observe(self, x: Tensor, y: Tensor, task: int = 0) -> None:
        size = max(self.method.replayed // 5, 10)
        for part in zip(x.split(size), y.split(size), strict=True):
            super().observe(*part, task)

    def update(self, x: Tensor, y: Tensor) -> None:
        inputs, labels = self.joined(x, y)
        if inputs.ndim == 4 and self.method.augment != "none":
            maps = torch.eye(2, 3) + 0.1 * (2 * torch.rand(len(inputs), 2, 3) - 1)
            grid = functional.affine_grid(maps, inputs.shape, align_corners=False)
            inputs = functional.grid_sample(inputs, grid, "bilinear", "border", False)
        new, old = self.network(inputs).tensor_split([len(y)])
        descend(self.optimizer, cross_entropy(torch.cat((self.masked(new, y), old)), labels))
        for average, weights in zip(self.averages, self.weights, strict=True):
            average.lerp_(weights.data, self.method.averaging)

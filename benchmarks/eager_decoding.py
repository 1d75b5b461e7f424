"""Generative and compressed replay as plain eager-torch loops, with everplay's own networks."""

import copy
from collections.abc import Callable

import torch
from eager_learners import ER, Online, descend
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, one_hot

from everplay.supervised.autoencoders import VAE, Autoencoder
from everplay.supervised.method import Method


def frozen(network: nn.Module) -> nn.Module:
    return copy.deepcopy(network).eval().requires_grad_(False)


def ahead(network: nn.Module, loss: Tensor, rate: float) -> Callable[[Tensor], Tensor]:
    """The network as one SGD step on `loss` would leave it."""
    named = dict(network.named_parameters())
    steps = zip(named.items(), torch.autograd.grad(loss, list(named.values())), strict=True)
    stepped = {name: weights.data.sub(gradient, alpha=rate) for (name, weights), gradient in steps}
    return lambda x: functional_call(network, stepped, (x,))


def divergence(old: Tensor, new: Tensor) -> Tensor:
    return (old.softmax(1) * (old.log_softmax(1) - new.log_softmax(1))).sum()


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum()


class Gen(Online):
    def __init__(self, network: nn.Module, method: Method, x: Tensor, y: Tensor):
        super().__init__(network, method, x, y)
        self.vae = VAE(x.shape[1:], method.latents, method.depth, method.width, method.dropout)
        self.adam = torch.optim.Adam(self.vae.parameters(), fused=True)
        self.classes = network(x[:1]).shape[1]

    def observe(self, x: Tensor, y: Tensor, task: int) -> None:
        if task != self.task:
            self.task, self.seen = task, 0
            self.old_vae, self.old_network = frozen(self.vae), frozen(self.network)
        method, count, self.seen = self.method, len(y), self.seen + len(y)
        self.terms = torch.tensor([1, min(self.seen / method.warm_up, method.beta)])
        images, inputs, targets = x, x, one_hot(y, self.classes).float()
        shares = torch.full((count,), 1 / count)
        if task:
            first, second = self.old_vae.decode(torch.cat(self.latents(x, y))).chunk(2)
            images, inputs = torch.cat((x, first)), torch.cat((x, second))
            targets = torch.cat((targets, self.old_network(second).softmax(1)))
            replayed = torch.full((method.replayed,), method.replay_weight / method.replayed)
            shares = torch.cat((shares, replayed))
        for _ in range(method.iterations):
            descend(self.adam, shares @ self.vae(images) @ self.terms)
            losses = cross_entropy(self.network(inputs), targets, reduction="none")
            descend(self.optimizer, shares @ losses)

    def latents(self, x: Tensor, y: Tensor) -> list[Tensor]:
        return list(torch.randn(2, self.method.replayed, self.method.latents))


class GenMIR(Gen):
    def latents(self, x: Tensor, y: Tensor) -> list[Tensor]:
        method, (first, second) = self.method, super().latents(x, y)

        def generator_gain(images: Tensor) -> Tensor:
            return method.elbo_weight * (vae(images) - self.old_vae(images)).sum()

        def classifier_gain(images: Tensor) -> Tensor:
            old = self.old_network(images)
            rise = method.kl_weight * divergence(old, network(images))
            return rise - method.entropy_weight * entropy(old)

        if method.search_generator:
            vae = ahead(self.vae, (self.vae(x) @ self.terms).mean(), method.learning_rate)
            first = self.search(generator_gain, x, first)
        if method.search_classifier:
            network = ahead(self.network, cross_entropy(self.network(x), y), method.learning_rate)
            second = self.search(classifier_gain, x, second)
        return [first, second]

    def search(self, gain: Callable[[Tensor], Tensor], x: Tensor, noise: Tensor) -> Tensor:
        method, turns = self.method, torch.arange(len(noise)) % len(x)
        mean, variance = self.old_vae.posterior(x)
        z = mean[turns] + variance[turns].sqrt() * noise
        for _ in range(method.search_steps):
            z = z.detach().requires_grad_()
            crowding = (method.spacing * z.shape[1] - torch.pdist(z).square()).relu().sum() / len(z)
            total = gain(self.old_vae.decode(z)) - method.diversity_weight * crowding
            z = z + method.search_rate * torch.autograd.grad(total, z)[0]
        return z.detach()


class AERandom(ER):
    """Its memory starts with copies of a few latents, yet it replays no more than it has met."""

    def __init__(self, network: nn.Module, method: Method, x: Tensor, y: Tensor):
        self.coder = Autoencoder(x.shape[1:])
        self.adam = torch.optim.Adam(self.coder.parameters(), fused=True)
        super().__init__(network, method, self.encode(x[:10])[torch.arange(len(y)) % 10], y)
        self.old_coder, self.met = frozen(self.coder), 0

    @torch.no_grad()
    def encode(self, x: Tensor) -> Tensor:
        return self.coder.eval().encode(x)

    def switch(self, task: int) -> None:
        """Latents of earlier tasks, as many as have been met, move to the present autoencoder."""
        for latents in self.x[: self.met].split(250) if self.met else ():
            latents.copy_(self.encode(self.old_coder.decode(latents)))
        self.old_coder, self.old_network = frozen(self.coder), frozen(self.network)
        self.met = self.offered - len(self.y)

    def preview(self, x: Tensor, y: Tensor, task: int) -> None:
        if count := min(self.method.replayed, self.offered - len(self.y)):
            x = torch.cat((x, self.old_coder.decode(self.x[self.slots(count)])))
        descend(self.adam, self.coder.train()(x).mean())

    def retrieve(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        slots = self.slots(min(self.method.replayed, self.met))
        return self.x[slots], self.y[slots]

    def update(self, x: Tensor, y: Tensor) -> None:
        replayed = x[:0]
        if self.met:
            latents, labels = self.retrieve(x, y)
            replayed, y = self.old_coder.decode(latents), torch.cat((y, labels))
        descend(self.adam, self.coder.train()(torch.cat((x, replayed))).mean())
        with torch.no_grad():
            self.incoming = self.encode(x)
            inputs = torch.cat((self.coder.decode(self.incoming), replayed))
        descend(self.optimizer, cross_entropy(self.network(inputs), y))

    def remember(self, x: Tensor, y: Tensor) -> None:
        super().remember(self.incoming, y)


class AEMIR(AERandom):
    def retrieve(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        method, z = self.method, self.old_coder.encode(x).requires_grad_()
        network = ahead(self.network, cross_entropy(self.network(x), y), method.learning_rate)
        images = self.old_coder.decode(z)
        old, new = self.old_network(images), network(images)
        gain = method.kl_weight * divergence(old, new)
        gain -= method.entropy_weight * (entropy(old) + entropy(new))
        z = z.detach() + method.search_rate * torch.autograd.grad(gain, z)[0]
        candidates = self.slots(min(method.candidates, self.met))
        distances = torch.cdist(z.flatten(1), self.x[candidates].flatten(1))
        nearest = distances.topk(min(method.neighbours, len(candidates)), largest=False).indices
        slots = candidates[nearest.T.flatten()]
        slots = slots[torch.arange(method.replayed) % len(slots)]
        return self.x[slots], self.y[slots]

"""GEN and GEN-MIR (Aljundi et al. 2019): a VAE in place of the memory, and MIR in its latents."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from everplay.replay import Batch, Rows
from everplay.replay.checks import check_choice, number
from everplay.replay.engines.losses import soft_cross_entropy
from everplay.replay.seeding import seeded
from everplay.supervised.autoencoders import VAE
from everplay.supervised.classifier import NO_TASK, Classifier
from everplay.supervised.learners.decoding import DecodingClassifier, Network, divergence, entropy
from everplay.supervised.method import Method, Setup
from everplay.supervised.networks import Shape
from everplay.supervised.trees import map_arrays


@dataclass
class Gen(Method):
    """The KL's weight β rises by 1 every `warm_up` examples of each task, up to `beta`."""

    learning_rate: float = number(0.01, 0, above=True)
    iterations: int = number(15, 1)
    replayed: int = number(40, 1, 10_000)
    replay_weight: float = number(3.0, 0)
    latents: int = number(50, 1)
    depth: int = number(2, 1)
    width: int = number(128, 1)
    dropout: float = number(0.0, 0, 0.9)
    beta: float = number(1.0, 0)
    warm_up: int = number(1000, 1)

    needs_pixels = True

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return GenClassifier(module, self, setup)


@dataclass
class GenMIR(Gen):
    """The search keeps latents `spacing` apart, in mean squared difference."""

    learning_rate: float = number(0.007, 0, above=True)
    iterations: int = number(8, 1)
    replay_weight: float = number(5.0, 0)
    depth: int = number(1, 1)
    beta: float = number(0.2, 0)
    search_classifier: bool = True
    search_generator: bool = True
    search_steps: int = number(3, 1)
    search_rate: float = number(1.0, 0, above=True)
    kl_weight: float = number(0.3, 0)
    entropy_weight: float = number(0.5, 0)
    elbo_weight: float = number(0.01, 0)
    diversity_weight: float = number(1.0, 0)
    spacing: float = number(2.0, 0)
    variant: str = "paper"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("variant", self.variant, ("paper", "code"))

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return GenMIRClassifier(module, self, setup)


def _generator_loss(outputs: Tensor, batch: Batch) -> Tensor:
    """targets (2,) weigh the VAE's two terms. → (rows,)"""
    return outputs @ batch.targets  # type: ignore[operator]


_LOSSES = _generator_loss, soft_cross_entropy


class GenClassifier(DecodingClassifier[VAE]):
    """Both networks train on the incoming batch and on what the last task's VAE decodes."""

    method: Gen
    _seen_in_task, _replaying = 0, False

    def __init__(self, module: nn.Module, method: Gen, setup: Setup) -> None:
        if setup.heads is not None:
            raise ValueError("A generated image has no task, so gen cannot use a head for each.")
        super().__init__(module, method, setup)

    @torch.no_grad()
    def elbo_terms(self, x: Any) -> np.ndarray:
        """(rows, 2): each input's reconstruction loss and KL in nats. Their sum is its −ELBO."""
        if not self._networks:
            raise ValueError("The generator is built for the first batch. Call observe first.")
        images = self._images(self._checked_inputs(x))
        with seeded(0, images.device):
            return self.engine.to_numpy(self._coder_engine.forward(images, training=False))

    def _build_coder(self, shape: Shape) -> VAE:
        method = self.method
        return VAE(shape, method.latents, method.depth, method.width, method.dropout)

    def _switch_task(self, task: int) -> None:
        self._seen_in_task, self._replaying = 0, self.task != NO_TASK
        if self._replaying:
            self._freeze()
        else:
            self._start_coder()

    def _learn(self, rows: Rows) -> None:
        method, asarray, images = self.method, self.engine.asarray, self._images(rows["input"])
        self._seen_in_task += len(images)
        beta = min(self._seen_in_task / method.warm_up, method.beta)
        labels = functional.one_hot(asarray(rows["label"]), self._classes).to(images.dtype)
        terms = asarray(np.array([1, beta])).to(images.dtype)
        for_coder = Batch(_generator_loss, images, targets=terms)
        for_module = Batch(soft_cross_entropy, self._inputs(images), targets=labels)
        if self._replaying:
            for_coder, for_module = self._with_replay(for_coder, for_module)
        for _ in range(method.iterations):
            self._coder_engine.step(for_coder)
            self.engine.step(for_module._replace(inputs=self.objective.varied(for_module.inputs)))

    def _with_replay(self, for_coder: Batch, for_module: Batch) -> tuple[Batch, Batch]:
        """Each batch's loss becomes mean(incoming) + replay_weight × mean(replayed)."""
        latents = torch.cat(self._latents(for_coder, for_module))
        counts = np.array([len(for_coder.inputs), self.method.replayed])
        shares = (counts.sum() * np.array([1, self.method.replay_weight]) / counts).repeat(counts)
        weights = self.engine.asarray(shares.astype(np.float32))
        images, others = self._old_coder.decode(latents).chunk(2)
        inputs = self._inputs(others)
        if self.on_retrieval:
            self.on_retrieval("for the generator", self._inputs(images))
            self.on_retrieval("for the classifier", inputs)
        labels = torch.cat((for_module.targets, self._old_module(inputs).softmax(1)))  # type: ignore[arg-type]
        return (
            for_coder._replace(inputs=torch.cat((for_coder.inputs, images)), weights=weights),
            Batch(for_module.loss, torch.cat((for_module.inputs, inputs)), None, labels, weights),
        )

    def _latents(self, for_coder: Batch, for_module: Batch) -> tuple[Tensor, Tensor]:
        """What to replay to each network, given the incoming batch as each takes it."""
        return self._noise(for_coder.inputs), self._noise(for_coder.inputs)

    def _noise(self, like: Tensor) -> Tensor:
        shape = self.method.replayed, self.method.latents
        return self.engine.asarray(self.rng.standard_normal(shape, np.float32)).to(like.dtype)

    def _method_state(self) -> dict[str, Any]:
        return super()._method_state() | {"seen": self._seen_in_task, "replaying": self._replaying}

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        super()._load_method_state(state)
        self._seen_in_task, self._replaying = state["seen"], state["replaying"]


class GenMIRClassifier(GenClassifier):
    """Latents start from the incoming batch's encoding, and climb to what it would hurt most.

    In the authors' code they start from the prior, the virtual step is on the previous batch with
    its replay, and the generator too looks for images that the classifier is sure of.
    """

    method: GenMIR
    _previous: tuple[Batch, ...] = ()

    def _with_replay(self, for_coder: Batch, for_module: Batch) -> tuple[Batch, Batch]:
        batches = super()._with_replay(for_coder, for_module)
        self._previous = batches if self.method.variant == "code" else ()
        return batches

    def _latents(self, for_coder: Batch, for_module: Batch) -> tuple[Tensor, Tensor]:
        method, (first, second) = self.method, super()._latents(for_coder, for_module)
        images, rate = for_coder.inputs, method.learning_rate
        for_coder, for_module = self._previous or (for_coder, for_module)
        if method.search_generator:
            virtual = self._coder_engine.imagined(for_coder, rate)
            with self._coder_engine.drawing():
                first = self._search(self._generator_gain, images, first, virtual)
        if method.search_classifier:
            with self.engine.undisturbed():
                virtual = self.engine.imagined(for_module, rate)
            second = self._search(self._classifier_gain, images, second, virtual)
        return first, second

    @torch.enable_grad()
    def _search(
        self, gain: Callable[[Tensor, Network], Tensor], images: Tensor, noise: Tensor, at: Network
    ) -> Tensor:
        method, latents = self.method, noise
        if method.variant == "paper":
            turns = torch.arange(len(noise), device=noise.device) % len(images)
            mean, variance = self._old_coder.posterior(images)
            latents = mean[turns] + variance[turns].sqrt() * noise
        for _ in range(method.search_steps):
            latents = latents.detach().requires_grad_()
            total = gain(self._old_coder.decode(latents), at).sum()
            total = total - method.diversity_weight * _crowding(latents, method.spacing)
            latents = latents + method.search_rate * torch.autograd.grad(total, latents)[0]
        return torch.where(latents.isfinite().all(1, keepdim=True), latents.detach(), noise)

    def _classifier_gain(self, images: Tensor, virtual: Network) -> Tensor:
        method, inputs = self.method, self._inputs(images)
        old, new = self._old_module(inputs), virtual(inputs)
        return method.kl_weight * divergence(old, new) - method.entropy_weight * entropy(old)

    def _generator_gain(self, images: Tensor, virtual: Network) -> Tensor:
        after = virtual(images)
        gain: Tensor = self.method.elbo_weight * (after - self._old_coder(images)).sum(1)
        if self.method.variant == "paper":
            return gain
        return gain - self.method.entropy_weight * entropy(self._old_module(self._inputs(images)))

    def _method_state(self) -> dict[str, Any]:
        previous = [[batch.inputs, batch.targets, batch.weights] for batch in self._previous]
        return super()._method_state() | {"previous": previous}

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        super()._load_method_state(state)
        saved = map_arrays(self.engine.asarray, state["previous"])
        self._previous = tuple(
            Batch(loss, inputs, None, *rest)
            for loss, (inputs, *rest) in zip(_LOSSES, saved, strict=False)
        )


def _crowding(latents: Tensor, spacing: float) -> Tensor:
    """How far each pair falls short of `spacing` × size in squared distance, per other latent."""
    squares = latents.square().sum(1)
    distances = squares[:, None] + squares - 2 * latents @ latents.T
    return (spacing * latents.shape[1] - distances).relu().triu(1).sum() / len(latents)

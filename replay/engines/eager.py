"""The torch engine: any module, loss and device. It defines what the compiled one must give."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from everplay.replay.batch import Batch
from everplay.replay.engines.base import Engine


class TorchEngine(Engine):
    """`rng` seeds the module's own randomness, such as dropout.

    BatchNorm keeps to its running statistics if its weights are frozen, or if it gets a single
    value per channel. `step_each` first shows it the whole batch, which keeps those up to date.
    """

    def __init__(
        self,
        module: nn.Module,
        optimizer: torch.optim.Optimizer | None,
        max_norm: float,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(module, optimizer, max_norm)
        self._rng = rng
        self.attach()

    def attach(self) -> None:
        self._named = dict(self.module.named_parameters())
        self._parameters: list[Tensor] = list(self._named.values())
        self._trained = [parameter for parameter in self._parameters if parameter.requires_grad]
        self._buffers = list(self.module.buffers())
        norms = [part for part in self.module.modules() if isinstance(part, _BatchNorm)]
        self._frozen_norms = [n for n in norms if n.affine and not n.weight.requires_grad]
        self._norms = [norm for norm in norms if norm not in self._frozen_norms]
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self._device = self._parameters[0].device
        # Vectors list each weight in storage order, so that channels-last needs no transposing.
        self._axes = [p.dim_order() for p in self._parameters]
        self._strides = [torch.empty_like(p, device="meta").stride() for p in self._parameters]

    def asarray(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    def to_numpy(self, values: Tensor) -> np.ndarray:
        return values.numpy(force=True)

    @torch.no_grad()
    def outputs(self, inputs: Tensor, at: Tensor | None = None) -> Tensor:
        self.module.eval()
        return self._forward(inputs, at)

    def max_outputs(self, inputs: Tensor) -> Tensor:
        return self.outputs(inputs).amax(dim=1)

    @torch.no_grad()
    def losses(self, batch: Batch, at: Tensor | None = None) -> np.ndarray:
        with self._training():
            return self.to_numpy(batch.loss(self._forward(batch.inputs, at), batch))

    def gradient(self, *batches: Batch) -> Tensor:
        with self._training():
            gradients = dict(zip(self._trained, self._gradients(batches), strict=True))
        return self._flatten(
            [gradients[p] if p.requires_grad else torch.zeros_like(p) for p in self._parameters]
        )

    def apply(self, gradient: Tensor) -> None:
        assert self.optimizer is not None
        parts = self.parts(gradient * self._clip(gradient.norm()))
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.grad = part if parameter.requires_grad else None
        self.optimizer.step()

    def step_each(self, batch: Batch) -> None:
        count, summed = len(batch.inputs), 0.0
        with self._training():
            if self._norms and count > 1:
                with torch.no_grad():
                    self._train_forward(batch.inputs)
            for row in range(count):
                gradients = self._gradients([batch.part(slice(row, row + 1))])
                summed += self.loss
                with torch.no_grad():
                    step = -self.rate
                    if self.max_norm < math.inf:
                        norm = torch.stack(torch._foreach_norm(gradients)).norm()
                        step *= float(self._clip(norm))
                    torch._foreach_add_(self._trained, gradients, alpha=step)
        self._record_loss(summed / count)

    def lookahead(self, batch: Batch, rate: float) -> Tensor:
        gradient = self.gradient(batch)
        return self.snapshot().addcmul_(gradient, self._clip(gradient.norm()), value=-rate)

    @property
    def weights(self) -> Tensor:
        return self.snapshot()

    def snapshot(self) -> Tensor:
        return self._flatten(self._parameters)

    @torch.no_grad()
    def move_toward(self, snapshot: Tensor, rate: float) -> None:
        torch._foreach_lerp_(self._parameters, self.parts(snapshot), rate)

    @torch.no_grad()
    def shrink(self, rate: float) -> None:
        torch._foreach_mul_(self._trained, 1 - rate)

    def parts(self, vector: Tensor) -> list[Tensor]:
        triples = zip(vector.split(self._sizes), self._parameters, self._strides, strict=True)
        return [part.as_strided(like.shape, strides) for part, like, strides in triples]

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        random, buffers = self._rng.bit_generator.state, [b.clone() for b in self._buffers]
        try:
            with super().undisturbed():
                yield
        finally:
            self._rng.bit_generator.state = random
            for buffer, saved in zip(self._buffers, buffers, strict=True):
                buffer.copy_(saved)

    @torch.no_grad()
    def follow(self, leader: Engine, rate: float) -> None:
        assert isinstance(leader, TorchEngine)
        torch._foreach_lerp_(self._parameters, leader._parameters, rate)
        for own, led in zip(self._buffers, leader._buffers, strict=True):
            own.copy_(led)

    def _forward(self, inputs: Tensor, at: Tensor | None) -> Tensor:
        if at is None:
            result: Tensor = self.module(inputs)
        else:
            # Imagined weights must leave no trace in the real running statistics.
            state = {name: buffer.clone() for name, buffer in self.module.named_buffers()}
            state.update(zip(self._named, self.parts(at), strict=True))
            result = torch.func.functional_call(self.module, state, (inputs,))
        return result

    def _train_forward(self, inputs: Tensor) -> Tensor:
        def choose_statistics(norm: nn.Module, given: tuple[Tensor, ...]) -> None:
            norm.training = given[0].numel() > given[0].shape[1]

        with ExitStack() as hooks:
            for norm in self._norms if len(inputs) == 1 else ():
                hooks.enter_context(norm.register_forward_pre_hook(choose_statistics))
                hooks.callback(norm.train)
            return self._forward(inputs, None)

    @torch.enable_grad()
    def _gradients(self, batches: Sequence[Batch]) -> list[Tensor]:
        means = []
        for batch in batches:
            losses = batch.loss(self._train_forward(batch.inputs), batch)
            means.append((losses if batch.weights is None else batch.weights * losses).mean())
        loss = sum(means[1:], means[0])
        self._record_loss(loss.item())
        gradients = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        return [part.to_dense() if part.is_sparse else part for part in gradients]

    def _clip(self, norm: Tensor) -> Tensor:
        return (self.max_norm / (norm + 1e-6)).clamp(max=1)

    @torch.no_grad()
    def _flatten(self, parts: Sequence[Tensor]) -> Tensor:
        pairs = zip(parts, self._axes, strict=True)
        return torch.cat([part.permute(axes).reshape(-1) for part, axes in pairs])

    @contextmanager
    def _training(self) -> Iterator[None]:
        """Training mode. Dropout can only use torch's global generator, so that is borrowed."""
        generator = torch.default_generator
        if self._device.type == "cuda":
            generator = torch.cuda.default_generators[self._device.index]
        saved = generator.get_state()
        generator.manual_seed(int(self._rng.random() * 2**53))
        self.module.train()
        for norm in self._frozen_norms:
            norm.eval()
        try:
            yield
        finally:
            generator.set_state(saved)

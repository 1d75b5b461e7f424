"""The torch engine: any module, loss and device. It defines what the compiled one must give."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from everplay.replay.batch import Batch
from everplay.replay.engines.base import Engine


class TorchEngine(Engine):
    """`rng` seeds the module's own randomness, such as dropout."""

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
        if self.module.training:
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
        parts = self._unflatten(gradient * self._clip(gradient.norm()))
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.grad = part if parameter.requires_grad else None
        self.optimizer.step()

    def step_each(self, batch: Batch) -> None:
        count, summed = len(batch.inputs), 0.0
        with self._training():
            for row in range(count):
                gradients = self._gradients([batch.part(slice(row, row + 1))])
                summed += self.loss
                with torch.no_grad():
                    norm = torch.stack(torch._foreach_norm(gradients)).norm()
                    step = -self.rate * float(self._clip(norm))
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
        torch._foreach_lerp_(self._parameters, self._unflatten(snapshot), rate)

    @torch.no_grad()
    def shrink(self, rate: float) -> None:
        torch._foreach_mul_(self._trained, 1 - rate)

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
            state.update(zip(self._named, self._unflatten(at), strict=True))
            result = torch.func.functional_call(self.module, state, (inputs,))
        return result

    @torch.enable_grad()
    def _gradients(self, batches: Sequence[Batch]) -> list[Tensor]:
        means = []
        for batch in batches:
            losses = batch.loss(self.module(batch.inputs), batch)
            means.append((losses if batch.weights is None else batch.weights * losses).mean())
        loss = sum(means[1:], means[0])
        self._record_loss(loss.item())
        return list(torch.autograd.grad(loss, self._trained, materialize_grads=True))

    def _clip(self, norm: Tensor) -> Tensor:
        return (self.max_norm / (norm + 1e-6)).clamp(max=1)

    @torch.no_grad()
    def _flatten(self, parts: Sequence[Tensor]) -> Tensor:
        pairs = zip(parts, self._axes, strict=True)
        return torch.cat([part.permute(axes).reshape(-1) for part, axes in pairs])

    def _unflatten(self, vector: Tensor) -> list[Tensor]:
        triples = zip(vector.split(self._sizes), self._parameters, self._strides, strict=True)
        return [part.as_strided(like.shape, strides) for part, like, strides in triples]

    @contextmanager
    def _training(self) -> Iterator[None]:
        """Training mode. Dropout can only use torch's global generator, so that is borrowed."""
        generator = torch.default_generator
        if self._device.type == "cuda":
            generator = torch.cuda.default_generators[self._device.index]
        saved = generator.get_state()
        generator.manual_seed(int(self._rng.random() * 2**53))
        if not self.module.training:
            self.module.train()
        try:
            yield
        finally:
            generator.set_state(saved)

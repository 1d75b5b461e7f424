"""The torch engine: any module, loss and device. It defines what the compiled one must give."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from everplay.replay.batch import Batch, with_rows
from everplay.replay.engines.base import Engine
from everplay.replay.engines.support import is_plain_sgd, may_draw
from everplay.replay.seeding import seeded
from everplay.replay.upload import upload

_LOSSES_BETWEEN_CHECKS = 1000  # on a GPU, where reading one makes the host wait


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
        self._rng, self._unchecked = rng, 0
        self.attach()

    def attach(self) -> None:
        self._named = dict(self.module.named_parameters())
        self._parameters: list[Tensor] = list(self._named.values())
        self._trained = [parameter for parameter in self._parameters if parameter.requires_grad]
        buffers = list(self.module.buffers())
        kinds = dict.fromkeys(buffer.dtype for buffer in buffers)  # one kernel serves one type
        self._buffers = [[buffer for buffer in buffers if buffer.dtype == kind] for kind in kinds]
        self._parts, self._modes = list(self.module.modules()), list[bool]()
        norms = [part for part in self._parts if isinstance(part, _BatchNorm)]
        self._frozen_norms = [n for n in norms if n.affine and not n.weight.requires_grad]
        self._norms = [norm for norm in norms if norm not in self._frozen_norms]
        self._sizes = [parameter.numel() for parameter in self._parameters]
        # Vectors list each weight in storage order, so that channels-last needs no transposing.
        self._axes = [p.dim_order() for p in self._parameters]
        self._strides = [torch.empty_like(p, device="meta").stride() for p in self._parameters]
        self._plain_sgd = is_plain_sgd(self.optimizer, self._trained)
        self._draws = may_draw(self.module)
        self.device = self._parameters[0].device
        self._on_gpu = self.device.type != "cpu"
        self.latest_loss = 0.0

    def asarray(self, values: np.ndarray | Tensor) -> Tensor:
        return upload(values, self.device)

    def to_numpy(self, values: Tensor) -> np.ndarray:
        return values.numpy(force=True)

    @torch.no_grad()
    def outputs(self, inputs: Tensor, at: Tensor | None = None) -> Tensor:
        return self.forward(inputs, at, training=False)

    @torch.no_grad()
    def training_outputs(self, inputs: Tensor, at: Tensor | None = None) -> Tensor:
        with self.drawing():
            return self.forward(inputs, at, training=True)

    def max_outputs(self, inputs: Tensor) -> Tensor:
        return self.outputs(inputs).amax(dim=1)

    def losses(self, batch: Batch, at: Tensor | None = None) -> np.ndarray:
        return self.to_numpy(batch.loss(self.training_outputs(batch.inputs, at), batch))

    def gradient(self, *batches: Batch) -> Tensor:
        if not (batches := with_rows(batches)):
            return torch.zeros_like(self.snapshot())
        with self.drawing():
            by_weight = dict(zip(self._trained, self._gradients(batches), strict=True))
        return self._flatten(
            [by_weight[p] if p.requires_grad else torch.zeros_like(p) for p in self._parameters]
        )

    def apply(self, gradient: Tensor) -> None:
        self._update(self._trained_parts(gradient))

    def step(self, *batches: Batch, plus: Tensor | None = None) -> None:
        if batches := with_rows(batches):
            earlier = self.latest_loss
            with self.drawing():
                gradients = self._gradients(batches)
            if plus is not None:
                gradients = list(torch._foreach_add(self._trained_parts(plus), gradients))
                self.latest_loss = earlier + self.latest_loss
            self._update(gradients)
        elif plus is not None:
            self.apply(plus)

    def step_each(self, batch: Batch) -> None:
        count, summed = len(batch.inputs), 0.0
        if not count:
            return
        with self.drawing():
            if self._norms and count > 1:
                with torch.no_grad():
                    self.forward(batch.inputs, training=True)
            for row in range(count):
                self._descend(self._gradients([batch.part(slice(row, row + 1))]))
                summed = summed + self.latest_loss
        self.latest_loss = summed / count

    def stepped(self, gradient: Tensor, rate: float) -> Tensor:
        return self.snapshot().sub_(self._clipped([gradient])[0], alpha=rate)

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
        random = self._rng.bit_generator.state
        saved = [[buffer.clone() for buffer in buffers] for buffers in self._buffers]
        try:
            with super().undisturbed():
                yield
        finally:
            self._rng.bit_generator.state = random
            for buffers, values in zip(self._buffers, saved, strict=True):
                torch._foreach_copy_(buffers, values)

    @torch.no_grad()
    def follow(self, leader: Engine, rate: float, buffer_rate: float = 1.0) -> None:
        assert isinstance(leader, TorchEngine)
        torch._foreach_lerp_(self._parameters, leader._parameters, rate)
        for own, led in zip(self._buffers, leader._buffers, strict=True):
            if own[0].is_floating_point() and buffer_rate < 1:
                torch._foreach_lerp_(own, led, buffer_rate)
            else:
                torch._foreach_copy_(own, led)

    def forward(self, inputs: Tensor, at: Tensor | None = None, *, training: bool) -> Tensor:
        """The module's outputs, which autograd can follow back to the inputs."""
        self._set_mode(training)
        return self._forward(inputs, None if at is None else self.parts(at))

    def imagined(self, batch: Batch, rate: float) -> Callable[[Tensor], Tensor]:
        """`forward` in evaluation mode after a plain SGD step, without the cost of flat vectors."""
        with self.drawing():
            gradients = self._clipped(self._gradients([batch]))
        with torch.no_grad():
            stepped = iter(torch._foreach_add(self._trained, gradients, alpha=-rate))
        weights = [next(stepped) if part.requires_grad else part for part in self._parameters]

        def outputs(inputs: Tensor) -> Tensor:
            self._set_mode(False)
            return self._forward(inputs, weights)

        return outputs

    def drawing(self) -> AbstractContextManager[None]:
        """Seeds the module's own randomness, if it has any."""
        return (
            seeded(int(self._rng.random() * 2**53), self.device) if self._draws else nullcontext()
        )

    def _set_mode(self, training: bool) -> None:
        """`train` takes a tenth of a small network's step, so it is called only on a change."""
        if self._modes != [training, *(part.training for part in self._parts)]:
            self.module.train(training)
            for norm in self._frozen_norms:
                norm.eval()
            self._modes = [training, *(part.training for part in self._parts)]

    def _forward(self, inputs: Tensor, at: list[Tensor] | None) -> Tensor:
        def choose_statistics(norm: nn.Module, given: tuple[Tensor, ...]) -> None:
            norm.training = given[0].numel() > given[0].shape[1]

        with ExitStack() as hooks:
            for norm in self._norms if len(inputs) == 1 and self.module.training else ():
                hooks.enter_context(norm.register_forward_pre_hook(choose_statistics))
                hooks.callback(norm.train)
            if at is None:
                result: Tensor = self.module(inputs)
            else:
                # Imagined weights must leave no trace in the real running statistics.
                state = {name: buffer.clone() for name, buffer in self.module.named_buffers()}
                state.update(zip(self._named, at, strict=True))
                result = torch.func.functional_call(self.module, state, (inputs,))
        return result

    @torch.enable_grad()
    def _gradients(self, batches: Sequence[Batch]) -> list[Tensor]:
        self._set_mode(True)
        means = []
        for batch in batches:
            losses = batch.loss(self._forward(batch.inputs, None), batch)
            means.append((losses if batch.weights is None else batch.weights * losses).mean())
        loss = sum(means[1:], means[0])
        self._keep_loss(loss.detach())
        gradients = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        return [part.to_dense() if part.is_sparse else part for part in gradients]

    def _update(self, gradients: list[Tensor]) -> None:
        assert self.optimizer is not None
        if self._plain_sgd:
            self._descend(gradients)
            return
        for parameter, part in zip(self._trained, self._clipped(gradients), strict=True):
            # A fused optimiser needs the weight's own layout, which autograd does not promise.
            fits = part.stride() == parameter.stride()
            parameter.grad = part if fits else torch.empty_like(parameter).copy_(part)
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def _descend(self, gradients: list[Tensor]) -> None:
        rate = self.rate
        if self._on_gpu:
            gradients = self._clipped(gradients)
        elif self.max_norm < math.inf:
            rate *= self._clip(gradients).item()
        torch._foreach_add_(self._trained, gradients, alpha=-rate)

    def _keep_loss(self, loss: Tensor) -> None:
        self.latest_loss, self._unchecked = loss, self._unchecked + 1
        if not self._on_gpu or self._unchecked >= _LOSSES_BETWEEN_CHECKS:
            self._unchecked = 0
            self._record_loss(loss.item())

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        if self.max_norm == math.inf:
            return gradients
        return list(torch._foreach_mul(gradients, self._clip(gradients)))

    def _clip(self, gradients: list[Tensor]) -> Tensor:
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        factor: Tensor = (self.max_norm / (norm + 1e-6)).clamp(max=1)
        return factor

    def _trained_parts(self, vector: Tensor) -> list[Tensor]:
        pairs = zip(self._parameters, self.parts(vector), strict=True)
        return [part for parameter, part in pairs if parameter.requires_grad]

    @torch.no_grad()
    def _flatten(self, parts: Sequence[Tensor]) -> Tensor:
        pairs = zip(parts, self._axes, strict=True)
        return torch.cat([part.permute(axes).reshape(-1) for part, axes in pairs])

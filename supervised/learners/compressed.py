"""AE-Random and AE-MIR (Aljundi et al. 2019): the memory holds an autoencoder's latents."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from everplay.replay import Batch, Memory, Reservoir, Rows, Slots
from everplay.replay.checks import number
from everplay.replay.draws import draw
from everplay.replay.mirror import Mirror
from everplay.supervised.augmentation import looks_like_images
from everplay.supervised.autoencoders import Autoencoder, latent_shape
from everplay.supervised.classifier import ROWS_PER_PASS, Classifier
from everplay.supervised.inputs import as_numpy
from everplay.supervised.learners.decoding import DecodingClassifier, Network, divergence, entropy
from everplay.supervised.method import Method, Setup
from everplay.supervised.networks import Shape


@dataclass
class AERandom(Method):
    """Whoever supplies the stream first shows each task to `preview`, `previews` times over."""

    replayed: int = number(100, 1)
    previews: int = number(4, 0)
    autoencode_incoming: bool = True

    needs_pixels = True

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return CompressedClassifier(module, self, setup)


@dataclass
class AEMIR(AERandom):
    """Each searched latent brings its nearest `neighbours`, repeated to make up `replayed`."""

    candidates: int = number(500, 1)
    neighbours: int = number(10, 1)
    virtual_rate: float = number(0.1, 0, above=True)
    search_rate: float = number(10.0, 0, above=True)
    kl_weight: float = number(20.0, 0)
    entropy_weight: float = number(1.0, 0)

    def build(self, module: nn.Module, setup: Setup) -> Classifier:
        return CompressedMIRClassifier(module, self, setup)


def _own_loss(outputs: Tensor, batch: Batch) -> Tensor:
    return outputs


class CompressedClassifier(DecodingClassifier[Autoencoder]):
    """Replay decodes with the frozen autoencoder, so a `fresh` latent waits for the next one."""

    method: AERandom
    allocates_slots = True
    _previewing = False
    _eligible: Slots | None = None

    def __init__(self, module: nn.Module, method: AERandom, setup: Setup) -> None:
        super().__init__(module, method, setup)
        self.memory = Memory(setup.memory_slots, {}, Reservoir(), self.rng)
        self._source: Memory | Mirror = self.memory

    @property
    def memories(self) -> list[Memory]:
        return [self.memory] if self.memory.size else []

    def preview(self, x: Any, y: Any, task: Any) -> None:
        """Train only the autoencoder, on a batch of the task that comes next."""
        self._follow_module()
        rows = self._checked_rows(x, y, task)
        if len(rows["label"]):
            self._row = rows["input"].shape[1:], rows["input"].dtype
            if not self._previewing:
                self._settle()
            self._previewing = True
            slots = self._draw(self.method.replayed)
            self._train_coder(self._images(rows["input"]), self._decoded(slots))

    def _build_coder(self, shape: Shape) -> Autoencoder:
        return Autoencoder(shape)

    def _checked_inputs(self, x: Any) -> np.ndarray:
        inputs = super()._checked_inputs(x)
        if not looks_like_images(inputs.shape):
            raise ValueError(
                f"{type(self.method).__name__} needs images as (rows, channels, height, width), "
                f"with 1 or 3 channels of at least 8×8, not inputs of shape {inputs.shape}."
            )
        return inputs

    def _as_stored(self, rows: Rows) -> Rows:
        return {"latent": np.empty((0, *latent_shape(rows["input"].shape[1:])), np.float16)}

    def _switch_task(self, task: int) -> None:
        self._previewing = True  # so that `_learn` settles

    def _learn(self, rows: Rows) -> None:
        if self._previewing:
            self._settle()
        self._previewing, images, memory = False, self._images(rows["input"]), self.memory
        for _ in range(self.method.iterations):
            slots = self._retrieve(images, rows)
            replayed = self._decoded(slots)
            self._train_coder(images, replayed)
            shown, known = [self._as_classified(images)], rows
            if replayed is not None:
                shown.append(replayed)
                stored = memory.rows(slots, ("label", "task"))
                known = {name: np.concatenate((rows[name], old)) for name, old in stored.items()}
                if self.on_retrieval:
                    self.on_retrieval("replayed", self._inputs(replayed))
            inputs = self.objective.varied(self._inputs(torch.cat(shown)))
            self.engine.step(self.objective.labelled(inputs, known))
        latents = as_numpy(self._encode(images).half())
        new = {"latent": latents, "fresh": np.ones(len(latents), bool)}
        new |= {"label": rows["label"], "task": rows["task"]}
        memory.add_columns_for(new)
        memory.add(new)
        self._eligible = None

    def _retrieve(self, images: Tensor, rows: Rows) -> Slots:
        return self._draw(self.method.replayed)

    def _draw(self, count: int) -> Slots:
        if self._eligible is None:
            fresh = self.memory.columns.get("fresh", np.empty(0, bool))
            self._eligible = np.flatnonzero(~fresh[: self.memory.size])
        return self._eligible[draw(self.rng, len(self._eligible), count, distinct=True)]

    def _stored(self, slots: Slots) -> Tensor:
        if self.engine.device.type != "cpu" and self._source is self.memory:
            self._source = Mirror(self.memory, ["latent"], self.engine.device)
        latents = self.engine.asarray(self._source.rows(slots, ["latent"])["latent"])
        return latents.to(next(self.coder.parameters()).dtype)

    def _decoded(self, slots: Slots) -> Tensor | None:
        if not len(slots):
            return None
        return self._old_coder.decode(self._stored(slots))

    def _train_coder(self, images: Tensor, replayed: Tensor | None) -> None:
        together = images if replayed is None else torch.cat((images, replayed))
        self._coder_engine.step(Batch(_own_loss, together))

    def _settle(self) -> None:
        """Move older latents to the present autoencoder, and freeze that."""
        if not self._networks:
            self._start_coder()
        memory, self._eligible = self.memory, None
        if memory.size:
            fresh = memory.columns["fresh"][: memory.size]
            older = np.flatnonzero(~fresh)
            for start in range(0, len(older), ROWS_PER_PASS):
                slots = older[start : start + ROWS_PER_PASS]
                latents = self._encode(self._old_coder.decode(self._stored(slots)))
                memory.columns["latent"][slots] = as_numpy(latents)
                memory.mark_written(slots.tolist())
            fresh.fill(False)
        self._freeze()

    @torch.no_grad()
    def _encode(self, images: Tensor) -> Tensor:
        return self.coder.eval().encode(images)

    @torch.no_grad()
    def _as_classified(self, images: Tensor) -> Tensor:
        """Or the classifier would learn that a sharp image belongs to the present task."""
        if not (self.method.autoencode_incoming and self._networks):
            return images
        return self.coder.decode(self._encode(images))

    def _outputs(self, inputs: np.ndarray) -> Tensor:
        return self.engine.outputs(self._inputs(self._as_classified(self._images(inputs))))

    def _method_state(self) -> dict[str, Any]:
        own = {"memory": self.memory.state_dict(), "previewing": self._previewing}
        return super()._method_state() | own

    def _load_method_state(self, state: Mapping[str, Any]) -> None:
        super()._load_method_state(state)
        self.memory.load_state_dict(state["memory"])
        self._previewing, self._source, self._eligible = state["previewing"], self.memory, None


class CompressedMIRClassifier(CompressedClassifier):
    method: AEMIR

    def _retrieve(self, images: Tensor, rows: Rows) -> Slots:
        method, candidates = self.method, self._draw(self.method.candidates)
        if not len(candidates):
            return candidates
        incoming = self.objective.labelled(self._inputs(images), rows)
        with self.engine.undisturbed():  # or sharp images would enter the running statistics
            virtual = self.engine.imagined(incoming, method.virtual_rate)
        searched = self._search(images, virtual)
        distances = torch.cdist(searched.flatten(1), self._stored(candidates).flatten(1))
        nearest = distances.topk(min(method.neighbours, len(candidates)), largest=False).indices
        return np.resize(candidates[as_numpy(nearest).T], method.replayed)

    @torch.enable_grad()
    def _search(self, images: Tensor, virtual: Network) -> Tensor:
        """One step to where the old and virtual predictions differ, and each is confident."""
        method, latents = self.method, self._old_coder.encode(images).requires_grad_()
        inputs = self._inputs(self._old_coder.decode(latents))
        old, new = self._old_module(inputs), virtual(inputs)
        doubt = entropy(old) + entropy(new)
        gain = (method.kl_weight * divergence(old, new) - method.entropy_weight * doubt).sum()
        return latents.detach() + method.search_rate * torch.autograd.grad(gain, latents)[0]

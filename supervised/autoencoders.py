"""The MIR paper's VAE and convolutional autoencoder. Both take and give values from 0 to 1."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from everplay.supervised.networks import Shape, channels_last

_CHANNELS, _SHRINKAGE = 20, 8


class VAE(nn.Module):
    def __init__(self, shape: Shape, latents: int, depth: int, width: int, dropout: float) -> None:
        super().__init__()

        def stack(inputs: int, outputs: int) -> list[nn.Module]:
            layers: list[nn.Module] = []
            for sizes in pairwise([inputs, *[width] * depth]):
                layers += [nn.Linear(*sizes), nn.ReLU(inplace=True), nn.Dropout(dropout)]
            return [*layers, nn.Linear(width, outputs)]

        self.encoder = nn.Sequential(nn.Flatten(), *stack(math.prod(shape), 2 * latents))
        self.decoder = nn.Sequential(*stack(latents, math.prod(shape)), nn.Unflatten(1, shape))

    def posterior(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The latents' means and variances."""
        mean, raw = self.encoder(x).chunk(2, dim=1)
        return mean, functional.softplus(raw) + 1e-8

    def decode(self, latents: Tensor) -> Tensor:
        return torch.sigmoid(self.decoder(latents))

    def forward(self, x: Tensor) -> Tensor:
        """(rows, 2): the reconstruction's cross-entropy and the KL, which sum to −ELBO."""
        mean, variance = self.posterior(x)
        logits = self.decoder(torch.addcmul(mean, variance.sqrt(), torch.randn_like(mean)))
        errors = functional.binary_cross_entropy_with_logits(logits, x, reduction="none")
        divergence = (mean.square() + variance - variance.log() - 1).sum(1) / 2
        return torch.stack((errors.flatten(1).sum(1), divergence), 1)


def latent_shape(image: Shape) -> Shape:
    """Of an `Autoencoder`."""
    return _CHANNELS, *(math.ceil(side / _SHRINKAGE) for side in image[1:])


class Autoencoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        channels, self._sides, size = shape[0], shape[1:], _CHANNELS

        def resizing(kind: type[nn.Conv2d | nn.ConvTranspose2d], inputs: int) -> list[nn.Module]:
            layer = kind(inputs, size, 4, 2, 1, bias=False)
            return [layer, nn.BatchNorm2d(size), nn.ReLU(inplace=True)]

        self.encoder = channels_last(
            *(layer for inputs in (channels, size, size) for layer in resizing(nn.Conv2d, inputs)),
            *(_Residual(), nn.BatchNorm2d(size), _Residual()),
        )
        self.decoder = channels_last(
            *(_Residual(), nn.BatchNorm2d(size), _Residual(), nn.BatchNorm2d(size)),
            *(layer for _ in range(2) for layer in resizing(nn.ConvTranspose2d, size)),
            nn.ConvTranspose2d(size, channels, 4, 2, 1, bias=False),
        )

    def encode(self, x: Tensor) -> Tensor:
        below, right = (-side % _SHRINKAGE for side in self._sides)
        latents: Tensor = self.encoder(functional.pad(2 * x - 1, (0, right, 0, below)))
        return latents

    def decode(self, latents: Tensor) -> Tensor:
        height, width = self._sides
        return torch.sigmoid(2 * self.decoder(latents)[:, :, :height, :width])  # (1 + tanh) / 2

    def forward(self, x: Tensor) -> Tensor:
        """(rows,): the reconstruction's mean squared error."""
        errors = functional.mse_loss(self.decode(self.encode(x)), x, reduction="none")
        return errors.flatten(1).mean(1)


class _Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.change = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=1),
            nn.BatchNorm2d(_CHANNELS),
            nn.ReLU(inplace=True),
            nn.Conv2d(_CHANNELS, _CHANNELS, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.change(x))

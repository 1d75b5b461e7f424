"""The papers' networks."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn

Shape = tuple[int, ...]


def mlp(shape: Shape, classes: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(shape), width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, classes),
    )


def glorot_mlp(shape: Shape, classes: int, width: int) -> nn.Module:
    network = mlp(shape, classes, width)
    for layer in network.children():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return network


def gated_mlp(shape: Shape, classes: int, width: int) -> nn.Module:
    """The classifier of the MIR paper's generative experiments."""
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(shape), 2 * width),
        nn.GLU(),
        nn.ReLU(inplace=True),  # the same as before the gate, which is positive
        nn.Dropout(0.2),
        nn.Linear(width, 2 * classes),
        nn.GLU(),
    )


def conv4(shape: Shape, classes: int, width: int) -> nn.Module:
    """Four blocks of convolution, ReLU and pooling. Pooling first gives the same for less."""
    _check_images(shape, "conv4", 16)
    layers: list[nn.Module] = []
    for channels in (shape[0], width, width, width):
        convolution = nn.Conv2d(channels, width, 3, padding=1)
        nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
        layers += [convolution, nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    features = width * (shape[1] // 16) * (shape[2] // 16)
    return channels_last(*layers, nn.Flatten(), nn.Linear(features, classes))


def resnet(shape: Shape, classes: int, width: int) -> nn.Module:
    """ResNet-18 with a 3×3 stem and `width` channels at first, which the MIR paper sets to 20."""
    _check_images(shape, "resnet", 25)
    widths = [width, *(width * factor for factor in (1, 1, 2, 2, 4, 4, 8, 8))]
    features = widths[-1] * math.prod(math.ceil(side / 8) // 4 for side in shape[1:])
    return channels_last(
        *_normalised_convolution(shape[0], width, 3, 1),
        nn.ReLU(inplace=True),
        *(_Block(*pair) for pair in pairwise(widths)),
        nn.AvgPool2d(4),
        nn.Flatten(),
        nn.Linear(features, classes),
    )


NETWORKS: dict[str, Callable[[Shape, int, int], nn.Module]] = {
    network.__name__: network for network in (mlp, glorot_mlp, gated_mlp, conv4, resnet)
}


class _Block(nn.Module):
    """One that widens also halves the image."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.residual = nn.Sequential(
            *_normalised_convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            *_normalised_convolution(outputs, outputs, 3, 1),
        )
        self.shortcut = nn.Sequential()
        if stride > 1:
            # Not a strided 1×1 convolution: with few channels last, torch's crashes on the CPU.
            self.shortcut.append(nn.AvgPool2d(1, stride))
            self.shortcut.extend(_normalised_convolution(inputs, outputs, 1, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.residual(x).add_(self.shortcut(x)))


def _normalised_convolution(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


def channels_last(*layers: nn.Module) -> nn.Module:
    network = nn.Sequential(*layers)
    network.to(memory_format=torch.channels_last)
    return network


def _check_images(shape: Shape, name: str, side: int) -> None:
    if len(shape) != 3 or min(shape[1:]) < side:
        raise ValueError(
            f"The network {name} needs images of at least {side}×{side}, not inputs of shape "
            f"{shape}. Use benchmark.network=mlp."
        )

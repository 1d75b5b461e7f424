"""Which short cuts a module and its optimiser allow: compiled code, no seeding, a GPU."""

from collections.abc import Sequence

import torch
from torch import nn

_PLAIN_OPTIONS = {
    torch.optim.SGD: ("momentum", "weight_decay", "maximize", "fused", "differentiable"),
    torch.optim.Adam: ("amsgrad", "weight_decay", "maximize", "fused", "differentiable"),
}
_KNOWN_CODE = ("torch.nn.modules.", "everplay.", "stable_baselines3.")
_LAYERS_OF_TORCH = (
    *("activation", "batchnorm", "container", "conv", "dropout", "flatten", "linear"),
    *("normalization", "padding", "pooling"),
)
_RANDOM_LAYERS = (nn.RReLU, nn.MultiheadAttention, nn.FractionalMaxPool2d, nn.FractionalMaxPool3d)
# An estimate of where one core takes as long for a step as a GPU does to launch its kernels.
_WEIGHTS_FOR_A_GPU = 500_000


def has_hooks(module: nn.Module) -> bool:
    return any(
        part._forward_hooks
        or part._forward_pre_hooks
        or part._backward_hooks
        or part._backward_pre_hooks
        for part in module.modules()
    ) or any(parameter._backward_hooks for parameter in module.parameters())


def obstacle(module: nn.Module, optimizer: torch.optim.Optimizer | None) -> str | None:
    """Why the compiled engine cannot run `module`, or None if it can."""
    if type(module) is not nn.Sequential:
        return f"the network is a {type(module).__name__}, not an nn.Sequential"
    layers = list(module)
    if (
        layers
        and type(first := layers[0]) is nn.Flatten
        and (first.start_dim, first.end_dim) == (1, -1)
    ):
        del layers[0]
    if [type(layer) for layer in layers] != [nn.Linear, nn.ReLU] * (len(layers) // 2) + [nn.Linear]:
        return "the network is not Linear layers with a ReLU between each pair"
    parameters = list(module.parameters())
    if len(parameters) != len(layers) + 1:
        return "the network has tied weights or a layer without a bias"
    if not all(parameter.requires_grad for parameter in parameters):
        return "the network has frozen weights"
    if any(p.dtype != torch.float32 or p.device.type != "cpu" for p in parameters):
        return "the weights are not float32 on the CPU"
    if has_hooks(module):
        return "the network has hooks"
    return None if optimizer is None else _optimizer_obstacle(optimizer, parameters)


def is_plain_sgd(optimizer: torch.optim.Optimizer | None, trained: Sequence[torch.Tensor]) -> bool:
    if type(optimizer) is not torch.optim.SGD:
        return False
    frozen = [p for p in optimizer.param_groups[0]["params"] if not p.requires_grad]
    return not _optimizer_obstacle(optimizer, [*trained, *frozen])


def may_draw(module: nn.Module) -> bool:
    """Whether it could use torch's global generator."""
    return has_hooks(module) or any(
        not _is_known(part) or isinstance(part, (nn.modules.dropout._DropoutNd, *_RANDOM_LAYERS))
        for part in module.modules()
    )


def faster_on_gpu(module: nn.Module) -> bool:
    convolves = any(isinstance(part, nn.modules.conv._ConvNd) for part in module.modules())
    large = sum(parameter.numel() for parameter in module.parameters()) > _WEIGHTS_FOR_A_GPU
    return (convolves or large) and torch.cuda.is_available()


def _is_known(part: nn.Module) -> bool:
    home = type(part).__module__
    if home.startswith("torch.") and home.rpartition(".")[2] not in _LAYERS_OF_TORCH:
        return False
    return home.startswith(_KNOWN_CODE) and "forward" not in vars(part)


def _optimizer_obstacle(
    optimizer: torch.optim.Optimizer, parameters: Sequence[torch.Tensor]
) -> str | None:
    if type(optimizer) not in _PLAIN_OPTIONS:
        return f"the optimiser is {type(optimizer).__name__}, not SGD or Adam"
    group, *others = optimizer.param_groups
    if others or {id(p) for p in group["params"]} != {id(p) for p in parameters}:
        return "the optimiser does not hold exactly the network's weights, in one group"
    for option in _PLAIN_OPTIONS[type(optimizer)]:
        if group[option]:
            return f"the optimiser uses {option}"
    return None


def fingerprint(module: nn.Module) -> list[object]:
    """Changes with anything that would make an engine for `module` out of date. It is quick."""
    marks: list[object] = [
        bool(module._forward_hooks or module._forward_pre_hooks),
        bool(module._backward_hooks or module._backward_pre_hooks),
    ]
    for weights in module._parameters.values():
        if weights is not None:
            hooked = bool(weights._backward_hooks)
            marks += id(weights), weights.data_ptr(), weights.requires_grad, hooked
    for child in module._modules.values():
        if child is not None:
            marks += id(child), fingerprint(child)
    return marks

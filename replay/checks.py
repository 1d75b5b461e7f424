"""Checks of settings that agents and classifiers share."""

import math
from collections.abc import Collection, Container
from dataclasses import field, fields
from numbers import Integral, Real
from typing import Any

import torch


def number(default: Any, low: float, high: float = math.inf, *, above: bool = False) -> Any:
    """A dataclass field from `low` (or just `above` it) to `high`."""
    return field(default=default, metadata={"low": low, "high": high, "above": above})


def check_numbers(settings: Any, exempt: Container[str] = ()) -> None:
    """Of a dataclass's `number` fields and switches. One whose default is None may be None."""
    for setting in fields(settings):
        value, whole = getattr(settings, setting.name), setting.type in (int, int | None)
        if setting.type is bool and value not in (True, False):
            raise ValueError(f"{setting.name} must be True or False, not {value!r}.")
        unset = value is None and setting.default is None
        if "low" in setting.metadata and not unset and setting.name not in exempt:
            check_number(setting.name, value, whole=whole, **setting.metadata)


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = math.inf,
    *,
    whole: bool = False,
    above: bool = False,
) -> None:
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if is_number and low <= value <= high and not (above and value == low):
        return
    bounds = f" {'above' if above else 'of at least'} {low:g}" if low > -math.inf else ""
    bounds += f" and at most {high:g}" if high < math.inf else ""
    raise ValueError(f"{name} must be a {'whole ' if whole else ''}number{bounds}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"Unknown {name} {value!r}. Choose from: {', '.join(choices)}.")


def check_device(device: torch.device | str) -> None:
    if device == "auto":
        return
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise ValueError(f"Unknown device {device!r}. Choose from: auto, cpu, cuda, cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device} needs a GPU, and torch {torch.__version__} finds "
            f"{torch.cuda.device_count()}. Use device=cpu."
        )

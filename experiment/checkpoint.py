"""A run's state in one safetensors file: arrays as tensors, and all else as JSON in its header."""

import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from everplay.experiment.errors import UserError
from everplay.experiment.files import replacing, writing
from everplay.experiment.results import FORMAT, check_format

State = dict[str, Any]
LATEST, PREVIOUS = "checkpoint.safetensors", "checkpoint.previous.safetensors"
_ARRAY = "$array"


class DamagedCheckpoint(UserError):
    pass


def save_checkpoint(folder: Path, state: Mapping[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_split(state, "", arrays))
    header = {"format": str(FORMAT), "state": text, "crc32": _checksum(text, arrays)}
    with replacing(folder / LATEST, backup=folder / PREVIOUS) as partial:
        save_file(arrays, partial, header)


def load_checkpoint(folder: Path, notify: Callable[[str], None]) -> State | None:
    """The newest whole checkpoint, or None if none was written yet. Changes no file."""
    latest, previous = folder / LATEST, folder / PREVIOUS
    if not latest.exists():
        return _read(previous) if previous.exists() else None
    try:
        return _read(latest)
    except DamagedCheckpoint as error:
        if not previous.exists():
            raise DamagedCheckpoint(f"{error} There is no earlier checkpoint to use.") from None
        state = _read(previous)
        notify(f"{error} Using the one before it.")
        return state


def set_damaged_aside(folder: Path) -> None:
    """So that the next save does not put a damaged file in the place of the last good one."""
    with writing(folder):
        (folder / LATEST).replace(folder / f"{LATEST}.damaged")


def _split(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """Not a closure, whose cycle would keep each checkpoint's arrays until a collection."""
    if isinstance(value, Mapping):
        return {key: _split(part, f"{name}/{key}", arrays) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_split(part, f"{name}/{index}", arrays) for index, part in enumerate(value)]
    if isinstance(value, np.ndarray):
        arrays[name] = np.asarray(value, order="C")
        return {_ARRAY: name}
    return value.item() if isinstance(value, np.generic) else value


def _read(path: Path) -> State:
    try:
        with safe_open(path, "np") as file:
            header = file.metadata()
            check_format(int(header["format"]), path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _checksum(header["state"], arrays) != header["crc32"]:
            raise ValueError("its checksum does not match")
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedCheckpoint(f"{path} is cut short or damaged ({error}).") from None
    state: State = json.loads(
        header["state"], object_hook=lambda node: arrays[node[_ARRAY]] if _ARRAY in node else node
    )
    return state


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    crc = zlib.crc32(text.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, crc)
    return f"{crc:08x}"

"""Which code and machine made a run."""

import hashlib
import platform
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib.machinery import all_suffixes
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
import torch
lazy from llvmlite.binding import get_host_cpu_name

_ROOT = Path(__file__).parent.parent
_SOURCES = ("agents", "configs", "envs", "experiment", "replay", "supervised")
_PACKAGES = ("everplay", "torch", "numpy", "numba", "gymnasium", "stable-baselines3")


def fingerprint(parts: Iterable[object] = ()) -> str:
    """Of everplay's source, then after a + of the user's files that define `parts`, if any."""
    modules = {sys.modules.get(kind.__module__) for part in parts for kind in type(part).__mro__}
    files = {Path(name) for module in modules if (name := getattr(module, "__file__", None))}
    sources = _our_source(), b"".join(sorted(map(_source, filter(is_users, files))))
    return "+".join(hashlib.sha256(source).hexdigest()[:12] for source in sources if source)


def is_ours(path: Path) -> bool:
    return any(path.is_relative_to(_ROOT / folder) for folder in _SOURCES)


def is_users(path: Path) -> bool:
    installed = "site-packages" in path.parts or path.is_relative_to(sysconfig.get_path("stdlib"))
    return path.suffix in all_suffixes() and not (installed or is_ours(path))


@cache
def _our_source() -> bytes:
    files = [path for folder in _SOURCES for path in (_ROOT / folder).rglob("*")]
    chosen = [path for path in files if path.suffix in (".py", ".yaml")]
    return b"".join(map(_source, sorted(chosen, key=Path.as_posix)))


def _source(path: Path) -> bytes:
    return path.read_bytes().replace(b"\r\n", b"\n")


def versions(device: torch.device) -> dict[str, Any]:
    gpu = {"gpu": torch.cuda.get_device_name(device)} if device.type == "cuda" else {}
    return {name: version(name) for name in _PACKAGES} | {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor(),
        "cores": psutil.cpu_count(),
        "device": str(device),
        **gpu,
    }


def processor() -> str:
    return str(get_host_cpu_name())

"""Which code and machine made a run."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

_ROOT = Path(__file__).parent.parent
_SOURCES = ("agents", "configs", "envs", "experiment", "replay")
_PACKAGES = ("everplay", "torch", "numpy", "numba", "gymnasium", "stable-baselines3")


@cache
def fingerprint(*more_files: Path) -> str:
    """Of everplay's source, wherever it is installed, and of any files of the user's own."""
    own = [path for folder in _SOURCES for path in (_ROOT / folder).rglob("*.[py]*")]
    chosen = [path for path in own if path.suffix in (".py", ".yaml")]
    digest = hashlib.sha256()
    for path in [*sorted(chosen, key=Path.as_posix), *(f for f in more_files if f not in chosen)]:
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


def versions() -> dict[str, Any]:
    return {name: version(name) for name in _PACKAGES} | {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor(),
        "cores": psutil.cpu_count(),
    }


def processor() -> str:
    from llvmlite.binding import get_host_cpu_name

    return str(get_host_cpu_name())

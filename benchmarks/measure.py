"""What the benchmark scripts share."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

EVERPLAY = [sys.executable, "-c", "from everplay.train import main; main()"]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(cases: dict[str, Callable[[], float]], rounds: int = 3) -> dict[str, float]:
    """The cases take turns, so that a slow spell of the machine falls on all of them."""
    samples = [{name: case() for name, case in cases.items()} for _ in range(rounds)]
    return {name: statistics.median(sample[name] for sample in samples) for name in cases}


def command(*arguments: str, **options: Any) -> float:
    """How long `everplay` takes, start-up included."""
    quiet = {"stdout": subprocess.DEVNULL, "check": True}
    return seconds(lambda: subprocess.run([*EVERPLAY, *arguments], **quiet, **options))


def peak_megabytes(*arguments: str, **options: Any) -> float:
    """Of `everplay`, on Linux. A child's ru_maxrss would start from this process's own."""
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()));"
    call = [*EVERPLAY[:2], report + EVERPLAY[2], *arguments]
    status = subprocess.check_output(call, text=True, **options)
    return int(status.split("VmHWM:")[1].split()[0]) * 1.024e-3


def show(what: str, figure: str, target: str = "") -> None:
    print(f"{what:<56}{figure:<44}{target and 'target ' + target}", flush=True)


def main(description: str | None, *parts: Callable[[], None]) -> None:
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", action="append", choices=by_name)
    names, home = parser.parse_args().only or by_name, Path.cwd()
    for name in names:
        with TemporaryDirectory() as folder:
            os.chdir(folder)
            by_name[name]()
            os.chdir(home)

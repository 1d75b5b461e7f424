"""One job of a sweep. It skips its run if that is finished, and otherwise starts or resumes it."""

import os
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout
from joblib.externals.loky import get_reusable_executor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from everplay.experiment.config import Config
from everplay.experiment.errors import RunStopped, UserError
from everplay.experiment.folder import RUNS, folder_in_sweep
from everplay.experiment.results import RESULTS
from everplay.experiment.signals import stop_requests
from everplay.experiment.terminal import notify
lazy from everplay.experiment.run import execute
lazy from everplay.experiment.training import resolve

_IDLE_SECONDS = 30
_AGAIN = "The same command skips the finished runs and resumes the rest."


class SweepIncomplete(UserError):
    pass


def sweep_folder(out: str | None) -> str:
    return str(RUNS / "sweep" if out is None else Path(out).expanduser())


@dataclass(frozen=True)
class Launch:
    """The launching process, as its jobs see it: they stop once it lets go of its lock, or dies."""

    pid: int
    lock: str
    working_folder: Path

    def cancelled(self) -> bool:
        try:
            with FileLock(self.lock, blocking=False):
                return True
        except Timeout:
            return False


@contextmanager
def launching() -> Iterator[Launch]:
    """On Ctrl-C or SIGTERM the launcher lets its jobs save, where joblib would kill them."""
    with (
        TemporaryDirectory(prefix="everplay-") as folder,
        FileLock(Path(folder, "lock")) as lock,
        stop_requests(lambda _: lock.release()),
    ):
        try:
            yield Launch(os.getpid(), lock.lock_file, Path.cwd())
        finally:
            if not lock.is_locked:
                raise RunStopped(f"Stopped. {_AGAIN}")


def run_job(config: Config, label: str, launch: Launch | None) -> None:
    """`launch` is None on a cluster, where each job already has a process of its own."""
    if launch is None:
        finished = _attempt(config, label, None)
    else:
        if os.getpid() != launch.pid:
            _ignore_ctrl_c()
        finished = not launch.cancelled() and _attempt_apart(config, label, launch)
    if not finished:
        raise SweepIncomplete(f"Not every run finished. {_AGAIN}")


def _attempt_apart(config: Config, label: str, launch: Launch) -> bool:
    """In a child process, because joblib gives up every job when one of its own workers dies."""
    trainer = get_reusable_executor(1, timeout=_IDLE_SECONDS, initializer=_ignore_ctrl_c)
    try:
        return bool(trainer.submit(_attempt, config, label, launch).result())
    except TerminatedWorkerError:
        notify(f"failed    {label}: its process was killed.")
        return False


def _attempt(given: Config, label: str, launch: Launch | None) -> bool:
    if launch:
        os.chdir(launch.working_folder)  # the process may be left from a sweep in another one
    try:
        config = resolve(given)
        folder = folder_in_sweep(Path(sweep_folder(config["out"])), config)
        word = "skipped" if (folder / RESULTS).exists() else "finished"
        cancelled = launch.cancelled if launch else lambda: False
        results = execute(config, folder, resume=True, quiet=True, cancelled=cancelled)
    except RunStopped:
        notify(f"stopped   {label}")
    except UserError as error:
        notify(f"failed    {label}: {error}")
    except Exception:
        notify(f"failed    {label}:\n{traceback.format_exc()}")
    else:
        print(f"{word:<9} {label}: retained {results['metrics']['retained']:.1f}", flush=True)
        return True
    return False


def _ignore_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)

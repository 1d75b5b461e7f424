"""One run from start to finish: its folder, its checkpoints and its results."""

import ctypes
import platform
import shlex
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import torch

from everplay.experiment import checkpoint
from everplay.experiment.config import Config, defining, flatten, kind_of
from everplay.experiment.errors import RunStopped, UserError
from everplay.experiment.folder import CONFIG, claim, holds_run, read_config, write_config
from everplay.experiment.provenance import fingerprint, is_ours, is_users, versions
from everplay.experiment.results import RESULTS, Results, read_results, write_results
from everplay.experiment.signals import stop_requests
from everplay.experiment.terminal import notify, progress_bar
from everplay.experiment.training import Training, build_training
lazy from everplay.experiment.game_training import GameTraining
lazy from everplay.experiment.viewer.live import LiveView

_SECONDS_BETWEEN_CHECKS = 0.1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def execute(
    config: Config,
    folder: Path,
    *,
    resume: bool,
    quiet: bool = False,
    cancelled: Callable[[], bool] = lambda: False,
) -> Results:
    """Train `config` in `folder`. With `resume`, carry on from whatever that already holds."""
    training = build_training(config)
    code = fingerprint(training.parts())
    if resume and (folder / RESULTS).exists():
        return _finished(config, folder, code)
    with ExitStack() as stack:
        extras = []
        if config.get("render"):
            assert isinstance(training, GameTraining)
            extras.append(stack.enter_context(closing(LiveView(config, training))).refresh)
        stack.enter_context(claim(folder))
        if holds_run(folder) and not resume:
            raise UserError(
                f"{folder} already holds a run, or files named like a run's. Choose another out, "
                f"or carry that run on with {resume_argument(folder)}"
            )
        if holds_run(folder):
            _check_same(config, read_config(folder), folder / CONFIG)
        else:
            write_config(folder, config)
        run = _Run(config, folder, training, code, cancelled, extras)
        run.restore()
        training.curves.open(folder)
        stack.callback(training.curves.close)
        stack.callback(training.close)
        with stop_requests(run.request_checkpoint):
            with progress_bar(training.task_ends[-1], training.steps, quiet) as run.show_progress:
                if training.steps < training.task_ends[-1]:
                    _train(config, training, run.between_updates)
            return run.finish()


def resume_argument(folder: Path) -> str:
    return shlex.quote(f"resume={folder}")


def _train(config: Config, training: Training, between_updates: Callable[[], None]) -> None:
    torch.set_num_threads(config["threads"])
    torch.backends.cudnn.deterministic = True  # for exact resume on a GPU
    _keep_freed_memory()
    try:
        training.train(between_updates)
    except (FloatingPointError, ValueError) as error:
        files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
        misused = isinstance(error, ValueError) and any(map(is_users, files))
        if misused or not is_ours(files[-1]):
            raise  # a fault in the user's environment or method, who needs the traceback
        setting = f"{kind_of(config).groups[0]}.learning_rate"
        raise UserError(str(error).replace("learning_rate", setting)) from None


def _keep_freed_memory() -> None:
    """glibc would hand each step's activations back to the system, and fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_TRIM_THRESHOLD, 2**30), (_M_MMAP_THRESHOLD, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)


def _check_same(config: Config, saved: Config, source: Path) -> None:
    """Settings that were added since the run was saved have nothing to conflict with.

    A run may move to another device.
    """
    ours, theirs = flatten(defining(config)), flatten(saved)
    for name, value in ours.items():
        if theirs.get(name, value) != value and name != "device":
            raise UserError(f"{source} has {name}={theirs[name]}, which conflicts with {value}.")


def _finished(config: Config, folder: Path, code: str) -> Results:
    results = read_results(folder)
    _check_same(config, results["config"], folder / RESULTS)
    if results["versions"]["code"] != [code]:
        notify(f"{folder} was made by different code; its results are reused as they are.")
    return results


class _Run:
    show_progress: Callable[[int, str], None]

    def __init__(
        self,
        config: Config,
        folder: Path,
        training: Training,
        code: str,
        cancelled: Callable[[], bool],
        extras: list[Callable[[], None]],
    ) -> None:
        self._config, self._folder, self._training = config, folder, training
        self._cancelled, self._extras = cancelled, extras
        self._codes = [code]
        self._seconds = 0.0  # spent training or evaluating, in this process and earlier ones
        self._requested = self._leaving = False
        self._next_task_end = 0
        self._saved_at = self._check_at = time.perf_counter()

    def restore(self) -> None:
        def fall_back(message: str) -> None:
            notify(message)
            checkpoint.set_damaged_aside(self._folder)

        state = checkpoint.load_checkpoint(self._folder, fall_back)
        if state is not None:
            _check_same(self._config, state["config"], self._folder / checkpoint.LATEST)
            self._training.curves.load_state_dict(state["curves"])
            if not self._training.load_state_dict(state):
                notify("The environment does not repeat itself, so a new episode starts.")
            if state["code"] != self._codes:
                notify(f"{self._folder} was started by different code, which its results will say.")
            self._codes = list(dict.fromkeys(state["code"] + self._codes))
            self._seconds = state["seconds"]
        self._mark_saved()

    def request_checkpoint(self, leave: bool) -> None:
        self._requested, self._leaving, self._check_at = True, leave or self._leaving, 0

    def between_updates(self) -> None:
        for extra in self._extras:
            extra()
        training, now = self._training, time.perf_counter()
        if now < self._check_at and training.steps < self._next_task_end:
            return
        every = self._config["checkpoint_seconds"]
        self._check_at = now + min(_SECONDS_BETWEEN_CHECKS, every)
        self.show_progress(training.steps, training.task_name)
        leaving = self._leaving or self._cancelled()
        due = training.steps >= self._next_task_end or now - self._saved_at >= every
        if due or leaving or self._requested:
            self._requested = False
            self._save()
        if leaving:
            raise RunStopped(
                f"Stopped at step {training.steps:,} of {training.task_ends[-1]:,}. Carry on with: "
                f"everplay train {resume_argument(self._folder)}"
            )

    def finish(self) -> Results:
        self._save()
        eval_seconds = self._training.eval_seconds
        results = {
            "config": defining(self._config),
            "versions": {"code": self._codes, **versions(self._training.device)},
            **self._training.results(),
            "task_ends": self._training.task_ends,
            "steps": self._training.steps,
            "train_seconds": round(self._seconds - eval_seconds, 3),
            "eval_seconds": round(eval_seconds, 3),
        }
        write_results(self._folder, results)
        (self._folder / checkpoint.PREVIOUS).unlink(missing_ok=True)
        return results

    def _save(self) -> None:
        self._seconds += time.perf_counter() - self._saved_at
        about = {"config": defining(self._config), "code": self._codes, "seconds": self._seconds}
        about["curves"] = self._training.curves.state_dict()
        try:
            checkpoint.save_checkpoint(self._folder, about | self._training.state_dict())
        except UserError as error:
            raise UserError(
                f"{error} Earlier checkpoints are untouched. Once that is mended, carry on with: "
                f"everplay train {resume_argument(self._folder)}"
            ) from None
        self._mark_saved()

    def _mark_saved(self) -> None:
        later = (end for end in self._training.task_ends if end > self._training.steps)
        self._next_task_end = next(later, sys.maxsize)
        self._saved_at = time.perf_counter()

import json
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from everplay.experiment.cli import main

SMALL = ["frames_per_task=300", "evaluation.episodes=2", "evaluation.max_frames=100"]


_METHODS = ("/agent/", "/learner/")


class Commands:
    """`everplay` in this process, which is quick, or in another, for signals and sweeps."""

    small = SMALL

    def __call__(self, *arguments):
        main([str(argument) for argument in arguments])

    def train(self, *settings, out="run"):
        self("train", *SMALL, *settings, f"out={out}")
        return self.results(out)

    def error(self, *arguments):
        with pytest.raises(SystemExit) as stop:
            self(*arguments)
        assert isinstance(stop.value.code, str)
        return stop.value.code

    def start(self, *arguments, **options):
        command = [sys.executable, "-c", "from everplay.train import main; main()", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, **pipes, **options)

    def finish(self, *arguments, **options):
        process = self.start(*arguments, **options)
        return process.communicate(timeout=200)[0], process.returncode

    def results(self, run):
        return json.loads(Path(run, "results.json").read_text())

    def outcome(self, run):
        """All that must repeat bit for bit."""
        arrays = load_file(Path(run, "checkpoint.safetensors"))
        agent = {
            name: array.tobytes() for name, array in arrays.items() if name.startswith(_METHODS)
        }
        results = self.results(run)
        return agent, results["matrix"], results["curves"], self.curves(run, timings=False)

    def curves(self, run, timings=True):
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

        events = EventAccumulator(str(run), purge_orphaned_data=False).Reload()
        tags = [tag for tag in events.Tags()["scalars"] if timings or "time/" not in tag]
        return {tag: [(point.step, point.value) for point in events.Scalars(tag)] for tag in tags}


@pytest.fixture
def everplay(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Commands()


@pytest.fixture
def interrupt_at(monkeypatch):
    """Sends this process a signal when a run first reaches each of some frames."""
    import signal

    from everplay.envs import TaskSequence

    def arrange(*frames, number=signal.SIGTERM):
        step, waiting = TaskSequence.step, set(frames)

        def stepping(self, action):
            if self.frames + 1 in waiting:
                waiting.remove(self.frames + 1)
                signal.raise_signal(number)
            return step(self, action)

        monkeypatch.setattr(TaskSequence, "step", stepping)

    return arrange

import signal
import time
from pathlib import Path

import psutil
import pytest

OUT = "my sweep, é=1"


def finished():
    return sorted(Path(OUT).glob("*/results.json"))


def wait_for_a_checkpoint(process):
    while not list(Path(OUT).glob("*/checkpoint.safetensors")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


def test_a_failure_stops_no_other_run_and_a_second_launch_skips_the_finished(everplay):
    sweep = (
        "train",
        "-m",
        *everplay.small,
        "agent.learning_rate=1e20,0.03",
        "seed=0,1",
        f"out={OUT}",
    )
    output, code = everplay.finish(*sweep)
    assert (
        code == 1 and output.count("Lower agent.learning_rate") == 2 and "Traceback" not in output
    )
    written = [path.stat().st_mtime_ns for path in finished()]
    assert everplay.finish(*sweep)[0].count("skipped ") == len(written) == 2
    assert written == [path.stat().st_mtime_ns for path in finished()]
    everplay.train("agent.learning_rate=0.03", out="alone")
    assert everplay.outcome("alone") == everplay.outcome(finished()[0].parent)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_runs_save_and_stop_with_their_launcher(everplay, number):
    sweep = "train", "-m", *everplay.small, "frames_per_task=12000", "seed=0,1", f"out={OUT}"
    process = everplay.start(*sweep)
    wait_for_a_checkpoint(process)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert any(line.startswith("stopped") for line in process.stdout)
    process.wait()
    if number == signal.SIGKILL:
        for child in children:  # idle by now, but slow to time out
            child.kill()
    assert not finished()
    assert everplay.finish(*sweep)[1] == 0 and len(finished()) == 2


def test_a_killed_run_takes_no_other_with_it(everplay):
    process = everplay.start(
        "train", "-m", *everplay.small, "frames_per_task=8000", "seed=0,1,2", f"out={OUT}"
    )
    wait_for_a_checkpoint(process)
    children = psutil.Process(process.pid).children(recursive=True)
    next(c for c in children if any("tfevents" in f.path for f in c.open_files())).kill()
    assert "its process was killed" in process.communicate()[0] and len(finished()) == 2


def test_the_submitit_launcher(everplay):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    launcher = "hydra/launcher=submitit_local"
    output, code = everplay.finish(
        "train", "-m", *everplay.small, "seed=0,1", launcher, f"out={OUT}"
    )
    assert code == 0 and len(finished()) == 2, output


@pytest.mark.parametrize(("threads", "workers"), [("1", 8), ("3", 2), ("16", 1)])
def test_the_cores_are_shared_out(everplay, monkeypatch, threads, workers):
    from hydra_plugins.hydra_joblib_launcher.joblib_launcher import JoblibLauncher

    asked = []
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setattr(
        JoblibLauncher, "launch", lambda s, *_, **__: asked.append(s.joblib["n_jobs"]) or []
    )
    everplay("train", "-m", f"threads={threads}")
    assert asked == [workers]


def test_a_second_sweep_goes_to_its_own_working_folder(everplay, monkeypatch, tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        everplay("train", "-m", *everplay.small, "hydra.launcher.n_jobs=1")
        assert len(list(Path().rglob("results.json"))) == 1

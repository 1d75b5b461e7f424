import json
import random
import shutil
import signal
import sys
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from everplay.experiment.checkpoint import save_checkpoint
from everplay.experiment.loading import load_agent

LATEST = Path("run/checkpoint.safetensors")
FORMAT_1 = Path(__file__).with_name("format_1")


def stopped(everplay, *arguments):
    with pytest.raises(SystemExit) as stop:
        everplay("train", *arguments)
    assert stop.value.code == 130


@pytest.mark.parametrize(
    "settings",
    [
        ["agent=mer_dqn", "env=flappy", "memory_slots=200"],
        ["agent=mir_dqn", "tasks=controls", "memory_slots=200"],
        ["agent=dqn", "env=flappy", "tasks=drift", "agent.train_freq=4", "agent.averaging=0"],
        ["agent=er_dqn", "env=gym", "engine=torch", "agent.train_freq=10"],
        ["env=gym", "env.id=Taxi-v4", "frames_per_task=1500", "agent.exploration_fraction=0.5"],
        ["obs=small_pixels", "obs.frame_size=8", "memory_slots=200", "tasks.mixed_every=70"],
    ],
)
def test_an_interrupted_run_ends_bit_for_bit_the_same(everplay, interrupt_at, capsys, settings):
    everplay.train(*settings, out="whole")
    interrupt_at(50, 600, 1001)
    stopped(everplay, *everplay.small, *settings, "out=run")
    assert "Carry on with: everplay train resume=run" in capsys.readouterr().err
    stopped(everplay, "resume=run"), stopped(everplay, "resume=run")
    everplay("train", "resume=run")
    assert everplay.outcome("run") == everplay.outcome("whole")


def test_ctrl_c_saves_at_that_very_frame(everplay, interrupt_at):
    interrupt_at(123, number=signal.SIGINT)
    stopped(everplay, *everplay.small, "out=run")
    assert load_agent("run").num_timesteps == 123


def test_a_run_survives_being_killed(everplay):
    settings = [*everplay.small, "frames_per_task=3000"]
    everplay("train", *settings, "out=whole")
    arguments = [*settings, "out=run"]
    for delay in random.Random(0).choices([0.0, 0.01, 0.02, 0.05], k=3):
        before = LATEST.stat().st_mtime_ns if LATEST.exists() else 0
        process = everplay.start("train", *arguments, "checkpoint_seconds=0.001")
        while not any(
            path.stat().st_mtime_ns > before for path in Path("run").glob("*.previous.*")
        ):
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        time.sleep(delay)
        process.kill(), process.communicate()
        arguments = ["resume=run"]
    assert not Path("run/results.json").exists()
    everplay("train", "resume=run", "checkpoint_seconds=100")
    assert everplay.outcome("run") == everplay.outcome("whole")
    assert not list(Path("run").glob("*partial*"))


def test_a_run_killed_before_its_first_checkpoint_or_after_its_last_finishes(everplay):
    everplay.train()
    expected = everplay.outcome("run")
    for lost in (["results.json"], ["results.json", LATEST.name]):
        for name in lost:
            Path("run", name).unlink()
        everplay("train", "resume=run")
        assert everplay.outcome("run") == expected


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-9] + b"everplay!"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(everplay, interrupt_at, capsys, damage):
    everplay.train(out="whole")
    interrupt_at(700)
    stopped(everplay, *everplay.small, "out=run")
    LATEST.write_bytes(damage(LATEST.read_bytes()))
    everplay("train", "resume=run")
    assert "cut short or damaged" in capsys.readouterr().err
    assert everplay.outcome("run") == everplay.outcome("whole")


def test_a_damaged_checkpoint_with_none_before_it_is_reported(everplay, interrupt_at):
    interrupt_at(100)
    stopped(everplay, *everplay.small, "out=run")
    LATEST.write_bytes(b"")
    assert "no earlier checkpoint" in everplay.error("train", "resume=run")


def test_a_newer_format_is_refused_and_left_alone(everplay, interrupt_at):
    interrupt_at(700)
    stopped(everplay, *everplay.small, "out=run")
    with safe_open(LATEST, "np") as file:
        header = file.metadata()
    save_file(load_file(LATEST), "newer", header | {"format": "2"})
    Path("newer").replace(LATEST)
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert "has format 2" in everplay.error("train", "resume=run")
    assert before == {path: path.read_bytes() for path in Path("run").iterdir()}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_full_disk_is_reported_and_the_last_checkpoint_survives(everplay, interrupt_at):
    import resource

    everplay.train(out="whole")
    interrupt_at(700)
    stopped(everplay, *everplay.small, "out=run")
    good, limits = LATEST.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(good), limits[1]))
    try:
        message = everplay.error("train", "resume=run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"Cannot write {LATEST}" in message and LATEST.read_bytes() == good
    everplay("train", "resume=run")
    assert everplay.outcome("run") == everplay.outcome("whole")


def test_a_folder_that_cannot_be_made_is_reported(everplay):
    Path("file").touch()
    assert "Cannot write file/run" in everplay.error("train", "out=file/run")


def test_a_checkpoint_lets_go_of_its_arrays_at_once(tmp_path):
    state = {"memory": [np.zeros(3)]}
    array = weakref.ref(state["memory"][0])
    save_checkpoint(tmp_path, state)
    del state
    assert array() is None


def test_resuming_with_other_code_is_pointed_out(everplay, interrupt_at, monkeypatch, capsys):
    interrupt_at(100)
    stopped(everplay, *everplay.small, "out=run")
    monkeypatch.setattr("everplay.experiment.run.fingerprint", lambda _: "other")
    everplay("train", "resume=run")
    assert "different code" in capsys.readouterr().err
    assert everplay.results("run")["versions"]["code"][1:] == ["other"]
    everplay("train", "resume=run")
    assert "different code" in capsys.readouterr().err


def test_a_loaded_agent_is_the_one_that_was_scored_and_can_train_on(everplay):
    from everplay.experiment.scoring import Scorer

    results = everplay.train("frames_per_task=1500", "evaluation.max_frames=500")
    agent = load_agent("run")
    tasks = agent.env.envs[0].unwrapped.tasks
    scores = Scorer(2, 500, 0)(tasks, lambda seen: agent.predict(seen, deterministic=True)[0])
    assert scores == results["matrix"][-1] and max(scores) > 3
    assert agent.learn(100, reset_num_timesteps=False).replay_buffer.frames == 9100


def test_runs_of_format_1_still_open(everplay, capsys):
    shutil.copytree(FORMAT_1, "old")
    recorded = json.loads(Path("old/action_values.json").read_text())
    for run, values in recorded.items():
        agent = load_agent(f"old/{run}")
        observation = np.full((1, *agent.observation_space.shape), 0.5, "f")
        np.testing.assert_allclose(agent.action_values(observation)[0], values, atol=1e-5)
        assert agent.replay_buffer.size() == 40
    everplay("train", "resume=old/unfinished")
    assert everplay.results("old/unfinished")["steps"] == 300
    assert everplay.curves("old/unfinished")["eval/mean_score"][0][0] == 0
    everplay("train", "resume=old/finished")
    everplay("report", "old")
    assert "Left out" not in capsys.readouterr().out

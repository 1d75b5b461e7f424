import json
from pathlib import Path

import pytest
import yaml

from everplay.experiment.folder import claim
from everplay.experiment.loading import load_agent


def test_a_run_leaves_its_table_results_and_curves(everplay, capsys, tmp_path):
    everplay("train", "agent=mer_dqn", "env=catcher", *everplay.small)
    (run,) = Path("runs").iterdir()
    shown, results, curves = capsys.readouterr().out, everplay.results(run), everplay.curves(run)
    assert "mer_dqn-catcher-paper-seed0" in run.name and str(run) in shown
    assert "6 fall_speed=0.758" in shown and "Retained" in shown
    assert results["steps"] == 1800 and len(results["matrix"]) == 6
    assert results["metrics"]["retained"] == pytest.approx(sum(results["matrix"][-1]) / 6)
    assert results["config"]["agent"]["batch_size"] == 16
    assert str(tmp_path) not in json.dumps(results) and "out" not in results["config"]
    assert dict(curves["score/2_fall_speed_0.638"])[900] == results["matrix"][2][1]
    assert dict(curves["rollout/task"])[300] == 1 and dict(curves["rollout/task"])[312] == 2
    assert dict(curves["memory/1_fall_speed_0.608"])[1200] == pytest.approx(0.25, abs=0.01)
    assert {"rollout/ep_rew_mean", "rollout/exploration_rate", "train/loss"} <= curves.keys()
    assert min(value for _, value in curves["time/training_fps"]) > 0


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        (["env=flappy", "tasks=reverse"], [f"pipe_gap={gap}" for gap in range(75, 105, 5)]),
        (["env=flappy", "tasks=drift"], [f"pipe_gap={gap}" for gap in range(100, 70, -5)]),
        (["tasks=controls", "agent=mir_dqn"], [f"controls={scheme}" for scheme in range(6)]),
        (
            ["env=flappy", "tasks=custom", "tasks.settings=[100,80,100]"],
            ["pipe_gap=100", "pipe_gap=80", "pipe_gap=100"],
        ),
        (
            [
                "env=gym",
                "env.id=MountainCar-v0",
                "tasks=custom",
                "tasks.settings=[{gravity:0.002},{goal_velocity:1}]",
            ],
            ["gravity=0.002", "goal_velocity=1"],
        ),
        (["env=gym", "env.id=FrozenLake-v1", "env.is_slippery=false"], ["default"]),
    ],
)
def test_sequences(everplay, settings, names):
    assert everplay.train(*settings)["tasks"] == names


def test_gym_settings_reach_the_constructor_or_the_attributes(everplay):
    everplay.train("env=gym", "env.sutton_barto_reward=true")
    tasks = [task.unwrapped for task in load_agent("run").env.envs[0].unwrapped.tasks]
    assert [task.length for task in tasks] == [0.25, 0.5, 1, 1.5, 2, 3]
    assert all(task.polemass_length == pytest.approx(task.masspole * task.length) for task in tasks)
    assert tasks[0]._sutton_barto_reward


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["agent=mer"], "Unknown agent 'mer'. Choose from: dqn, er_dqn, mer_dqn"),
        (["env=pong"], "Choose from: catcher, flappy, gym"),
        (["tasks=hard"], "Choose from: controls, custom, drift, paper, reverse"),
        (["sede=1"], "Unknown setting sede. Choose from: agent"),
        (["agent.lr=1"], "Unknown setting agent.lr. Choose from: learning_rate"),
        (["env.gap=1"], "no setting 'gap'"),
        (["seed=one"], "seed must be a whole number"),
        (["seed=-1"], "seed must be"),
        (["seed=0,1"], "Add -m"),
        (["seed", "=", "1"], "NAME=VALUE"),
        (["memory_slots=0"], "memory_slots must be at least 1"),
        (["memory_slots=1e13"], "GB"),
        (["frames_per_task=0"], "frames_per_task"),
        (["evaluation.episodes=0"], "episodes"),
        (["agent.learning_rate=-0.1"], "learning_rate must be a number above 0"),
        (["agent.optimizer=adam"], "plain SGD"),
        (["env=flappy", "env.pipe_gap=20"], "the bird is 24 pixels tall"),
        (["env=flappy", "env.pipe_gap=90"], "would have no effect"),
        (["env=flappy", "tasks=custom", "tasks.settings=[100,20]"], "the bird is 24 pixels tall"),
        (["tasks=custom"], "at least one task"),
        (["tasks=custom", "tasks.settings=[{controls:1},{fall_speed:0.7}]"], "share their spaces"),
        (["env=gym", "env.id=Pendulum-v1"], "discrete actions"),
        (["env=gym", "env.id=Cartpole-v1"], "CartPole"),
        (["env=gym", "tasks=controls"], "only for env=catcher"),
        (["env=gym", "env.gravity=high"], "'gravity': 'high'"),
        (["env=gym", "env.id=FrozenLake-v1", "env.map_name=5x5"], "5x5"),
        (["env=gym", "env.id=Acrobot-v1", "tasks=drift"], "nothing to change"),
        (["env.obs=pixels"], "Use obs=pixels"),
        (["obs=pixels", "obs.frame_size=16"], "cannot take observations of shape (4, 16, 16)"),
        (["agent.policy=CnnPolicy"], "cannot take observations"),
        (["device=cuda:99"], "needs a GPU"),
        (["engine=jax"], "auto, compiled, torch"),
        (["resume=nowhere"], "not a run folder"),
    ],
)
def test_bad_settings_give_one_message_and_leave_nothing(everplay, capsys, settings, words):
    assert words in everplay.error("train", *settings)
    assert not list(Path().iterdir()) and not capsys.readouterr().err


def test_divergence_says_which_setting_to_lower(everplay):
    assert "Lower agent.learning_rate" in everplay.error("train", "agent.learning_rate=1e20")


def test_runs_started_in_the_same_second_get_folders_of_their_own(everplay, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda _: "now")
    for _ in range(2):
        everplay("train", *everplay.small)
    first, second = Path("runs").iterdir()
    assert everplay.outcome(first) == everplay.outcome(second)


def test_no_run_harms_another(everplay):
    everplay.train()
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert "already holds a run" in everplay.error("train", "out=run", "seed=1")
    for setting in ("seed=1", "agent=dqn", "agent.gamma=0.9", "out=other"):
        message = everplay.error("train", "resume=run", setting)
        assert setting.split("=")[0] in message and "conflicts" in message
    everplay("train", "resume=run", "seed=0", "agent=mer_dqn", "frames_per_task=3e2")
    assert before == {path: path.read_bytes() for path in Path("run").iterdir()}
    with claim(Path("busy")):
        assert "in use" in everplay.error("train", "out=busy")


@pytest.mark.parametrize(
    "name", ["my runs/é, a=b", "[red]it's", "${seed}", "a\\${b}", "1e3", "null", 'say "hi"\\']
)
def test_any_folder_name_works(everplay, capsys, name):
    everplay.train(out=name)
    everplay("train", f"resume={name}")
    assert capsys.readouterr().out.count(f"Results: {name}") == 2


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_users_own_config_files(everplay, encoding, newline):
    files = {
        "agent/mine.yaml": "defaults: [er_dqn]\nname: café\nlearning_rate: 1e-3\ntrain_freq: '2'\n",
        "tasks/back.yaml": "name: back\nsettings:\n  - {pipe_gap: 120, name: wide}\n  - 90\n",
        "study/big.yaml": "# @package _global_\nmemory_slots: 25_000\nagent:\n  n_steps: 2\n",
    }
    for name, text in files.items():
        (path := Path("my configs", name)).parent.mkdir(parents=True)
        path.write_text(text, encoding, newline=newline)
    chosen = "--config-dir", "my configs", "agent=mine", "env=flappy", "tasks=back", "+study=big"
    assert everplay.train(*chosen)["tasks"] == ["wide", "pipe_gap=90"]
    config = yaml.safe_load(Path("run/config.yaml").read_bytes())
    assert config["memory_slots"] == 25_000
    assert [config["agent"][key] for key in ("name", "learning_rate", "n_steps")] == [
        "café",
        1e-3,
        2,
    ]


@pytest.mark.parametrize(
    ("data", "words"), [("name: x".encode("utf-16"), "UTF-8"), (b"a: [", "YAML")]
)
def test_an_unreadable_config_file_is_named(everplay, data, words):
    Path("agent").mkdir()
    Path("agent/mine.yaml").write_bytes(data)
    message = everplay.error("train", "--config-dir", ".", "agent=mine")
    assert "mine.yaml" in message and words in message


def test_a_renamed_sequence_keeps_its_kind_and_a_shadowed_file_is_refused(everplay):
    Path("tasks").mkdir()
    Path("tasks/mine.yaml").write_text("defaults: [controls]\nname: mine\n")
    assert everplay.train("--config-dir", ".", "tasks=mine")["tasks"][1] == "controls=1"
    Path("tasks/mine.yaml").rename("tasks/paper.yaml")
    assert "Rename it" in everplay.error("train", "--config-dir", ".")


def test_the_users_own_environment_is_in_the_fingerprint_and_found_again(everplay):
    source = (
        "import gymnasium as gym\n"
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Mine(CartPoleEnv): pass\n"
        "gym.register('Mine-v0', Mine)\n"
    )
    Path("mine").mkdir()
    for run in ("before", "after"):
        Path("mine/own_env.py").write_text(f"{source}# {run}\n")
        everplay.train("--config-dir", "mine", "env=gym", "env.id=own_env:Mine-v0", out=run)
    assert (
        everplay.results("before")["versions"]["code"]
        != everplay.results("after")["versions"]["code"]
    )
    assert everplay.finish("train", "resume=after")[1] == 0


def test_an_agents_alignment_is_measured_without_changing_its_weights(everplay):
    everplay.train(out="plain")
    assert everplay.train("evaluation.alignment=true")["metrics"]["alignment"]
    assert everplay.outcome("run")[:3] == everplay.outcome("plain")[:3]
    assert len(everplay.curves("run")["train/gradient_alignment"]) > 100

import copy
import csv
import random
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import safetensors.torch
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecNormalize
from stable_baselines3.dqn.policies import DQNPolicy

from everplay.agents import ERDQN, MERDQN, MIRDQN, ReplayDQN
from everplay.agents.settings import ERSettings

CARTPOLE = "MlpPolicy", "CartPole-v1"


def spied_on(env, frames, **settings):
    """The batches of incoming rows that reached the update rule."""
    seen = []

    class Spy:
        def update(self, learner, incoming):
            seen.append(learner.batch(incoming).inputs[:, 0].tolist())

    @dataclass
    class SpySettings(ERSettings):
        def rule(self):
            return Spy()

    class Spied(ReplayDQN):
        settings_class = SpySettings

    Spied("MlpPolicy", env, n_steps=1, learning_starts=0, **settings).learn(frames)
    return seen


def test_every_transition_is_trained_on_even_if_the_reservoir_rejects_it(counting):
    assert spied_on(counting(99), 50, buffer_size=1) == [[frame] for frame in range(50)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"train_freq": 3}, [[0, 1, 2], [3, 0, 1]]),
        ({"train_freq": 3, "gradient_steps": 2}, [[0], [1, 2], [3], [0, 1]]),
        ({"train_freq": 3, "gradient_steps": -1}, [[0], [1], [2], [3], [0], [1]]),
        ({"train_freq": (1, "episode")}, [[0, 1, 2, 3], [0, 1]]),
        ({"gradient_steps": 2}, [[frame] for frame in (0, 1, 2, 3, 0, 1) for _ in range(2)]),
        ({"gradient_steps": 0}, []),
    ],
)
def test_train_freq_and_gradient_steps(counting, settings, expected):
    assert spied_on(counting(4), 6, **settings) == expected


def test_vec_normalize_is_applied_at_replay_to_raw_rows(counting, transitions):
    env = VecNormalize(DummyVecEnv([lambda: counting(99)]), training=False)
    env.obs_rms.mean[:], env.obs_rms.var[:], env.ret_rms.var = 1, 4, 100
    assert np.ravel(spied_on(env, 3)) == pytest.approx([-0.5, 0, 0.5])

    agent = ERDQN(
        "MlpPolicy", env, n_steps=1, gamma=0, learning_starts=0, learning_rate=0.01, seed=0
    )
    agent.learn(8)
    assert transitions(agent.replay_buffer)[:2] == [[0, 1, 1, 0], [1, 2, 2, 0]]
    agent.learn(3000)
    values = agent.action_values(env.normalize_obs(np.float32([[10]])))
    assert values.max() == pytest.approx(11 / 10, abs=0.3)


def test_direct_stepping_equals_the_vec_envs_own(weights):
    class Opaque(VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            return self.venv.step_wait()

    direct, wrapped = (
        MERDQN("MlpPolicy", wrap(make_vec_env("CartPole-v1", 3)), seed=0).learn(600)
        for wrap in (lambda env: env, Opaque)
    )
    assert (weights(direct.policy) == weights(wrapped.policy)).all()
    assert [e["r"] for e in direct.ep_info_buffer] == [e["r"] for e in wrapped.ep_info_buffer] != []


@pytest.mark.parametrize("agent", [ERDQN, MERDQN])
def test_a_rate_schedule_is_followed(agent, weights):
    model = agent(*CARTPOLE, learning_rate=lambda left: 0.01 * (left > 0.5), seed=0)
    seen = []
    model.learn(400, lambda *_: seen.append(weights(model.q_net)) or True)
    assert (seen[150] != seen[190]).any() and (seen[210] == seen[-1]).all()


def test_policy_kwargs_and_policy_classes_are_honoured(weights):
    class Custom(DQNPolicy):
        pass

    kwargs = {
        "net_arch": [7],
        "activation_fn": torch.nn.Tanh,
        "optimizer_class": torch.optim.RMSprop,
    }
    agent = MIRDQN(Custom, "CartPole-v1", policy_kwargs=kwargs, seed=0).learn(120)
    assert isinstance(agent.policy, Custom) and isinstance(agent.q_net.q_net[1], torch.nn.Tanh)
    assert next(iter(agent.policy.optimizer.state.values()))["square_avg"].shape == (7, 4)
    agent.save("agent")
    assert (weights(MIRDQN.load("agent").policy) == weights(agent.policy)).all()


def test_the_target_moves_only_on_its_schedule(weights):
    agent = MERDQN(*CARTPOLE, target_update_interval=200, tau=0.25, seed=0)
    start = weights(agent.q_net_target)
    trained = weights(agent.learn(199).q_net)
    assert (weights(agent.q_net_target) == start).all() and (trained != start).any()
    agent.learn(1, reset_num_timesteps=False)
    np.testing.assert_allclose(
        weights(agent.q_net_target), 0.75 * start + 0.25 * trained, atol=1e-6
    )


@pytest.mark.parametrize("reset", [True, False])
@pytest.mark.parametrize("span", [{"exploration_frames": 400}, {"exploration_fraction": 1.0}])
def test_a_second_learn_neither_resets_nor_freezes_epsilon(reset, span):
    agent = ERDQN(*CARTPOLE, exploration_final_eps=0.2, **span)
    agent.learn(400, lambda *_: agent.num_timesteps < 100)
    assert agent.exploration_rate == pytest.approx(0.8)
    assert agent.learn(100, reset_num_timesteps=reset).exploration_rate == pytest.approx(0.6)
    assert agent.learn(999, reset_num_timesteps=reset).exploration_rate == 0.2


def test_predict_flips_a_coin_for_each_row_and_does_not_disturb_training(weights):
    agent, twin = (MERDQN(*CARTPOLE, seed=0).learn(150) for _ in range(2))
    agent.exploration_rate, observations = 0.5, np.zeros((2000, 4), "f")
    greedy = agent.predict(observations, deterministic=True)[0]
    assert (agent.predict(observations)[0] != greedy).mean() == pytest.approx(0.25, abs=0.04)
    assert len({agent.predict(observations[0])[0].item() for _ in range(50)}) == 2
    assert (weights(agent.learn(99).policy) == weights(twin.learn(99).policy)).all()


@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_global_generators_are_left_alone(engine):
    def states():
        return random.getstate(), np.random.get_state()[1:3], torch.get_rng_state()  # noqa: NPY002

    before = states()
    MIRDQN(*CARTPOLE, engine=engine, seed=3).learn(110).save("agent")
    MIRDQN.load("agent", gym.make("CartPole-v1")).learn(10).predict(np.zeros(4))
    np.testing.assert_equal(states()[:2], before[:2])
    assert torch.equal(states()[2], before[2])


def test_callbacks_see_the_step_and_stopping_loses_nothing(counting, transitions, weights):
    class Stop(BaseCallback):
        def _on_step(self):
            assert self.locals["rewards"] == self.locals["new_obs"][0] == self.num_timesteps
            return self.num_timesteps != 3

    agent = ERDQN("MlpPolicy", counting(99), n_steps=1).learn(50, Stop())
    assert agent.num_timesteps == 3
    agent.learn(2, Stop(), reset_num_timesteps=False)
    assert [row[:2] for row in transitions(agent.replay_buffer)] == [[k, k + 1] for k in range(5)]


def test_stock_callbacks_can_evaluate_and_save_in_mid_training(weights):
    judge = EvalCallback(make_vec_env("CartPole-v1"), eval_freq=150, verbose=0)
    agent = ERDQN(*CARTPOLE, seed=0).learn(400, [judge, CheckpointCallback(200, ".", "at")])
    assert judge.best_mean_reward > 0
    assert (weights(agent.policy) == weights(ERDQN(*CARTPOLE, seed=0).learn(400).policy)).all()
    assert ERDQN.load("at_200_steps", gym.make("CartPole-v1")).learn(10).frames_seen == 210


def test_logs_are_written_even_if_no_episode_ends(counting):
    agent = MERDQN("MlpPolicy", counting(10**9), gradient_steps=0)
    agent.set_logger(configure(".", ["csv"]))
    agent.learn(20_000)
    rows = csv.DictReader(Path("progress.csv").read_text().splitlines())
    assert [row["time/total_timesteps"] for row in rows] == ["10000", "20000"]


@pytest.mark.parametrize("engine", ["compiled", "torch"])
@pytest.mark.parametrize("kind", [ERDQN, MERDQN])
def test_a_saved_agent_goes_on_exactly_as_the_original(kind, engine, weights):
    agent = kind(*CARTPOLE, engine=engine, buffer_size=100, seed=0).learn(130)
    agent.save("agent"), agent.save_replay_buffer("memory")
    loaded = kind.load("agent", copy.deepcopy(agent.env), force_reset=False)
    loaded.load_replay_buffer("memory", truncate_last_traj=False)
    before = weights(agent.policy)
    for one in (agent, loaded):
        one.learn(40, reset_num_timesteps=False)
    assert (weights(loaded.policy) == weights(agent.policy)).all()
    assert (weights(loaded.policy) != before).any()


def test_an_agent_loads_onto_more_environments_and_refuses_a_foreign_memory():
    agent = ERDQN(*CARTPOLE, seed=0).learn(130)
    agent.save("agent"), agent.save_replay_buffer("memory")
    loaded = ERDQN.load("agent", make_vec_env("CartPole-v1", 3))
    loaded.load_replay_buffer("memory")
    assert loaded.replay_buffer.size() == 130
    assert loaded.learn(60, reset_num_timesteps=False).replay_buffer.size() >= 181
    with pytest.raises(ValueError, match="n_steps=4, but this agent has 2"):
        ERDQN(*CARTPOLE, n_steps=2).load_replay_buffer("memory")


def test_weights_are_ordinary_tensors_and_outside_changes_count(weights):
    agent, stock = ERDQN(*CARTPOLE, seed=0).learn(150), DQN(*CARTPOLE, buffer_size=10)
    safetensors.torch.save(agent.policy.state_dict())
    agent.policy.load_from_vector(2 * (vector := agent.policy.parameters_to_vector()))
    agent.learn(1)
    np.testing.assert_allclose(
        weights(agent.q_net), 2 * vector[: len(weights(agent.q_net))], atol=0.01
    )
    agent.policy.load_state_dict(stock.policy.state_dict())
    assert (weights(agent.policy.q_net_average) == weights(stock.q_net)).all()
    agent.q_net.load_state_dict((other := ERDQN(*CARTPOLE, seed=1).q_net).state_dict())
    assert (weights(agent.policy.q_net_average) == weights(other)).all()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"optimize_memory_usage": True}, "optimize_memory_usage"),
        ({"replay_buffer_class": object}, "replay_buffer_class"),
        ({"policy_kwargs": {"optimizer_class": torch.optim.Adam}}, "plain SGD"),
        ({"candidates": 50}, "no setting 'candidates'. Choose from: learning_rate"),
        ({"buffer_size": 0}, "buffer_size must be a whole number of at least 1"),
        ({"learning_rate": -1}, "learning_rate must be a number above 0"),
        ({"gamma": float("nan")}, "gamma"),
        ({"train_freq": 0}, "train_freq"),
        ({"engine": "jax"}, "auto, compiled, torch"),
        ({"engine": "compiled", "policy_kwargs": {"activation_fn": torch.nn.Tanh}}, "ReLU"),
        ({"device": "cuda:99"}, "needs a GPU"),
        ({"env": "Pendulum-v1"}, "discrete actions"),
        ({"env": "Blackjack-v1"}, "FlattenObservation"),
        ({"env": gym.make_vec("CartPole-v1", 2)}, "no transition"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(settings, words):
    with pytest.raises(ValueError, match=words):
        MERDQN("MlpPolicy", **{"env": "CartPole-v1"} | settings)


def test_arguments_to_load_are_honoured_or_refused(weights):
    kwargs = {"net_arch": [8]}
    MERDQN(*CARTPOLE, policy_kwargs=kwargs, exploration_frames=10, seed=0).learn(120).save("agent")

    def continued(**arguments):
        return MERDQN.load("agent", gym.make("CartPole-v1"), **arguments).learn(50)

    same, again, other = (weights(continued(seed=seed).policy) for seed in (1, 1, 2))
    assert (same == again).all() and (same != other).any()
    assert continued(policy_kwargs=kwargs).exploration_rate < 0.1
    restarted = continued(exploration_frames=100, exploration_final_eps=0)
    assert restarted.exploration_rate == 0.5
    with pytest.raises(ValueError, match="optimize_memory_usage"):
        continued(optimize_memory_usage=True)
    DQN(*CARTPOLE, buffer_size=10).save("stock")
    for path in ("agent", "stock"):
        with pytest.raises(ValueError, match="not saved by ERDQN"):
            ERDQN.load(path)


def test_changed_attributes_are_honoured_or_refused():
    agent = ERDQN(*CARTPOLE, learning_starts=0)
    agent.learning_rate, agent.train_freq = 0.25, 5
    assert agent.learn(10).policy.optimizer.param_groups[0]["lr"] == 0.25 and agent._n_updates == 2
    agent.gamma = 0.5
    with pytest.raises(ValueError, match="gamma cannot be changed"):
        agent.learn(10)


def test_learning_leaves_no_log_folder_behind(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    agent = MERDQN("MlpPolicy", "CartPole-v1", seed=0).learn(120)
    assert not capsys.readouterr().out
    agent.verbose = 1
    agent.learn(120, log_interval=1)
    assert "exploration_rate" in capsys.readouterr().out and not list(tmp_path.glob("SB3*"))

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats
from stable_baselines3 import DQN, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from everplay.agents import ERDQN, ReservoirReplayBuffer
from everplay.envs import TaskSequence


def ours(env, **settings):
    return ERDQN("MlpPolicy", env, gamma=0.5, n_steps=3, seed=0, **settings)


def stock(env, **settings):
    own = {"replay_buffer_kwargs": {"n_steps": 3, "gamma": 0.5}, "buffer_size": 1000} | settings
    return DQN("MlpPolicy", env, replay_buffer_class=ReservoirReplayBuffer, train_freq=1, **own)


either_agent = pytest.mark.parametrize("make", [ours, stock])


@either_agent
@pytest.mark.parametrize("terminal", [True, False])
def test_three_step_rows_match_a_hand_calculation(make, terminal, counting, transitions):
    agent = make(counting(5, terminal)).learn(5)
    goes_on = not terminal  # a time-out is not a terminal state
    expected = [
        [0, 3, 1 + 2 / 2 + 3 / 4, 1 / 8],
        [1, 4, 2 + 3 / 2 + 4 / 4, 1 / 8],
        [2, 5, 3 + 4 / 2 + 5 / 4, goes_on / 8],
        [3, 5, 4 + 5 / 2, goes_on / 4],
        [4, 5, 5, goes_on / 2],
    ]
    rows = transitions(agent.replay_buffer)
    if make is stock:  # DummyVecEnv hands on the very array that the reset then overwrites
        rows, expected = np.delete(rows, 1, 1).tolist(), np.delete(expected, 1, 1).tolist()
    assert rows == expected


@either_agent
def test_rows_never_span_two_environments_or_two_calls_of_learn(make, counting, transitions):
    env = DummyVecEnv([lambda o=o: counting(100, offset=o) for o in (0, 1000)])
    agent = make(env).learn(20).learn(20)
    rows = np.array(transitions(agent.replay_buffer))
    assert len(rows) == 36 and (rows[:, 3] == 0.5 ** (rows[:, 1] - rows[:, 0])).all()
    sample = agent.replay_buffer.sample(200)
    steps = sample.next_observations - sample.observations
    assert (sample.discounts == 0.5**steps).all() and not sample.dones.any()
    assert 50 < (sample.observations >= 1000).sum() < 150


def test_a_task_switch_is_bootstrapped_from_the_old_task(counting, transitions):
    agent = ours(TaskSequence([counting(100), counting(100, offset=50)], 2)).learn(5)
    assert transitions(agent.replay_buffer) == [
        [0, 2, 2, 0.25],
        [1, 2, 2, 0.5],
        [50, 53, 2.75, 0.125],
    ]


def test_stock_dqn_keeps_a_uniform_sample_of_its_whole_stream(counting, transitions):
    env = DummyVecEnv([lambda: counting(10**6)] * 3)
    agent = stock(env, buffer_size=300, learning_starts=10**6, seed=0).learn(6000)
    frames = np.array(transitions(agent.replay_buffer))[:, 0]
    assert len(frames) == 300 and stats.kstest(frames / 2000, "uniform").pvalue > 0.01
    assert agent.replay_buffer.full


@pytest.mark.parametrize(
    ("algorithm", "env"),
    [(DQN, "FrozenLake-v1"), (DQN, "CartPole-v1"), (SAC, "Pendulum-v1"), (TD3, "Pendulum-v1")],
)
def test_stock_algorithms_train_repeatably_and_round_trip(algorithm, env, weights):
    def make():
        own = {"buffer_size": 50, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}}
        return algorithm("MlpPolicy", env, replay_buffer_class=ReservoirReplayBuffer, seed=0, **own)

    untrained, first, second = weights(make().policy), make().learn(132), make().learn(132)
    assert (weights(first.policy) == weights(second.policy)).all()
    assert (weights(first.policy) != untrained).any()
    first.save("model"), first.save_replay_buffer("memory")
    loaded = algorithm.load("model", gym.make(env))
    loaded.load_replay_buffer("memory")
    assert loaded.learn(20).replay_buffer.memory.offered == 152


def test_samples_equal_those_of_the_stock_buffer_under_vec_normalize():
    def samples(buffer_class):
        env = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1", max_episode_steps=7)]))
        model = SAC("MlpPolicy", env, buffer_size=99, replay_buffer_class=buffer_class, seed=0)
        return model.learn(30).replay_buffer._get_samples(np.arange(30), env)

    for mine, theirs in zip(samples(ReservoirReplayBuffer)[:5], samples(None)[:5], strict=True):
        assert mine.dtype == theirs.dtype
        np.testing.assert_array_equal(mine, theirs)


def test_optimize_memory_usage_is_refused():
    with pytest.raises(ValueError, match="optimize_memory_usage"):
        stock("CartPole-v1", optimize_memory_usage=True)


@pytest.mark.parametrize("n_steps", [1, 3, 6])
def test_shared_frames_give_the_same_transitions_under_eviction(n_steps):
    def observations(shared):
        env = gym.make("everplay/FlappyBird-v0", obs="pixels", frame_size=16)
        settings = {"buffer_size": 60, "n_steps": n_steps, "learning_starts": 999}
        agent = ERDQN("MlpPolicy", env, shared_frames=shared, seed=0, **settings).learn(400)
        buffer = agent.replay_buffer
        return buffer.layout.unpack(buffer.memory.rows(np.arange(60)))

    np.testing.assert_array_equal(observations(True), observations(False))


def test_50_000_pixel_transitions_take_under_2_gb():
    env = gym.make("everplay/Catcher-v0", obs="pixels")
    agent = ERDQN("CnnPolicy", env, n_steps=1, shared_frames=True)
    assert sum(column.nbytes for column in agent.replay_buffer.memory.columns.values()) < 2e9


def test_shared_frames_are_refused_for_observations_that_are_no_stack():
    env = gym.wrappers.ReshapeObservation(gym.make("CartPole-v1"), (2, 2))
    with pytest.raises(ValueError, match="shared_frames=False"):
        ERDQN("MlpPolicy", env, n_steps=1, shared_frames=True).learn(5)

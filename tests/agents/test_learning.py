import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from everplay.agents import ERDQN, FIFODQN, MERDQN, MERMIRDQN, MIRDQN
from everplay.agents.loop import TrainingLoop
from everplay.agents.networks import Networks
from everplay.envs import TaskSequence
from everplay.experiment.evaluation import ContinualEvalCallback

every_agent = pytest.mark.parametrize("agent", [FIFODQN, ERDQN, MERDQN, MIRDQN, MERMIRDQN])


@every_agent
def test_one_seed_gives_one_result(agent, weights):
    first, again, other = (
        weights(agent("MlpPolicy", "CartPole-v1", seed=seed).learn(400).policy)
        for seed in (0, 0, 1)
    )
    assert (first == again).all() and (first != other).any()


@every_agent
def test_the_engines_agree(agent, weights):
    settings = {"learning_starts": 10, "target_update_interval": 7, "seed": 0}
    compiled, eager = (
        weights(agent("MlpPolicy", "CartPole-v1", engine=engine, **settings).learn(40).policy)
        for engine in ("compiled", "torch")
    )
    np.testing.assert_allclose(compiled, eager, atol=2e-5)


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_mir_ranks_by_td_loss_with_fixed_targets(engine, double):
    settings = {"buffer_size": 50, "reward_scale": 0.5, "virtual_rate": 0.05, "double_q": double}
    agent = MIRDQN("MlpPolicy", "CartPole-v1", seed=0, **settings).learn(240)
    memory, net = agent.replay_buffer.memory, copy.deepcopy(agent.q_net)
    rows = {name: torch.tensor(column) for name, column in memory.rows(np.arange(50)).items()}
    with torch.no_grad():
        values = agent.q_net_target(rows["following"])
        best = (net(rows["following"]) if double else values).argmax(1)
        targets = 0.5 * rows["reward"] + rows["discount"] * values[range(50), best]

    def losses():
        chosen = net(rows["observation"])[range(50), rows["action"]]
        return torch.nn.functional.huber_loss(chosen, targets, reduction="none")

    before = losses()
    before[7].backward()
    torch.nn.utils.clip_grad_norm_(net.parameters(), agent.max_grad_norm)
    torch.optim.SGD(net.parameters(), 0.05).step()

    networks = Networks(agent.policy, engine, agent.max_grad_norm, np.random.default_rng(0))
    chosen = TrainingLoop(agent, networks, None).learner.recall(np.array([7]), 16)
    assert chosen.tolist() == (losses() - before).topk(16).indices.tolist()


def test_the_average_is_a_running_mean_of_the_trained_weights(weights):
    agent = MERDQN("MlpPolicy", "CartPole-v1", learning_starts=5, averaging=0.25, seed=0).learn(5)
    expected = 0
    for rate in (1, 1 / 2, 1 / 3, 1 / 4, 1 / 4, 1 / 4):
        agent.learn(1, reset_num_timesteps=False)
        expected += rate * (weights(agent.q_net) - expected)
    np.testing.assert_allclose(weights(agent.policy.q_net_average), expected, atol=1e-6)
    observations = np.random.default_rng(0).normal(size=(50, 4)).astype("f")
    values = agent.policy.q_net_average(torch.tensor(observations)).detach().numpy()
    np.testing.assert_allclose(agent.action_values(observations), values)
    assert (agent.predict(observations, deterministic=True)[0] == values.argmax(1)).all()


@pytest.mark.parametrize("engine", ["compiled", "torch"])
@pytest.mark.parametrize(
    ("decay", "rate", "expected"), [(5e-4, 0.03, 5e-4), (0.01, 0.3, 0.01), (0.01, 0.003, 0.001)]
)
def test_weights_decay_and_less_so_at_a_lower_rate(weights, engine, decay, rate, expected):
    no_steps = {"max_grad_norm": 1e-20, "learning_starts": 10, "engine": engine, "seed": 0}
    agent = MERDQN("MlpPolicy", "CartPole-v1", weight_decay=decay, learning_rate=rate, **no_steps)
    before = weights(agent.q_net)
    after = weights(agent.learn(110).q_net)
    np.testing.assert_allclose(after, before * (1 - expected) ** 100, rtol=2e-4)


def test_a_slow_average_is_the_mean_of_every_tenth_update_at_first(weights):
    agent = MERDQN("MlpPolicy", "CartPole-v1", learning_starts=5, seed=0).learn(5)
    tenths = [weights(agent.learn(10, reset_num_timesteps=False).q_net) for _ in range(4)]
    np.testing.assert_allclose(weights(agent.policy.q_net_average), np.mean(tenths, 0), atol=1e-6)


@pytest.mark.parametrize(
    ("agent", "scale"), [(MERDQN, 1), (MERDQN, 1000), (MERDQN, 0.001), (FIFODQN, 1000)]
)
def test_defaults_learn_cartpole_whatever_the_scale_of_its_rewards(agent, scale):
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: scale * reward)
    scores = ContinualEvalCallback(episodes=3, points_per_task=10)
    agent("MlpPolicy", TaskSequence([env], 60_000), seed=0).learn(60_000, scores)
    assert np.max(scores.scores) / scale >= 400


class Echo(gym.Env):
    """Pays for repeating the observation. Neither space counts from zero."""

    observation_space = gym.spaces.Discrete(3, start=5)
    action_space = gym.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(5, 8))
        return self.shown, {}

    def step(self, action):
        assert action in self.action_space
        return self.shown, float(action == self.shown - 6), True, False, {}


@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_learns_with_discrete_observations(engine):
    agent = ERDQN("MlpPolicy", Echo(), engine=engine, learning_rate=0.01, seed=0).learn(300)
    assert evaluate_policy(agent, Monitor(Echo()), 30)[0] == 1


def test_the_atari_network_trains_on_pixels(weights):
    env = gym.make("everplay/FlappyBird-v0", obs="pixels")
    settings = {"buffer_size": 50, "learning_starts": 5, "batch_size": 2, "shared_frames": True}
    agent = MERDQN("CnnPolicy", env, seed=0, **settings)
    before = weights(agent.q_net.features_extractor.cnn)
    assert (weights(agent.learn(9).q_net.features_extractor.cnn) != before).any()


@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_divergence_names_the_setting_to_lower(engine):
    settings = {"learning_rate": 1e20, "engine": engine, "seed": 0}
    with pytest.raises(FloatingPointError, match=r"Lower learning_rate, which is 1e\+20"):
        MERDQN("MlpPolicy", "CartPole-v1", **settings).learn(500)


def test_nan_from_the_environment_is_named_as_such(counting):
    with pytest.raises(FloatingPointError, match="observation that is not finite"):
        MERDQN("MlpPolicy", counting(offset=np.nan)).learn(200)
    with pytest.raises(ValueError, match="reward of nan"):
        MERDQN("MlpPolicy", gym.wrappers.TransformReward(counting(), lambda _: np.nan)).learn(200)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@every_agent
def test_cuda_agrees_with_the_cpu(agent, weights):
    settings = {"learning_starts": 10, "seed": 0}
    cpu, cuda = (
        weights(agent("MlpPolicy", "CartPole-v1", device=device, **settings).learn(30).policy.cpu())
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(cpu, cuda, atol=1e-3)

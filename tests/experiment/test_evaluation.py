import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

from everplay.agents import MERDQN
from everplay.envs import TaskSequence
from everplay.experiment.evaluation import ContinualEvalCallback
from everplay.experiment.metrics import continual_metrics
from everplay.experiment.scoring import Scorer


def flappy(frames=200):
    tasks = [gym.make("everplay/FlappyBird-v0", pipe_gap=gap) for gap in (150, 100, 80)]
    return TaskSequence(tasks, frames)


def quick(points=2):
    return ContinualEvalCallback(episodes=2, points_per_task=points, max_frames=50)


def test_metrics_match_a_hand_calculation():
    matrix = [[80, 20, 10], [90, 70, 40], [50, 60, 100]]
    assert continual_metrics(matrix, untrained=[0, 5, 10]) == pytest.approx(
        {
            "retained": 70,
            "learned": 250 / 3,
            "backward_transfer": -40 / 3,
            "forgetting": (40 + 10) / 2,
            "forward_transfer": (15 + 30) / 3,
        }
    )
    assert continual_metrics(matrix[:1], [0, 0, 0])["forgetting"] == 0


def test_batched_games_score_as_single_environments_do():
    def policy(observations):  # flaps when it sinks toward the lower pipe
        return (observations[:, 0] < 0.7 * observations[:, 4] - 0.05).astype(int)

    tasks, scorer = flappy().tasks, Scorer(episodes=6, max_frames=510, seed=0)
    scores = scorer(tasks, policy)
    assert scores == scorer([gym.Wrapper(task) for task in tasks], policy)
    assert max(scores) > 2 and len(set(scores)) > 1


def test_other_environments_score_their_capped_return():
    tasks = [gym.make("MountainCar-v0"), gym.make("MountainCar-v0", max_episode_steps=7)]
    assert Scorer(2, 30, 0)(tasks, lambda observations: [1] * len(observations)) == [-30, -7]


@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_evaluating_does_not_change_the_weights(engine):
    trained = [
        MERDQN("MlpPolicy", flappy(50), seed=0, engine=engine).learn(150, callback).policy
        for callback in (None, quick(1), quick(7))
    ]
    vectors = [policy.parameters_to_vector() for policy in trained]
    assert (vectors[0] == vectors[1]).all() and (vectors[0] == vectors[2]).all()


def test_scores_come_before_training_at_regular_points_and_at_each_end():
    scores = quick(3)
    MERDQN("MlpPolicy", flappy(100), seed=0).learn(300, scores)
    assert scores.steps == [0, 34, 67, 100, 134, 167, 200, 234, 267, 300]
    assert scores.matrix == scores.scores[3::3] and len(scores.metrics) == 5


def test_one_callback_follows_several_calls_of_learn_and_several_environments():
    scores, model = quick(1), MERDQN("MlpPolicy", make_vec_env(flappy, 2), seed=0)
    for finished in (1, 2, 3):
        model.learn(400, scores)
        assert len(scores.matrix) == finished
    assert scores.steps == [0, 400, 800, 1200]


def test_the_last_row_is_that_of_the_finished_ppo_model():
    tasks = [gym.make("CartPole-v1"), gym.make("CartPole-v1")]
    model = PPO("MlpPolicy", TaskSequence(tasks, 100), n_steps=128, learning_rate=0.01, seed=0)
    model.learn(200, scores := ContinualEvalCallback(5, 1))
    final = Scorer(5, 3000, 0)(tasks, lambda seen: model.predict(seen, deterministic=True)[0])
    assert scores.matrix[1] == final != scores.matrix[0]


def test_stock_sac_is_scored_without_a_change_to_its_training():
    def trained(callback):
        sequence = TaskSequence([gym.make("Pendulum-v1", g=g) for g in (5, 10)], 60)
        return SAC("MlpPolicy", sequence, buffer_size=200, batch_size=4, seed=0).learn(
            120, callback
        )

    scores = quick()
    assert torch.equal(trained(scores).actor.mu.weight, trained(None).actor.mu.weight)
    assert np.shape(scores.matrix) == (2, 2) and np.max(scores.matrix) < 0


def test_wrappers_around_the_sequence_apply_to_evaluation(monkeypatch):
    def stacked():
        return gym.wrappers.FrameStackObservation(flappy(), 2)

    env = VecNormalize(make_vec_env(stacked, monitor_dir="logs"), training=False)
    env.obs_rms.mean[:] = -7
    model, seen = MERDQN("MlpPolicy", env, seed=0), []
    values = model.action_values
    monkeypatch.setattr(model, "action_values", lambda o: seen.append(o) or values(o))
    model.learn(10, quick())
    assert seen[0].shape == (2, 2, 8) and seen[0].min() > 5


def test_works_across_processes():
    env = make_vec_env(
        flappy,
        2,
        monitor_dir="logs",
        vec_env_cls=SubprocVecEnv,
        vec_env_kwargs={"start_method": "fork"},
    )
    MERDQN("MlpPolicy", env, seed=0).learn(1200, scores := quick(1))
    env.close()
    assert scores.steps == [0, 400, 800, 1200]


def test_refuses_what_it_cannot_score():
    with pytest.raises(ValueError, match="TaskSequence"):
        MERDQN("MlpPolicy", "CartPole-v1").learn(10, quick())
    with pytest.raises(ValueError, match="VecFrameStack"):
        MERDQN("MlpPolicy", VecFrameStack(make_vec_env(flappy), 2)).learn(10, quick())


def test_scores_are_the_tasks_own_rewards():
    env = gym.wrappers.TransformReward(
        TaskSequence([gym.make("MountainCar-v0")], 5), lambda r: 9 * r
    )
    MERDQN("MlpPolicy", env, seed=0).learn(5, scores := quick(1))
    assert scores.matrix == [[-50]]


def test_attributes_survive_the_copying_of_a_self_rebuilding_environment():
    class Rebuilt(CartPoleEnv, gym.utils.EzPickle):
        def __init__(self):
            CartPoleEnv.__init__(self), gym.utils.EzPickle.__init__(self)

    usual, strict = Rebuilt(), Rebuilt()
    strict.theta_threshold_radians = 1e-9
    assert Scorer(2, 5, 0)([usual, strict], lambda seen: [0] * len(seen)) == [5, 1]


def test_a_total_that_forgets_the_number_of_environments_is_pointed_out():
    with pytest.warns(UserWarning, match="1,200 timesteps"):
        MERDQN("MlpPolicy", make_vec_env(flappy, 2)).learn(600, quick(1))

"""The training loop: act, step, store, update. It replaces SB3's, which is several times slower."""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.utils import FloatSchedule

from everplay.agents.networks import Networks
from everplay.agents.objective import TemporalDifference
from everplay.agents.policy import first_value
from everplay.agents.stepping import stepper
from everplay.replay import Learner, Slots
from everplay.replay.mirror import Mirror
lazy from everplay.agents.base import ReplayDQN

# SB3 writes logs only when episodes end, which a good agent's may never do.
_FRAMES_BETWEEN_LOGS = 10_000
# Decay and averaging at rates up to this one are gathered over several updates, and done at once.
_SLOW_RATE, _GATHERED_UPDATES = 0.001, 10


class TrainingLoop:
    """One call of `learn`. All that outlasts it lives on the agent."""

    def __init__(self, agent: ReplayDQN, networks: Networks, log_interval: int | None) -> None:
        assert agent.env is not None
        self.agent, self.networks, self.log_interval = agent, networks, log_interval
        self.buffer, self.normalizer = agent.replay_buffer, agent.get_vec_normalize_env()
        self.step_envs = stepper(agent.env)
        self.first_action = first_value(agent.action_space)
        self.floor = -math.inf if agent.reward_floor is None else agent.reward_floor
        normalized = self.normalizer is not None and self.normalizer.norm_reward
        self.scales_rewards = agent.reward_scale is None and not normalized
        self.objective = TemporalDifference(
            networks,
            self.buffer.layout,
            agent.double_q,
            agent.return_peak.scale if self.scales_rewards else float(agent.reward_scale or 1),
            self.first_action,
            self.normalizer,
        )
        settings = agent.settings
        self.learner = Learner(
            networks.online,
            self.buffer.memory,
            settings.retrieval(),
            settings.rule(),
            self.objective,
            agent.generators["replay"],
        )
        device = networks.online.device
        if device.type == "cuda" and self.normalizer is None:  # VecNormalize works in numpy
            self.learner.mirror = Mirror(self.buffer.memory, self.objective.columns, device)
        self.logged_at = agent.num_timesteps
        slow = max(agent.averaging, agent.weight_decay) <= _SLOW_RATE
        self.gathered = _GATHERED_UPDATES if slow else 1
        self.usual_rate = FloatSchedule(agent.settings_class().learning_rate)(1)

    def run(self, callback: BaseCallback | None) -> None:
        agent = self.agent
        assert isinstance(agent.train_freq, TrainFreq)
        period, by_episode = agent.train_freq[0], agent.train_freq[1] == TrainFrequencyUnit.EPISODE
        going = True
        while going and agent.num_timesteps < agent._total_timesteps:
            if callback is not None:
                callback.on_rollout_start()
            start, collected = agent.num_timesteps, 0
            while going and collected < period:
                episodes = agent._episode_num
                actions = self._act()
                new_obs, rewards, dones, infos = self.step_envs(actions)
                self._store(actions, new_obs, rewards, dones, infos)
                self._advance_clocks()
                collected += agent._episode_num - episodes if by_episode else 1
                going = agent.num_timesteps < agent._total_timesteps
                if callback is not None:
                    callback.update_locals(
                        {
                            "actions": actions,
                            "new_obs": new_obs,
                            "rewards": rewards,
                            "dones": dones,
                            "infos": infos,
                        }
                    )
                    going = bool(callback.on_step()) and going
            if callback is not None:
                callback.on_rollout_end()
            steps = agent.gradient_steps
            self._update(agent.num_timesteps - start if steps < 0 else steps)

    def _act(self) -> np.ndarray:
        agent, networks = self.agent, self.networks
        observations: Any = agent._last_obs
        actions: np.ndarray = networks.values(networks.online, observations).argmax(1)
        if self.first_action:
            actions += self.first_action
        warming_up = agent.frames_seen < agent.learning_starts
        return agent.explore(actions, 1.0 if warming_up else agent.exploration_rate, "explore")

    def _store(
        self,
        actions: np.ndarray,
        new_obs: np.ndarray,
        rewards: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        agent, normalizer = self.agent, self.normalizer
        before: Any = agent._last_obs
        after: Any = new_obs
        agent._last_obs = new_obs
        if normalizer is not None:  # the memory holds raw values, since the statistics move
            before, after = agent._last_original_obs, normalizer.get_original_obs()
            agent._last_original_obs, rewards = after, normalizer.get_original_reward()
        for env, info in enumerate(infos):
            reward, ended, following = rewards.item(env), dones.item(env), after[env]
            if not math.isfinite(reward):
                raise ValueError(f"The environment gave a reward of {reward}.")
            reward = max(reward, self.floor)
            terminal = False
            if ended:
                terminal = not info.get("TimeLimit.truncated", False)
                if "terminal_observation" in info:
                    following = info["terminal_observation"]
                    if normalizer is not None:
                        following = normalizer.unnormalize_obs(following)
            self.buffer.record(
                env, before[env], actions.item(env), reward, following, ended, terminal
            )
            if self.scales_rewards and agent.return_peak.add(env, reward, ended):
                self.objective.reward_scale = agent.return_peak.scale
            if ended or "episode" in info:
                agent._update_info_buffer([info], dones[env : env + 1])
            if ended:
                agent._episode_num += 1
                if self.log_interval and agent._episode_num % self.log_interval == 0:
                    self.logged_at = -_FRAMES_BETWEEN_LOGS

    def _advance_clocks(self) -> None:
        agent = self.agent
        agent.num_timesteps += agent.n_envs
        agent.frames_seen += agent.n_envs
        agent._current_progress_remaining = max(1 - agent.num_timesteps / agent._total_timesteps, 0)
        agent._n_calls += 1
        if agent._n_calls % (agent.target_update_interval // agent.n_envs or 1) == 0:
            self.networks.target.follow(self.networks.online, agent.tau)
        if agent.frames_seen - agent.exploration_start < agent.exploration_frames + agent.n_envs:
            agent.update_exploration_rate()
        if self.log_interval and agent.num_timesteps - self.logged_at >= _FRAMES_BETWEEN_LOGS:
            self.logged_at = agent.num_timesteps
            agent.dump_logs()

    def _update(self, steps: int) -> None:
        """The new rows are dealt out over the steps, and offered to the memory afterwards."""
        agent, learner = self.agent, self.learner
        incoming = learner.memory.incoming()
        if agent.frames_seen > agent.learning_starts and (learner.memory.size or len(incoming)):
            rate = agent.lr_schedule(agent._current_progress_remaining)
            for group in agent.policy.optimizer.param_groups:
                group["lr"] = rate
            for step in range(steps):
                share = incoming if steps == 1 else _deal(incoming, step, steps)
                try:
                    learner.rule.update(learner, share)
                    agent.loss_sum += learner.engine.loss
                except FloatingPointError as error:
                    raise FloatingPointError(f"{error} {self._diagnosis(rate)}") from None
                agent._n_updates += 1
                agent.loss_count += 1
                if agent._n_updates % self.gathered == 0:
                    self._decay_and_average(rate)
        learner.memory.commit()

    def _decay_and_average(self, learning_rate: float) -> None:
        agent, networks = self.agent, self.networks
        if agent.weight_decay:
            # At full strength, the decay would wear the weights away once learning slows.
            strength = min(learning_rate / self.usual_rate, 1)
            networks.online.shrink(self.gathered * agent.weight_decay * strength)
        if agent.averaging:
            # A plain mean at first, or the untrained weights would linger.
            rate = max(agent.averaging, 1 / agent._n_updates)
            networks.average.follow(networks.online, self.gathered * rate)

    def _diagnosis(self, rate: float) -> str:
        state = self.buffer.memory.state_dict()
        columns = [*state["stored"].values(), *state["staged"].values()]
        if not all(np.isfinite(column).all() for column in columns):
            return "The environment gave an observation that is not finite."
        return (
            f"Training diverged at frame {self.agent.num_timesteps:,}. "
            f"Lower learning_rate, which is {rate:g}."
        )


def _deal(rows: Slots, step: int, steps: int) -> Slots:
    """This step's share: every row goes to some step, and every step gets one if there is any."""
    start = step * len(rows) // steps
    return rows[start : max((step + 1) * len(rows) // steps, start + 1)]

"""From the `env`, `tasks` and `obs` settings to a task sequence."""

import inspect
from collections.abc import Mapping
from numbers import Real
from typing import Any

import gymnasium as gym

from everplay.envs import DriftingSequence, TaskSequence
from everplay.envs.games import CONTROL_SCHEMES
from everplay.envs.sequence import Env, set_attributes
from everplay.experiment.config import Config
from everplay.experiment.errors import UserError
from everplay.experiment.scoring import quiet_copy

_NOT_ARGUMENTS = ("name", "id", "backend", "schedule")
# For each config group: its kinds, and its other settings.
_GROUPS = {
    "tasks": (("in_order", "reverse", "drift", "controls"), ("settings", "mixed_every")),
    "obs": (("state", "pixels"), ("frame_size", "frame_stack")),
}
_BACKENDS = {"native": "everplay/", "ple": "everplay/PLE"}


def resolve_tasks(config: Config) -> Config:
    """Check `env`, `tasks` and `obs`, and keep only the schedule that applies."""
    env, tasks = dict(config["env"]), {"kind": "in_order"} | config["tasks"]
    if not isinstance(env.get("id"), str):
        raise UserError("env.id must name a Gymnasium environment, such as CartPole-v1.")
    env.setdefault("schedule", env.pop("schedules", {}).get(env["id"], [{}]))
    for group, given in (("tasks", tasks), ("obs", config["obs"])):
        kinds, others = _GROUPS[group]
        if unknown := given.keys() - {"name", "kind", *others}:
            raise UserError(
                f"Unknown setting {group}.{min(unknown)}. Choose from: kind, {', '.join(others)}."
            )
        if given.get("kind") not in kinds:
            raise UserError(f"{group}.kind must be one of {', '.join(kinds)}.")
    if _is_game(env) and (misplaced := env.keys() & {"obs", *_GROUPS["obs"][1]}):
        raise UserError(f"Use obs=pixels and obs.frame_size=N, not env.{min(misplaced)}.")
    return config | {"env": env, "tasks": tasks}


def build_sequence(config: Config, render_mode: str | None = None) -> TaskSequence:
    settings = task_settings(config)
    names = [_task_name(task, settings) for task in settings]
    tasks = [make_task(config, task, render_mode) for task in settings]
    mixed_every = config["tasks"].get("mixed_every")
    if config["tasks"]["kind"] != "drift":
        return TaskSequence(tasks, config["frames_per_task"], names, mixed_every)
    if mixed_every:
        raise UserError("tasks=drift has no separate tasks for tasks.mixed_every to mix.")
    drifting = {key: [task.get(key) for task in settings] for key in _varying(settings)}
    if not drifting:
        raise UserError("tasks=drift has nothing to change. Give it some tasks.settings.")
    for key, values in drifting.items():
        if not all(isinstance(value, Real) for value in values):
            raise UserError(f"tasks=drift needs a number for {key} in every task, not {values}.")
    env = make_task(config, settings[0], render_mode)
    return DriftingSequence(env, drifting, tasks, config["frames_per_task"], names)  # type: ignore[arg-type]


def task_settings(config: Config) -> list[Config]:
    env, tasks = config["env"], config["tasks"]
    schedule = _as_mappings(env["schedule"], "env.schedule", [])
    if "settings" in tasks:
        schedule = _as_mappings(tasks["settings"], "tasks.settings", _varying(schedule))
    if tasks["kind"] == "controls":
        if not _is_game(env):
            raise UserError("tasks=controls is defined only for env=catcher and env=flappy.")
        easiest = {key: env.get(key, value) for key, value in schedule[0].items() if key != "name"}
        return [easiest | {"controls": scheme} for scheme in range(CONTROL_SCHEMES)]
    for key in _arguments(env):
        if all(key in task for task in schedule):
            make_task(config, {})  # if the value itself is impossible, say that first
            raise UserError(
                f"env.{key} would have no effect, because each task of tasks={tasks['name']} sets "
                f"{key}. Use tasks=custom 'tasks.settings=[{{{key}: {env[key]}}}]' in its place."
            )
    return schedule[::-1] if tasks["kind"] == "reverse" else schedule


def make_task(config: Config, settings: Config, render_mode: str | None = None) -> Env:
    """A setting goes to the constructor if that takes it, and is otherwise an attribute."""
    env = config["env"]
    name, values = env["id"], _arguments(env) | settings
    values.pop("name", None)
    if _is_game(env):
        backend = env.get("backend", "native")
        if backend not in _BACKENDS:
            raise UserError(f"Unknown env.backend {backend!r}. Choose from: native, ple.")
        name = name.replace(_BACKENDS["native"], _BACKENDS[backend])
        frames = {key: config["obs"][key] for key in _GROUPS["obs"][1] if key in config["obs"]}
        values |= {"obs": config["obs"]["kind"], **frames}
    elif config["obs"]["kind"] != "state" or "backend" in env:
        raise UserError("obs and env.backend apply only to env=catcher and env=flappy.")
    try:
        arguments = {key: values.pop(key) for key in _constructor_takes(name, values)}
        if render_mode:
            arguments["render_mode"] = render_mode
        task = gym.make(name, disable_env_checker=True, **arguments)
        set_attributes(task, values)
        if values:  # nothing has checked these, so a bad one would show only once training began
            trial = quiet_copy(task)
            trial.reset(seed=0)
            trial.step(trial.action_space.sample())
    except Exception as error:
        plain = isinstance(error, ValueError | ImportError | gym.error.Error)
        reason = error if plain else f"{error!r}, with {_arguments(env) | settings}"
        raise UserError(f"Cannot make {name}: {reason}") from None
    return task


def _constructor_takes(name: str, values: Config) -> list[str]:
    creator: Any = gym.envs.registration._find_spec(name).entry_point
    if isinstance(creator, str):
        creator = gym.envs.registration.load_env_creator(creator)
    parameters = inspect.signature(creator).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return [key for key in values if takes_any or key in parameters or key == "max_episode_steps"]


def _is_game(env: Config) -> bool:
    return bool(env["id"].startswith("everplay/"))


def _arguments(env: Config) -> Config:
    return {key: value for key, value in env.items() if key not in _NOT_ARGUMENTS}


def _as_mappings(entries: Any, name: str, usual_keys: list[str]) -> list[Config]:
    if not isinstance(entries, list) or not entries:
        raise UserError(
            f"{name} must list at least one task, as in '{name}=[{{pipe_gap: 100}}, "
            f"{{pipe_gap: 80}}]', not {entries!r}."
        )
    if len(usual_keys) != 1 and not all(isinstance(entry, Mapping) for entry in entries):
        raise UserError(f"Each entry of {name} must name what it sets, as in {{length: 0.5}}.")
    return [entry if isinstance(entry, dict) else {usual_keys[0]: entry} for entry in entries]


def _varying(settings: list[Config]) -> list[str]:
    keys = dict.fromkeys(key for task in settings for key in task if key != "name")
    return [key for key in keys if any(task.get(key) != settings[0].get(key) for task in settings)]


def _task_name(task: Config, settings: list[Config]) -> str:
    shown = [f"{key}={task[key]}" for key in _varying(settings) or task if key in task]
    return str(task.get("name") or ", ".join(shown) or "default")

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

_NOT_ARGUMENTS = ("name", "id", "backend", "schedule")
_BACKENDS = {"native": "everplay/", "ple": "everplay/PLE"}


def resolve_env(env: Config) -> Config:
    """Keep only the schedule that applies."""
    env = dict(env)
    if not isinstance(env.get("id"), str):
        raise UserError("env.id must name a Gymnasium environment, such as CartPole-v1.")
    env.setdefault("schedule", env.pop("schedules", {}).get(env["id"], [{}]))
    return env


def build_sequence(config: Config, render_mode: str | None = None) -> TaskSequence:
    settings = task_settings(config)
    names = [_task_name(task, settings) for task in settings]
    tasks = [make_task(config, task, render_mode) for task in settings]
    mixed_every = config["tasks"].get("mixed_every")
    if config["tasks"]["name"] != "drift":
        return TaskSequence(tasks, config["frames_per_task"], names, mixed_every)
    if mixed_every:
        raise UserError("tasks=drift has no separate tasks for tasks.mixed_every to mix.")
    drifting = {key: [task.get(key) for task in settings] for key in _varying(settings)}
    for key, values in drifting.items():
        if not all(isinstance(value, Real) for value in values):
            raise UserError(f"tasks=drift needs a number for {key} in every task, not {values}.")
    env = make_task(config, settings[0], render_mode)
    return DriftingSequence(env, drifting, tasks, config["frames_per_task"], names)  # type: ignore[arg-type]


def task_settings(config: Config) -> list[Config]:
    env, tasks = config["env"], config["tasks"]
    if unknown := tasks.keys() - {"name", "settings", "mixed_every"}:
        raise UserError(
            f"Unknown setting tasks.{min(unknown)}. Choose from: settings, mixed_every."
        )
    schedule = _as_mappings(env["schedule"], "env.schedule", [])
    if "settings" in tasks:
        schedule = _as_mappings(tasks["settings"], "tasks.settings", _varying(schedule))
    if tasks["name"] == "controls":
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
    return schedule[::-1] if tasks["name"] == "reverse" else schedule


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
        values["obs"] = "state" if config["obs"] == "state" else "pixels"
    elif config["obs"] != "state" or "backend" in env:
        raise UserError("obs and env.backend apply only to env=catcher and env=flappy.")
    try:
        arguments = {key: values.pop(key) for key in _constructor_takes(name, values)}
        if render_mode:
            arguments["render_mode"] = render_mode
        task = gym.make(name, disable_env_checker=True, **arguments)
    except (gym.error.Error, ImportError, TypeError) as error:
        raise UserError(f"Cannot make {name}: {error}") from None
    set_attributes(task, values)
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

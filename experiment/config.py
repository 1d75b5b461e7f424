"""A run's settings as plain data: their types, their defaults and what makes two runs the same."""

import dataclasses
import hashlib
import json
import pkgutil
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args, get_origin

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from everplay.experiment.errors import UserError

Config = dict[str, Any]

# These cannot change a result, so they may differ on resuming and between pooled runs.
FREE_SETTINGS = ("out", "resume", "config_dir", "data_dir", "render", "checkpoint_seconds")
# Runs that lack one of these settings had this value, and pool with those that state it.
_IMPLIED = [("augment", "none")]


@dataclass
class RunSettings:
    memory_slots: int | None = None
    seed: int = 0
    device: str = "auto"
    engine: str = "auto"
    threads: int = 1
    out: str | None = None
    resume: str | None = None
    config_dir: str | None = None  # set by --config-dir; the user's classes may be imported from it
    checkpoint_seconds: float = 300.0


@dataclass
class GameEvaluation:
    episodes: int = 20
    points_per_task: int = 4
    max_frames: int = 3000
    alignment: bool = False


@dataclass
class GameSettings(RunSettings):
    agent: dict[str, Any] = field(default_factory=dict)
    env: dict[str, Any] = field(default_factory=dict)
    tasks: dict[str, Any] = field(default_factory=dict)
    obs: dict[str, Any] = field(default_factory=dict)
    frames_per_task: int = 25_000
    evaluation: GameEvaluation = field(default_factory=GameEvaluation)
    render: bool = False


@dataclass
class StreamEvaluation:
    split: str = "test"
    examples: int | None = None
    other_examples: int | None = None
    points_per_task: int = 1
    alignment: bool = False


@dataclass
class StreamSettings(RunSettings):
    learner: dict[str, Any] = field(default_factory=dict)
    benchmark: dict[str, Any] = field(default_factory=dict)
    examples_per_task: int | None = None
    evaluation: StreamEvaluation = field(default_factory=StreamEvaluation)
    data_dir: str | None = None


class Kind(NamedTuple):
    """What sets runs on games apart from runs on streams. The first group holds the method."""

    name: str
    settings: type[RunSettings]
    groups: tuple[str, ...]
    steps: str
    baseline: str


GAMES = Kind("games", GameSettings, ("agent", "env", "tasks", "obs"), "frames", "dqn")
STREAMS = Kind("streams", StreamSettings, ("learner", "benchmark"), "examples", "online")


def kind_of(settings: Container[str]) -> Kind:
    return STREAMS if any(group in settings for group in STREAMS.groups) else GAMES


def method_of(config: Config) -> Config:
    """The settings of the agent or the learner."""
    method: Config = config[kind_of(config).groups[0]]
    return method


def typed(schema: type[Any], values: Mapping[str, Any], prefix: str = "") -> Config:
    """`values` over the defaults of the dataclass `schema`, each converted to its field's type."""
    fields = {setting.name: setting for setting in dataclasses.fields(schema)}
    result = dataclasses.asdict(schema())
    for name, value in values.items():
        if name not in fields:
            raise UserError(f"Unknown setting {prefix}{name}. Choose from: {', '.join(fields)}.")
        kind: Any = fields[name].type
        if dataclasses.is_dataclass(kind) and isinstance(value, Mapping):
            result[name] = typed(kind, value, f"{prefix}{name}.")  # type: ignore[arg-type]
        else:
            result[name] = _converted(kind, value, prefix + name)
    return result


def _converted(kind: Any, value: Any, name: str) -> Any:
    base = get_args(kind)[0] if type(None) in get_args(kind) else kind
    if base is Any and isinstance(value, str):  # a number in quotes
        with suppress(ValueError):
            return _canonical(float(value))
    if base is Any or type(value) is (get_origin(base) or base):
        return value
    if base is int:
        value = _canonical(value)  # 2.5e4 is a whole number too
    holder = OmegaConf.structured(dataclasses.make_dataclass("Holder", [("value", kind)]))
    try:
        holder.value = value
    except OmegaConfBaseException:
        nouns = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
        noun = nouns.get(base, "a mapping of settings")
        raise UserError(f"{name} must be {noun}, not {value!r}.") from None
    plain: Any = OmegaConf.to_container(holder)
    return plain["value"]


def imported[T](path: str, base: type[T]) -> type[T]:
    """The subclass of `base` that a config names."""
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import {path}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{path} is not a subclass of {base.__name__}.")
    return found


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted names, as on the command line."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def defining(config: Mapping[str, Any]) -> Config:
    """The settings that can change a result."""
    return {name: value for name, value in config.items() if name not in FREE_SETTINGS}


def digest(config: Mapping[str, Any]) -> str:
    text = json.dumps(_canonical(defining(config)), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _canonical(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {k: _canonical(part) for k, part in value.items() if (k, part) not in _IMPLIED}
    if isinstance(value, list | tuple):
        return [_canonical(part) for part in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value

"""Hydra, made to take paths as text and to fail with a message."""

import argparse
import dataclasses
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import hydra
import joblib
import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource as HydraSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from everplay import configs
from everplay.experiment.config import GAMES, STREAMS, Config, Kind, kind_of
from everplay.experiment.errors import UserError
from everplay.experiment.sweep import sweep_folder

_PATHS = ("out", "resume", "data_dir")
_KINDS = (GAMES, STREAMS)
_NESTED = ("evaluation", *GAMES.groups, *STREAMS.groups)


class Job(NamedTuple):
    on_this_machine: bool
    label: str


class FileConfigSource(HydraSource):
    """Hydra's own would miss a `# @package` line behind the mark that Windows editors write."""

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        if not path.exists():
            return super().load_config(config_path)
        try:
            text = path.read_text(encoding="utf-8-sig")
            config = OmegaConf.create(text)
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except yaml.YAMLError as error:
            raise UserError(f"{path} is not valid YAML: {error}") from None
        return ConfigResult(self.provider, self.full_path(), config, self._get_header_dict(text))


def choices(group: str) -> list[str]:
    return sorted(path.stem for path in Path(configs.__file__).with_name(group).glob("*.yaml"))


def _own_folder(config_dir: str) -> str:
    """Hydra would pass over a file that is named like one of ours, in silence."""
    folder, ours = Path(config_dir).expanduser().resolve(), Path(configs.__file__).parent
    for path in ours.rglob("*.yaml"):
        theirs = folder / path.relative_to(ours)
        if theirs.exists() and theirs.read_bytes() != path.read_bytes():
            raise UserError(
                f"{theirs} has the name of a file that comes with everplay. Rename it; "
                f"it can start from that one with `defaults: [{path.stem}, _self_]`."
            )
    return str(folder)


def split(setting: str) -> tuple[str, str]:
    name, _, value = setting.partition("=")
    if name in _PATHS and re.fullmatch(r"""(["']).*\1""", value):  # quoted as Hydra's docs advise
        value = value[1:-1]
    if name in _PATHS and not value:
        raise UserError(f"{name}= needs a folder.")
    return name.lstrip("+"), value


def compose_and_call(
    options: argparse.Namespace, for_each_job: Callable[[Config, Job], None]
) -> tuple[Config | None, str | None]:
    """Returns a single run's config, or the folder of a sweep, whose jobs go to `for_each_job`."""
    # Untyped, so that `config.typed` does the checking, with messages that name what is valid.
    options.config_dir = options.config_dir and _own_folder(options.config_dir)
    own_folder = options.config_dir and _no_interpolation(options.config_dir)
    for kind in _KINDS:
        defaults = dataclasses.asdict(kind.settings(config_dir=own_folder))
        ConfigStore.instance().store(f"{kind.name}_settings", defaults)
    kind = _kind_asked_for([split(setting)[0].partition(".")[0] for setting in options.settings])
    SourcesRegistry.instance().types["file"] = FileConfigSource
    swept = dict(map(split, options.settings)).get("threads", "")
    most = max(map(int, re.findall(r"\d+", swept)), default=1)
    folders: list[str] = []

    def folder(out: str | None) -> str:
        folders.append(sweep_folder(out))
        return folders[-1]

    OmegaConf.register_new_resolver("sweep_folder", folder, replace=True)
    OmegaConf.register_new_resolver(
        "workers", lambda threads: max(joblib.cpu_count() // max(threads, most), 1), replace=True
    )
    single = []

    def task(composed: DictConfig) -> None:
        state = HydraConfig.get()
        given: Any = OmegaConf.to_container(state.overrides.task)
        label = " ".join(s.lstrip("+") for s in given if split(s)[0] not in _PATHS)
        here = "joblib" in state.launcher._target_
        if state.mode == RunMode.MULTIRUN:
            for_each_job(_plain(composed), Job(here, label))
        else:
            single.append(composed)

    arguments = ["everplay train", *map(_for_hydra, options.settings)]
    arguments += ["--multirun"] if options.multirun else []
    for flag in ("config_dir", "config_name", "cfg"):
        if value := getattr(options, flag):
            arguments.append(f"--{flag.replace('_', '-')}={value}")
    # Hydra reads sys.argv, and prints a traceback unless it is told to raise.
    with patch.object(sys, "argv", arguments), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        try:
            hydra.main("pkg://everplay.configs", kind.name, version_base="1.3")(task)()
            return (_plain(single[0]), None) if single else (None, next(iter(folders), None))
        except (HydraException, OmegaConfBaseException) as error:
            raise UserError(_explain(error, kind)) from None


def _kind_asked_for(names: list[str]) -> Kind:
    kind = kind_of(names)
    other = GAMES if kind is STREAMS else STREAMS
    for name in names:
        if name in vars(other.settings()) and name not in vars(kind.settings()):
            raise UserError(
                f"{name} is a setting for {other.name}. Give agent= and env= to train on games, "
                "or learner= and benchmark= to train on streams."
            )
    return kind


def _plain(composed: DictConfig) -> Config:
    config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    if config.get("resume") is not None:
        raise UserError("Give resume=RUN on the command line, not in a config file.")
    return dict(config)


def _for_hydra(setting: str) -> str:
    name, value = split(setting)
    if name in _PATHS:
        return f"{name}={QuotedString(_no_interpolation(value), Quote.single).with_quotes()}"
    # The config files list few of a group's settings, yet all may be set.
    return f"++{setting}" if setting.startswith(tuple(f"{g}." for g in _NESTED)) else setting


def _no_interpolation(text: str) -> str:
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _explain(error: Exception, kind: Kind) -> str:
    message = str(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"Unknown {group} {name!r}. Choose from: {', '.join(error.options)}."
    if unknown := re.match(r"Could not override '(\w+)'", message):
        known = ", ".join(sorted(vars(kind.settings())))
        return f"Unknown setting {unknown[1]}. Choose from: {known}."
    if sweep := re.match(r"Ambiguous value for argument '\+*(.*)'", message):
        return (
            f"{sweep[1]} has several values. Add -m to sweep over them, or write a list as [a,b]."
        )
    return message.split("\nConfig search path")[0].split("\n    full_key")[0].strip()

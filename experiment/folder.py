"""Run folders: their names, their config file, and keeping runs out of each other's way."""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from everplay.experiment.checkpoint import LATEST, PREVIOUS
from everplay.experiment.config import STREAMS, Config, defining, digest, kind_of, method_of
from everplay.experiment.errors import UserError
from everplay.experiment.files import write_text, writing
from everplay.experiment.results import RESULTS, read_results

CONFIG = "config.yaml"
RUNS = Path("runs")
RUN_FILES = (CONFIG, RESULTS, LATEST, PREVIOUS)


def describe(config: Config) -> str:
    """A few words that are safe in a folder's name."""
    parts = [method_of(config)["name"]]
    if kind_of(config) is STREAMS:
        parts.append(config["benchmark"]["name"])
    else:
        env, obs = config["env"], config["obs"]["name"]
        parts.append(env["id"] if env["name"] == "gym" else env["name"])
        parts += [obs] * (obs != "state") + [config["tasks"]["name"]]
    parts.append(f"seed{config['seed']}")
    return "-".join(re.sub(r"\W+", "_", str(part))[:40] for part in parts)


def fresh_folder(config: Config) -> Path:
    return RUNS / f"{time.strftime('%Y%m%d-%H%M%S')}-{describe(config)}-{secrets.token_hex(3)}"


def folder_in_sweep(sweep: Path, config: Config) -> Path:
    """The same settings always get the same folder, which is how a sweep finds its runs again."""
    return sweep / f"{describe(config)}-{digest(config)}"


def holds_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in RUN_FILES)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Create the folder and keep other processes out. The system frees a dead process's claim."""
    lock = FileLock(folder / ".lock", blocking=False)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise UserError(f"{folder} is in use by a run that is still going.") from None
    try:
        yield
    finally:
        lock.release()


def write_config(folder: Path, config: Config) -> None:
    kept = {name: value for name, value in config.items() if name not in ("out", "resume")}
    write_text(folder / CONFIG, yaml.safe_dump(kept, sort_keys=False, allow_unicode=True))


def read_config(folder: Path) -> Config:
    path = folder / CONFIG
    if not path.exists():
        if (folder / RESULTS).exists():
            return defining(read_results(folder)["config"])
        raise UserError(f"{folder} is not a run folder: it has no {CONFIG}.")
    try:
        config = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} is damaged: {error}") from None
    if not isinstance(config, dict) or not {*kind_of(config).groups, "seed"} <= config.keys():
        raise UserError(f"{path} is damaged, or is not the config of an everplay run.")
    return config

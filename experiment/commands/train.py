"""`everplay train`: start a run, resume one, or launch a sweep."""

import argparse
import shlex
import textwrap
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from everplay.experiment import composition
from everplay.experiment.config import FREE_SETTINGS, GAMES, STREAMS, Config, flatten
from everplay.experiment.errors import UserError
from everplay.experiment.folder import fresh_folder, read_config
from everplay.experiment.sweep import Launch, launching, run_job
from everplay.experiment.terminal import print_results
lazy from everplay.experiment.run import execute
lazy from everplay.experiment.training import resolve

_EPILOG = """\
games:
  agent=mer_dqn       {agent}
  env=catcher         {env}
  tasks=paper         {tasks}
  obs=state           {obs}
  frames_per_task=N
  render=true         watch while it trains
  agent.NAME=VALUE    any setting of the agent, such as agent.learning_rate=0.01

streams:
  learner=er_mir      {learner}
  benchmark=NAME      {benchmark}
  examples_per_task=N
  data_dir=FOLDER     where the data is, or is downloaded to
  learner.NAME=VALUE  any setting of the learner

both:
  memory_slots, seed, device, engine, threads, checkpoint_seconds
  out=FOLDER          the run's folder, or the folder for a sweep's runs
  resume=RUN          carry on from a run's last checkpoint

examples:
  everplay train agent=mer_dqn env=catcher
  everplay train benchmark=split_mnist learner=er_mir
  everplay train -m agent=dqn,mer_dqn env=flappy tasks=controls seed=0,1,2
"""


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "everplay train",
        description="Train an agent or a classifier through a sequence of tasks.",
        epilog=_EPILOG.format(**{name: _listed(name) for name in GAMES.groups + STREAMS.groups}),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over a,b,c values")
    parser.add_argument("-cd", "--config-dir", metavar="FOLDER", help="your own config files")
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="your own top-level config")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="only show the config")
    options = parser.parse_intermixed_args(arguments)
    for setting in options.settings:
        if "=" not in setting and not setting.startswith("~"):
            raise UserError(f"Settings are written NAME=VALUE, with no spaces, not {setting!r}.")
    given = dict(composition.split(setting) for setting in options.settings)
    if "resume" in given:
        if options.multirun:
            raise UserError("To resume a sweep, give the command that started it again.")
        if options.config_dir:
            given["config_dir"] = str(Path(options.config_dir).resolve())
        _resume(Path(given.pop("resume")).expanduser(), given)
    elif options.multirun and not options.cfg:
        here = "submitit" not in given.get("hydra/launcher", "")
        with launching() if here else nullcontext() as launch:
            _start(options, launch)
    else:
        _start(options, None)


def _listed(group: str) -> str:
    return f"\n{'':22}".join(textwrap.wrap(", ".join(composition.choices(group)), 58))


def _start(options: argparse.Namespace, launch: Launch | None) -> None:
    config, sweep = composition.compose_and_call(options, partial(_job, launch))
    if config is not None:
        _train(config, None)
    if sweep is not None:
        print(f"Compare the runs with: everplay report {shlex.quote(sweep)}")


def _job(launch: Launch | None, config: Config, job: composition.Job) -> None:
    run_job(config, job.label, launch if job.on_this_machine else None)


def _train(given: Config, resumed: Path | None) -> None:
    config = resolve(given)
    out = config["out"]
    folder = resumed or (fresh_folder(config) if out is None else Path(out).expanduser())
    print_results(execute(config, folder, resume=resumed is not None), folder)


def _resume(folder: Path, given: dict[str, str]) -> None:
    config = read_config(folder)
    if Path(given.pop("out", folder)).expanduser().resolve() != folder.resolve():
        raise UserError(f"out conflicts with the resumed run, which stays in {folder}.")
    saved = flatten(config)
    config |= {name: given.pop(name) for name in ("config_dir", "data_dir") if name in given}
    if "render" in config:
        config["render"] = False
    for name, text in given.items():
        try:
            parsed: Any = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"]))
        except yaml.YAMLError, OmegaConfBaseException:
            raise UserError(f"Cannot read the value in {name}={text}.") from None
        own = saved.get(f"{name}.name", saved.get(name))
        if name in (*FREE_SETTINGS, "device"):
            config[name] = parsed["value"]
        elif parsed["value"] != own:
            has = f"has {name}={own}" if own is not None else f"does not set {name}"
            raise UserError(f"{name}={text} conflicts with the resumed run, which {has}.")
    _train(config, folder)

"""Every agent and learner at sizes that nobody tuned for, on one thread. It needs MNIST.

Learners are held against the same method as an eager-torch loop. Agents are all held against stock
Stable-Baselines3 DQN, though MER and MIR do more; a miss also gives the ratio to their eager form.
"""

import contextlib
import copy
import io
import json
import math
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import sized_agents as agents
import sized_learners as learners
import torch
from measure import main, medians, peak_megabytes, seconds, show
from sized import Size, step_seconds
from stable_baselines3 import DQN

from everplay.experiment import cli
from everplay.experiment.folder import read_config
from everplay.experiment.stream_config import build_stream
from everplay.supervised import LEARNERS

MILLION = 1_000_000
SHARED_SIZES = [
    *(Size(width=width) for width in (32, 129, 256, 1024)),
    *(Size(depth=depth) for depth in (1, 5)),
    *(Size(batch=batch) for batch in (1, 32, 256)),
    Size(slots=200),
    Size(tasks=100),
    Size(width=255, depth=5, dense=300, batch=32),
    Size(width=1024, dense=300, batch=256),
]
LEARNER_SIZES = [
    *SHARED_SIZES,
    Size(width=256, depth=1, dense=784, batch=32),
    Size(width=256, dense=784, batch=1),
    Size(dense=20, slots=MILLION),
]
AGENT_SIZES = [*SHARED_SIZES, Size(slots=MILLION), Size(envs=4), Size(envs=16)]
DECODING_SIZES = [Size(batch=1), Size(width=1024, batch=64)]
# iid_online and iid_offline reorder a benchmark, so only the command line has them.
IN_PYTHON = [name for name in LEARNERS if not name.startswith("iid_")]
ON_OUR_ENGINE = [name for name in IN_PYTHON if name not in learners.DECODING]

NO_SLOWER = "no slower than the baseline"
THREE_TIMES = "3× faster, up to 256 wide and 32 rows"
RIGHT_ENGINE = "engine=auto no slower than engine=torch"
LINEAR = "10× the size in at most 11× the time"
FLAT = "10× the steps in at most 1.05× the memory"
REFUSED = "too large a memory is refused"
BOUNDS = {  # the lowest and the highest figure that meet each target
    NO_SLOWER: (1, math.inf),
    THREE_TIMES: (3, math.inf),
    RIGHT_ENGINE: (1, math.inf),
    LINEAR: (0, 11),
    FLAT: (0, 1.05),
    REFUSED: (1, math.inf),
}
figures: dict[str, dict[str, float]] = defaultdict(dict)
_folders = (f"run_{number}" for number in count())


def compare(case: str, size: Size, ours: float, theirs: float) -> None:
    """Both are seconds for one example or frame."""
    targets = [NO_SLOWER, THREE_TIMES] if size.is_small else [NO_SLOWER]
    for target in targets:
        figures[target][case] = theirs / ours
    figure = f"{1e6 * ours:,.1f} against {1e6 * theirs:,.1f} µs, {theirs / ours:.2f}×"
    show(case, figure, f"{BOUNDS[targets[-1]][0]}×")


def record(target: str, case: str, figure: float) -> None:
    figures[target][case] = figure
    show(case, f"{figure:.2f}×")


def train(*settings: str) -> Path:
    """The command line, less the interpreter's start. Its checkpoints and logs are timed too."""
    folder = Path(next(_folders))
    with contextlib.redirect_stdout(io.StringIO()):
        cli.main(["train", "device=cpu", f"out={folder}", *settings])
    return folder


def seconds_per_step(folder: Path) -> float:
    results = json.loads((folder / "results.json").read_text())
    return results["train_seconds"] / results["steps"]


def python_learners() -> None:
    cases = [(name, size, {}) for size in LEARNER_SIZES for name in ON_OUR_ENGINE]
    cases += [(name, size, {}) for size in DECODING_SIZES for name in learners.DECODING]
    cases += [("er", Size(dense=20, slots=MILLION), {"replay_from": "past_tasks"})]
    for name, size, own in cases:
        sides = learners.ours(name, size, **own), learners.theirs(name, size, **own)
        times = np.divide(step_seconds(*sides), learners.batch_size(name, size))
        compare(" ".join([name, str(size), *own.values()]), size, *times)


def python_agents() -> None:
    for size in AGENT_SIZES:
        sides = {name: agents.ours(name, size) for name in agents.AGENTS}
        times = medians(sides | {"stock": agents.theirs(DQN, size)})
        for name in agents.AGENTS:
            case, wanted = f"{name} {size}", 3 if size.is_small else 1
            if times["stock"] < wanted * times[name] and name in agents.EAGER:
                same_method = agents.theirs(agents.EAGER[name], size)()
                case += f" ({same_method / times[name]:.1f}× its eager form)"
            compare(case, size, times[name], times["stock"])


def engines() -> None:
    """Where torch has the least to lose: the largest products, and the largest weights."""
    for size in (Size(width=1024, depth=5, dense=784, batch=b) for b in (1, 32, 256)):
        for name in ("er", "er_mir", *["mer"] * (size.batch == 1)):
            auto, eager = step_seconds(*(learners.ours(name, size, e) for e in ("auto", "torch")))
            record(RIGHT_ENGINE, f"{name} {size}", eager / auto)
        auto, eager = (agents.ours("dqn", size, engine)() for engine in ("auto", "torch"))
        record(RIGHT_ENGINE, f"dqn {size}", eager / auto)


def command_line() -> None:
    size = Size(width=200)
    streams = f"benchmark.width={size.width}", "evaluation.examples=10"
    train("learner=er_mir", "examples_per_task=10", *streams)  # imports and loads the kernels
    for name in LEARNERS:
        examples = (
            20 if name in learners.DECODING else 300 if learners.one_at_a_time(name) else 2000
        )
        folder = train(f"learner={name}", f"examples_per_task={examples}", *streams)
        compare(f"learner={name}", size, seconds_per_step(folder), eager_run(name, folder))
    size = Size(width=100, depth=3, batch=24)
    games = "agent.net_arch=[100,100,100]", "agent.batch_size=24", "evaluation.episodes=1"
    stock = medians({"": agents.theirs(DQN, size)})[""]
    for name in agents.AGENTS:
        folder = train(f"agent={name}", "frames_per_task=1000", "evaluation.max_frames=10", *games)
        compare(f"agent={name}", size, seconds_per_step(folder), stock)


def eager_run(name: str, folder: Path) -> float:
    """Seconds for each example of that run, with all of them ready as tensors."""
    config = read_config(folder)
    if learners.one_at_a_time(name):  # whose every example costs the same, and a great deal
        config["examples_per_task"] = 10
    if name == "iid_offline":
        config["learner"]["epochs"] = 1
    stream, learner = build_stream(config | {"engine": "torch"})
    x, y, _ = map(torch.as_tensor, stream.examples(slice(None)))
    x, slots = x / 255, torch.arange(config["memory_slots"]) * len(y) // config["memory_slots"]
    loop = learners.EAGER[name](copy.deepcopy(learner.module), learner.method, x[slots], y[slots])
    by_task = zip(*(values.tensor_split(stream.ends[:-1]) for values in (x, y)), strict=True)
    tasks = [
        list(zip(*(v.split(stream.batch_size) for v in pair), strict=True)) for pair in by_task
    ]

    def run() -> None:
        for task, batches in enumerate(tasks):
            for batch in batches * getattr(learner.method, "previews", 0):
                loop.preview(*batch, task)
            for batch in batches:
                loop.observe(*batch, task)

    return seconds(run) / len(y)


def growth() -> None:
    """Whole runs from an empty memory, and then single steps with a full one."""
    size, many = Size(dense=20, slots=200), Size(dense=20, slots=MILLION)
    for name in agents.AGENTS:
        record(LINEAR, f"{name}, frames", _tenfold(partial(_frames, name, size), 1500))
    for name in ON_OUR_ENGINE:
        batches = 100 if name in ("gem", "icarl") else 600
        record(LINEAR, f"{name}, examples", _tenfold(partial(_examples, name, size), batches))
    sizes = replace(many, slots=MILLION // 10), many
    for name in agents.AGENTS:
        few, more = medians({str(size): agents.ours(name, size) for size in sizes}).values()
        record(LINEAR, f"{name}, slots", more / few)
    for name in ("er", "er_mir", "mer", "gem", "der_pp", "er_plus"):
        few, more = step_seconds(*(learners.ours(name, size) for size in sizes))
        record(LINEAR, f"{name}, slots", more / few)


def _tenfold(run: partial, steps: int) -> float:
    """Ten short runs stand around the long one, so that both meet the same noise."""
    before = [run(steps) for _ in range(5)]
    long = run(10 * steps)
    return long / np.mean(before + [run(steps) for _ in range(5)])


def _frames(name: str, size: Size, frames: int) -> float:
    agent = agents.agent_for(name, size).learn(200)
    return seconds(partial(agent.learn, frames, reset_num_timesteps=False))


def _examples(name: str, size: Size, batches: int) -> float:
    learner, (x, _, bits) = learners.learner_for(name, size), learners.pool(size.dense)
    rows = np.arange(batches * learners.batch_size(name, size)).reshape(batches, -1) % len(x)
    tasks = (np.arange(batches) * size.tasks // batches).tolist()
    stream = [(x[some], bits[some] + 2 * t, t) for some, t in zip(rows, tasks, strict=True)]
    return seconds(lambda: [learner.observe(*batch) for batch in stream])


def memory() -> None:
    game = "train", "memory_slots=2000", "evaluation.episodes=1", "evaluation.max_frames=10"
    few, more = (peak_megabytes(*game, f"frames_per_task={n}") for n in (1000, 10_000))
    record(FLAT, "mer_dqn, frames", more / few)
    stream = "train", "benchmark=permuted_mnist", "learner=er", "benchmark.width=32"
    few, more, large = (
        peak_megabytes(*stream, "evaluation.examples=10", f"examples_per_task={n}", slots)
        for n, slots in (
            (2000, "memory_slots=200"),
            (20_000, "memory_slots=200"),
            (20_000, "memory_slots=200000"),
        )
    )
    record(FLAT, "er, examples", more / few)
    show("peak memory for each slot of 800 bytes", f"{1e6 * (large - more) / 200_000:,.0f} bytes")


def refusals() -> None:
    with_slots = [n for n in IN_PYTHON if learners.learner_for(n, Size()).allocates_slots]
    for setting in [f"agent={n}" for n in agents.AGENTS] + [f"learner={n}" for n in with_slots]:
        short = "frames_per_task=10" if "agent" in setting else "examples_per_task=10"
        before, message = set(Path().iterdir()), ""
        try:
            train(setting, short, f"memory_slots={MILLION**2}")
        except SystemExit as refusal:
            message = str(refusal)
        figures[REFUSED][setting] = "GB" in message and set(Path().iterdir()) == before
        show(setting, message[:72])


def summary() -> None:
    for target, by_case in figures.items():
        low, high = BOUNDS[target]
        ranked = sorted(by_case.items(), key=lambda item: item[1], reverse=high < math.inf)
        misses = [(case, figure) for case, figure in ranked if not low <= figure <= high]
        worst = "" if target == REFUSED else "; worst: {}, {:.2f}×".format(*ranked[0])
        print(f"\n{target}: {len(ranked)} cases, {len(misses)} missed{worst}")
        for case, figure in misses:
            print(f"  {case}" if target == REFUSED else f"  {figure:.2f}×  {case}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(__doc__, python_learners, python_agents, engines, command_line, growth, memory, refusals)
    summary()

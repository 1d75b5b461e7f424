"""What er_plus costs beside er_mir, and how much of gen_mir and ae_mir is tensor arithmetic.

Each runs with its benchmark's settings, on one thread, in the second task.
"""

import re
from argparse import Namespace
from collections.abc import Callable
from functools import partial

import torch
from measure import main, medians, seconds, show

from everplay.experiment.composition import compose_and_call
from everplay.experiment.stream_config import build_stream
from everplay.experiment.training import resolve

# Allocation, views, copies and random numbers do not count.
ARITHMETIC = re.compile(
    r"aten::_?(\w*(mm|mv|conv|batch_norm|sigmoid|softmax|softplus|glu|relu|entropy|loss|add)\w*"
    r"|(threshold|clamp|avg_pool)\w*|(sub|mul|div|neg|sum|mean|exp|log|sqrt|pow|fused_adam)_?)"
)


def ten_batches(benchmark: str, name: str, *more: str) -> Callable[[], object]:
    settings = [f"benchmark={benchmark}", f"learner={name}", "examples_per_task=200", "device=cpu"]
    flags = dict.fromkeys(("multirun", "config_dir", "config_name", "cfg"))
    config, _ = compose_and_call(Namespace(settings=[*settings, *more], **flags), print)
    stream, learner = build_stream(resolve(config))
    batches = [stream.examples(stream.batch_at(start)) for start in range(0, 320, 10)]
    for batch in batches[:-10]:
        learner.observe(*batch)
    return lambda: [learner.observe(*batch) for batch in batches[-10:]]


def er_plus() -> None:
    cases = {n: partial(seconds, ten_batches("split_cifar10", n)) for n in ("er_plus", "er_mir")}
    plus, mir = medians(cases).values()
    figure = f"{100 * plus:.0f} against {100 * mir:.0f} ms a batch, {plus / mir:.2f}×"
    show("er_plus against er_mir on Split CIFAR-10", figure, "at most 2×")


def arithmetic_share(work: Callable[[], object]) -> float:
    with torch.profiler.profile() as profile:
        whole = seconds(work)
    counted = (e for e in profile.key_averages() if ARITHMETIC.fullmatch(e.key))
    return sum(event.self_cpu_time_total for event in counted) / 1e6 / whole


def arithmetic() -> None:
    cases = {
        "gen_mir": ten_batches("split_mnist", "gen_mir"),
        "gen_mir, replaying 100": ten_batches("split_mnist", "gen_mir", "learner.replayed=100"),
        "ae_mir": ten_batches("split_cifar10", "ae_mir"),
    }
    shares = medians({name: partial(arithmetic_share, work) for name, work in cases.items()})
    for name, share in shares.items():
        show(f"tensor arithmetic in {name}", f"{share:.0%} under the profiler", "70%")


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(__doc__, er_plus, arithmetic)

"""Every figure that a report's tables show."""

from collections.abc import Sequence
from typing import NamedTuple

from everplay.experiment.config import kind_of
from everplay.experiment.errors import UserError
from everplay.experiment.metrics import LABELS
from everplay.experiment.report import statistics
from everplay.experiment.report.collect import Experiment, Method
from everplay.experiment.report.statistics import Estimate


class Row(NamedTuple):
    """One method's estimates, by metric. The baseline's own row has no differences."""

    method: Method
    mean: dict[str, Estimate]
    iqm: dict[str, Estimate]
    difference: dict[str, Estimate]


class Summary(NamedTuple):
    experiment: Experiment
    baseline: Method | None
    rows: list[Row]


def summarise(
    experiments: Sequence[Experiment], baseline: str | None, notes: list[str]
) -> list[Summary]:
    summaries = []
    for experiment in experiments:
        methods = experiment.methods
        wanted = baseline or kind_of(experiment.sample["config"]).baseline
        matches = [m for m in methods if m.label == wanted] or [
            m for m in methods if m.name == wanted
        ]
        reference = matches[0] if len(matches) == 1 else None
        if reference is None and (baseline or matches):
            notes.append(
                f"No baseline on {experiment.label}: --baseline must be one of "
                f"{'; '.join(method.label for method in methods)}."
            )
        summaries.append(Summary(experiment, reference, [_row(m, reference) for m in methods]))
    if baseline and not any(summary.baseline for summary in summaries):
        labels = sorted({m.label for experiment in experiments for m in experiment.methods})
        raise UserError(f"Unknown baseline {baseline!r}. Choose from: {'; '.join(labels)}.")
    return summaries


def _row(method: Method, baseline: Method | None) -> Row:
    values = {name: method.metric(name) for name in LABELS}
    differences = {}
    if baseline is not None and baseline is not method:
        paired = method.seeds == baseline.seeds  # which fix the data and the first weights
        for name, scores in values.items():
            differences[name] = statistics.difference(scores, baseline.metric(name), paired)
    return Row(
        method,
        {name: statistics.mean(scores) for name, scores in values.items()},
        {name: statistics.interquartile_mean(scores) for name, scores in values.items()},
        differences,
    )

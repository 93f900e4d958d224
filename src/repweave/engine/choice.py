"""Which metrics a cohort gets, and the checks that come before any work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from repweave.cohort import Cohort
from repweave.errors import InputError
from repweave.metrics import DEFAULT_METRICS, METRICS, FunctionMetric, Metric, Rows
from repweave.metrics.registry import original, with_settings_in_name
from repweave.wording import listed

FEWEST_STIMULI = 30

OneMetric: TypeAlias = str | Metric | Callable[[Any, Any], float]
Metrics: TypeAlias = OneMetric | Iterable[OneMetric] | None


def choose_metrics(metrics: Metrics, cohort: Cohort) -> tuple[tuple[Metric, ...], dict[str, str]]:
    """The metrics to run, and the reason for each default one that is left out."""
    _check_size(cohort)
    rows, widest = rows_of(cohort), max(cohort.members, key=lambda member: member.units)
    chosen = _resolve(DEFAULT_METRICS if metrics is None else metrics)
    left_out = {}
    if metrics is None:
        reasons = {m.name: m.why_left_out(rows, widest.name, widest.units) for m in chosen}
        left_out = {name: reason for name, reason in reasons.items() if reason}
    chosen = [metric for metric in chosen if metric.name not in left_out]
    for metric in chosen:
        for member in cohort.members:
            if member.kind not in metric.takes:
                raise InputError(
                    f"{metric.name} cannot score {member.name}: its kind is {member.kind}, and "
                    f"this metric takes only {listed(list(metric.takes))}. Leave the member or "
                    "the metric out."
                )
        try:
            metric.validate(rows, widest.units)
        except InputError as error:
            raise InputError(f"{metric.name} cannot score {widest.name}: {error}.") from error
    return tuple(chosen), left_out


def rows_of(cohort: Cohort) -> Rows:
    blocks = None if cohort.blocks is None else tuple(cohort.blocks.tolist())
    if blocks and len(set(blocks)) == len(blocks):  # blocks of one row tie nothing together
        blocks = None
    return Rows(cohort.n_stimuli, cohort.rows == "time", blocks)


def _check_size(cohort: Cohort) -> None:
    if len(cohort) < 2:
        raise InputError(f"Comparing needs at least 2 members, but there is only {len(cohort)}.")
    if cohort.n_stimuli < FEWEST_STIMULI:
        raise InputError(
            f"The members share {cohort.n_stimuli} stimuli, and at least {FEWEST_STIMULI} are "
            "needed. Rows must be stimuli and columns units."
        )
    if narrow := [member.name for member in cohort.members if member.units < 2]:
        raise InputError(
            f"A member needs at least 2 units that vary. Remove {', '.join(narrow)}, "
            "where there is only one."
        )


def _resolve(metrics: OneMetric | Iterable[OneMetric]) -> list[Metric]:
    if isinstance(metrics, str):
        metrics = metrics.split(",")
    chosen = [_one(each) for each in (metrics if isinstance(metrics, Iterable) else [metrics])]
    if not chosen:
        raise InputError(f"Name at least one metric: {', '.join(METRICS)}.")
    kinds = [(type(metric), original(metric).name) for metric in chosen]
    chosen = [
        with_settings_in_name(metric) if kinds.count(kind) > 1 else metric
        for metric, kind in zip(chosen, kinds, strict=True)
    ]
    name, count = Counter(metric.name for metric in chosen).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"The metric {name} is given {count} times. Each needs its own name or, if it is a "
            "dataclass, its own settings."
        )
    return chosen


def _one(metric: OneMetric) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str) and (found := METRICS.find(metric.strip())):
        return found
    if callable(metric) and not isinstance(metric, type):
        return FunctionMetric(metric)
    raise InputError(
        f"{metric!r} is not a metric. Choose from {', '.join(METRICS)}, or in Python pass a "
        "function or an instance of a Metric subclass."
    )

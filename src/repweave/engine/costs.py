"""Rough time and memory of each step. They size tiles, pace the progress bar and set limits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import psutil

from repweave.cohort import Cohort
from repweave.devices import cores
from repweave.engine.choice import rows_of
from repweave.engine.steps import Stage, stages
from repweave.errors import InputError
from repweave.metrics import Metric
from repweave.metrics.base import CALL

OPERATIONS_PER_SECOND = 6e10  # of one core, in single precision
GIB = 2**30


def _copies(stage: Stage) -> int:
    """How many times each member is prepared."""
    return stage.versions if stage.lead.cost_model.copies_shuffles else 1


def prepare_seconds(stage: Stage, p: int) -> float:
    n = stage.rows.count
    work = 400 * n * p + _copies(stage) * (stage.lead.cost_model.prepare(n, p) + CALL)
    return work / OPERATIONS_PER_SECOND


def row_seconds(stage: Stage, p: int, widths: Sequence[int]) -> float:
    """The time to score one source against these targets."""
    work = sum(metric.operations(stage.rows, p, widths, stage.versions) for metric in stage.metrics)
    return work / OPERATIONS_PER_SECOND


def held_bytes(stage: Stage, p: int) -> float:
    return _copies(stage) * stage.lead.cost_model.held(stage.rows.count, p)


def scratch_bytes(stage: Stage, p: int, *, loading: bool = True) -> float:
    """What one running step needs for a while, at most."""
    n = stage.rows.count
    return (14 if loading else 4) * n * p + stage.lead.cost_model.scratch(n, p)


class Budget(NamedTuple):
    """Memory for prepared members, and for the steps that run side by side."""

    held: float
    scratch: float


def local_budget(workers: int) -> Budget:
    # Fixed ceilings, because a job on a shared node may use far less than the node has free.
    free = psutil.virtual_memory().available
    return Budget(min(4 * GIB, free / 3), min(max(4, workers / 2) * GIB, free / 3))


class Estimate(NamedTuple):
    seconds: float
    memory_bytes: float


def estimate(cohort: Cohort, metrics: Sequence[Metric], chance: bool) -> Estimate:
    """What scoring all pairs should take on this machine. Refuses what cannot fit its memory."""
    widths = [member.units for member in cohort.members]
    widest, budget = max(widths), local_budget(cores())
    name = cohort.names[widths.index(widest)]
    seconds, memory = 0.0, 0.0
    results = 8 * len(widths) ** 2 * (12 * len(metrics) + 30)  # the scores, and their analysis
    _refuse_above_memory(results, f"The scores of {len(widths):,} members", "members or metrics")
    for stage in stages(metrics, rows_of(cohort), chance):
        seconds += stage_seconds(stage, widths)
        scratch = scratch_bytes(stage, widest)
        least = sum(held_bytes(stage, p) for p in sorted(widths)[-2:])
        job = f"{stage.lead.name} on {name} ({cohort.n_stimuli:,} stimuli x {widest:,} units)"
        _refuse_above_memory(least + scratch, job, "stimuli or units, or leave this metric out")
        held = min(sum(held_bytes(stage, p) for p in widths), max(budget.held, least))
        memory = max(memory, held + max(scratch, min(cores() * scratch, budget.scratch)))
    return Estimate(seconds / cores(), max(memory, results) + 0.3 * GIB)


def stage_seconds(stage: Stage, widths: Sequence[int]) -> float:
    return sum(prepare_seconds(stage, p) for p in widths) + _all_rows(stage, widths)


def _all_rows(stage: Stage, widths: Sequence[int]) -> float:
    if stage.lead.one_way:
        return sum(count * row_seconds(stage, p, widths) for p, count in Counter(widths).items())
    sample = sorted(widths)[:: max(1, len(widths) // 100)]
    pairs = [row_seconds(stage, p, [q]) for p, q in combinations_with_replacement(sample, 2)]
    return sum(pairs) / len(pairs) * len(widths) * (len(widths) - 1) / 2


def _refuse_above_memory(needed: float, job: str, what: str) -> None:
    if needed > (total := psutil.virtual_memory().total):
        raise InputError(
            f"{job} would need about {needed / GIB:,.0f} GiB, and this machine has "
            f"{total / GIB:,.0f} GiB. Use fewer {what}."
        )

"""Scores with labels: the engine's two entrances."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from repweave.cohort import Cohort
from repweave.engine.choice import Metrics, choose_metrics
from repweave.engine.costs import estimate
from repweave.engine.driver import Driver
from repweave.engine.execution import Execution
from repweave.errors import InputError
from repweave.metrics import Metric

DIMS = ("metric", "source", "target")


def compare(
    members: Cohort | Mapping[Any, Any] | Iterable[Any],
    metrics: Metrics = None,
    *,
    rows: str | None = None,
    workers: int | None = None,
    device: str = "cpu",
    scheduler: Any = None,
    cache: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> xr.DataArray:
    """The raw score of every ordered pair of members, as (metric, source, target).

    `members` is a cohort, or matrices of stimuli x units by name. `metrics` are names, functions
    or `Metric` objects; the attribute `notes` says what was dropped or left out, and why.
    """
    execution = Execution(workers, device, scheduler, cache, progress)
    cohort = members if isinstance(members, Cohort) else Cohort(members)
    chosen, left_out = choose_metrics(metrics, cohort)
    cohort = cohort.with_rows(rows)
    estimate(cohort, chosen, chance=False)
    scores = score_pairs(cohort, chosen, chance=False, execution=execution)
    reasons = [f"{name} was left out: {reason}." for name, reason in left_out.items()]
    notes = " ".join([*cohort.notes, *reasons, *scores.attrs["notes"]])
    return scores["score"].assign_attrs(pairs_computed=scores.attrs["pairs_computed"], notes=notes)


def score_pairs(
    cohort: Cohort,
    metrics: Sequence[Metric],
    *,
    chance: bool,
    execution: Execution | None = None,
    pairs: Iterable[tuple[int, int]] | None = None,
    title: str = "Scoring",
) -> xr.Dataset:
    """`score`, `chance` and `corrected` for all pairs, or for `pairs` in both directions."""
    own = np.eye(len(cohort), dtype=bool)
    wanted = np.full_like(own, pairs is None)
    for i, j in pairs or ():
        wanted[i, j] = wanted[j, i] = True
    driver = Driver(cohort, metrics, chance, wanted & ~own, execution or Execution())
    missing = driver.missing(metrics)
    driver.run(title)

    score, expected = np.moveaxis(np.stack(list(driver.values.values())), -1, 0)
    _refuse_certain_chance(expected, metrics, cohort.names)
    corrected = (score - expected) / (1 - expected)
    score[:, own] = 1
    corrected[:, own] = 1 if chance else np.nan
    return xr.Dataset(
        {"score": (DIMS, score), "chance": (DIMS, expected), "corrected": (DIMS, corrected)},
        coords={
            "metric": [metric.name for metric in metrics],
            "source": list(cohort.names),
            "target": list(cohort.names),
            "facet": ("metric", [metric.facet for metric in metrics]),
            "group": ("source", [group or "" for group in cohort.groups]),
            "subject": ("source", [subject or "" for subject in cohort.subjects]),
        },
        attrs={
            "pairs_computed": int(np.triu(missing | missing.T).sum()),
            "notes": [f"{m.name} {how}." for m in metrics if (how := m.approximation(driver.rows))],
        },
    )


def _refuse_certain_chance(
    chance: NDArray[np.float64], metrics: Sequence[Metric], names: Sequence[str]
) -> None:
    for m, i, j in np.argwhere(chance > 1 - 1e-5)[:1]:
        raise InputError(
            f"{metrics[m].name} scores {names[i]} and {names[j]} as identical even when their "
            "rows are shuffled, so it cannot be corrected for chance. Whitened or one-hot "
            "responses do that, and so does a metric that exceeds 1. Leave it or them out."
        )

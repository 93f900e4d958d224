"""The two steps that workers run: prepare a member, and score one source against targets."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from repweave.errors import InputError
from repweave.metrics import Metric, Rows
from repweave.metrics.arrays import Array, inner, namespace


@dataclass(frozen=True)
class Stage:
    """Metrics that share their steps, and so one pass over the cohort."""

    metrics: tuple[Metric, ...]
    rows: Rows
    chance: bool

    @property
    def lead(self) -> Metric:
        return self.metrics[0]

    @cached_property
    def shuffles(self) -> list[NDArray[np.intp]]:
        # Formulas for chance assume exchangeable rows, which time points and blocks are not.
        known = self.rows.independent and all(metric.chance for metric in self.metrics)
        return self.rows.shuffles() if self.chance and not known else []

    @property
    def versions(self) -> int:
        return 1 + len(self.shuffles)


def stages(metrics: Sequence[Metric], rows: Rows, chance: bool) -> list[Stage]:
    sharing: dict[Hashable, list[Metric]] = {}
    for position, metric in enumerate(metrics):
        steps = metric.shared_steps()
        key = position if steps is None else (steps, metric.one_way, metric.on_device)
        sharing.setdefault(key, []).append(metric)
    return [Stage(tuple(group), rows, chance) for group in sharing.values()]


class Prepared(NamedTuple):
    versions: list[Any]  # as it is, then in each shuffled order
    precedence: tuple[int, float]


def prepare(stage: Stage, device: str, name: str, matrix: NDArray[Any]) -> Prepared:
    metric, rows = stage.lead, stage.rows
    x = _centred(matrix, device if metric.on_device else "cpu")
    del matrix  # frees a mapped file
    try:
        first = metric.prepare(x, rows)
        shuffled = [metric.shuffle(first, x, order, rows) for order in stage.shuffles]
    except InputError as error:
        raise InputError(f"{metric.name} cannot score {name}: {error}.") from error
    # Chance by shuffling depends a little on which side is shuffled, so the data decide that,
    # by something that neither the cohort's order nor the data's scale can change.
    share = float(inner(x[:7], x[:7]) / inner(x, x)) if shuffled else 0.0
    return Prepared([first, *shuffled], (-x.shape[1], share))


def score_row(stage: Stage, source: Prepared, *targets: Prepared) -> NDArray[np.float64]:
    """An array of targets x metrics x (forward, backward) x (score, chance)."""
    if stage.lead.one_way or not stage.shuffles:
        return _score(stage, source, targets)
    return np.concatenate(
        [
            _score(stage, source, [target])
            if source.precedence <= target.precedence
            else _score(stage, target, [source])[:, :, ::-1]
            for target in targets
        ]
    )


def _score(stage: Stage, source: Prepared, targets: Sequence[Prepared]) -> NDArray[np.float64]:
    versions = [version for target in targets for version in target.versions]
    values = np.full((len(versions), len(stage.metrics), 2, 2), np.nan)
    for row, arguments in enumerate(stage.lead.relate(source.versions[0], versions)):
        for column, metric in enumerate(stage.metrics):
            values[row, column, :, 0] = metric.score(*arguments)
            if stage.chance and metric.chance and not stage.shuffles:
                values[row, column, :, 1] = metric.chance(*arguments)
    values = values.reshape(len(targets), stage.versions, -1, 2, 2)
    if stage.shuffles:
        values[:, 0, ..., 1] = values[:, 1:, ..., 0].mean(axis=1)
    return values[:, 0]


def _centred(matrix: NDArray[Any], device: str) -> Array:
    x: Array
    if device == "cpu":
        x = matrix.astype(np.float64)
    else:
        import torch

        x = torch.tensor(matrix, device=device).double()
    xp = namespace(x)
    if matrix.dtype == np.float64:
        largest = max(float(xp.max(x)), -float(xp.min(x)))
        if not 1e-60 < largest < 1e60:  # squares would leave the range of floats
            x /= largest
    x -= xp.mean(x, axis=0)
    if xp is np:
        x.flags.writeable = False  # a metric may hold it as every pair's input
    return x

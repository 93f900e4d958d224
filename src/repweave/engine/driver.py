"""Fill in every missing score: plan the tiles, hand them to workers, keep what comes back."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repweave.cohort import Cohort
from repweave.cohort.member import side_by_side
from repweave.engine.cache import Cache
from repweave.engine.choice import rows_of
from repweave.engine.costs import prepare_seconds
from repweave.engine.execution import Execution
from repweave.engine.plan import Task, Tile, plan
from repweave.engine.pools import Pool, WorkLostError, threads
from repweave.engine.steps import Stage, stages
from repweave.errors import InputError
from repweave.metrics import Metric
from repweave.progress import Advance, progress_bar

FRUITLESS_ATTEMPTS = 3


class Driver:
    """`values` holds, by metric, source x target x (score, chance), with NaN where not known."""

    def __init__(
        self,
        cohort: Cohort,
        metrics: Sequence[Metric],
        chance: bool,
        wanted: NDArray[np.bool_],
        execution: Execution,
    ) -> None:
        self.members, self.metrics, self.chance = cohort.members, metrics, chance
        self.wanted, self.execution, self.rows = wanted, execution, rows_of(cohort)
        self.widths = [member.units for member in self.members]
        self.cache = None
        self.values = {metric.name: np.full((*wanted.shape, 2), np.nan) for metric in metrics}
        if execution.cache is not None:
            digests = side_by_side(lambda member: member.digest(), self.members)
            self.cache = Cache(execution.cache, digests, self.rows)
            for metric in metrics:
                known = self.cache.read(metric)[wanted]
                self.values[metric.name][wanted] = known if chance else known * [1, np.nan]

    def missing(self, metrics: Sequence[Metric]) -> NDArray[np.bool_]:
        gaps = [np.isnan(self.values[m.name][..., : 1 + self.chance]).any(axis=2) for m in metrics]
        return np.asarray(self.wanted & np.any(gaps, axis=0))

    def run(self, title: str) -> None:
        if not self.missing(self.metrics).any():
            return
        with _pool(self.execution) as pool:
            fruitless = 0
            while left := self._left():
                try:
                    self._attempt(pool, title)
                except WorkLostError:
                    fruitless = fruitless + 1 if self._left() == left else 0
                    if fruitless == FRUITLESS_ATTEMPTS:
                        raise

    def _left(self) -> int:
        return sum(int(self.missing([metric]).sum()) for metric in self.metrics)

    def _attempt(self, pool: Pool, title: str) -> None:
        unfinished = [metric for metric in self.metrics if self.missing([metric]).any()]
        plans = [(s, self._tiles(s, pool)) for s in stages(unfinished, self.rows, self.chance)]
        total = sum(self._seconds(stage, tiles) for stage, tiles in plans)
        with progress_bar(title, total, show=self.execution.progress) as advance:
            for stage, tiles in plans:
                held: dict[int, Any] = {}
                for tile in tiles:
                    self._hold(stage, tile, held, pool, advance)
                    self._score(stage, tile, held, pool, advance)

    def _tiles(self, stage: Stage, pool: Pool) -> list[Tile]:
        missing = self.missing(stage.metrics)
        wanted = missing if stage.lead.one_way else np.triu(missing | missing.T)
        return pool.arrange(plan(stage, wanted, self.widths, pool.budget.held, pool.workers))

    def _seconds(self, stage: Stage, tiles: Sequence[Tile]) -> float:
        seconds, held = 0.0, set[int]()
        for tile in tiles:
            seconds += sum(prepare_seconds(stage, self.widths[i]) for i in {*tile.members} - held)
            seconds += sum(task.seconds for task in tile.tasks)
            held = set(tile.members)
        return seconds

    def _hold(
        self, stage: Stage, tile: Tile, held: dict[int, Any], pool: Pool, advance: Advance
    ) -> None:
        """Leave exactly the tile's members in `held`, preparing those that are new."""
        for index in held.keys() - set(tile.members):
            del held[index]
        new = sorted(set(tile.members) - held.keys(), key=lambda index: -self.widths[index])
        if new:
            for position, handle in pool.prepare(stage, [self.members[index] for index in new]):
                held[new[position]] = handle
                advance(prepare_seconds(stage, self.widths[new[position]]))

    def _score(
        self, stage: Stage, tile: Tile, held: dict[int, Any], pool: Pool, advance: Advance
    ) -> None:
        rows = [[held[index] for index in (task.source, *task.targets)] for task in tile.tasks]
        for position, values in pool.score(stage, rows, tile):
            for column, metric in enumerate(stage.metrics):
                self._keep(metric, tile.tasks[position], values[:, column], stage.lead.one_way)
            advance(tile.tasks[position].seconds)

    def _keep(self, metric: Metric, task: Task, values: NDArray[Any], one_way: bool) -> None:
        sources, targets = [task.source] * len(task.targets), list(task.targets)
        if one_way:
            values = values[:, 0]
        else:
            sources, targets = sources + targets, targets + sources
            values = np.concatenate([values[:, 0], values[:, 1]])
        if not (defined := np.isfinite(values[:, : 1 + self.chance]).all(axis=1)).all():
            a, b = (self.members[side[defined.argmin()]].name for side in (sources, targets))
            raise InputError(f"{metric.name} gave no finite score from {a} to {b}.")
        self.values[metric.name][sources, targets] = values
        if self.cache:
            self.cache.write(metric, sources, targets, values)


def _pool(execution: Execution) -> AbstractContextManager[Pool]:
    if execution.scheduler is None:
        return threads(execution)
    from repweave.engine.cluster import cluster

    return cluster(execution)

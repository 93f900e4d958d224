"""All that can be known and checked of each subject before the betas themselves are read."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from repweave.cohort.ids import natural_order, refuse_clash
from repweave.errors import InputError
from repweave.io.importers.grids import Indices
from repweave.io.importers.label_names import read_label_names
from repweave.io.importers.regions.atlases import read_atlas, read_masks, unnamed_labels
from repweave.io.importers.regions.betas import (
    Series,
    open_series,
    stimuli_from_names,
    stimuli_from_table,
)
from repweave.io.importers.regions.matching import Located, locate
from repweave.io.importers.regions.patterns import Found, find_images, for_subject
from repweave.io.importers.selection import pool
from repweave.io.importers.writing import Subject
from repweave.progress import Advance
from repweave.wording import counted, some

Chosen = dict[str, list[str]]  # each region to write, and the atlas's regions that it pools


@dataclass(frozen=True, eq=False)
class Plan:
    subject: str
    series: list[Series]
    stimuli: pd.DataFrame | None
    located: Located

    def columns(self, series: Series, pooled: list[str]) -> Indices:
        regions = [self.located.places.get(name, {}) for name in pooled]
        return pool(
            grid.columns(places[part])
            for part, grid in series.grids.items()
            for places in regions
            if part in places
        )

    def read(self, chosen: Chosen, workers: int | None, advance: Advance) -> Subject:
        sides = []
        for series in self.series:
            columns = {name: self.columns(series, pooled) for name, pooled in chosen.items()}
            units = np.sort(pool(columns.values()))
            within = {name: np.searchsorted(units, each) for name, each in columns.items()}
            sides.append((series.read(units, workers, advance), within))
        maps = np.array(range(len(sides[0][0])) if self.stimuli is None else self.stimuli.index)
        regions = (
            (name, np.hstack([values.take(within[name], 1)[maps] for values, within in sides]))
            for name in chosen
        )
        source = some((scan.path for series in self.series for scan in series.scans), 3)
        notes = [*self.located.notes]
        if skipped := self.series[0].n_maps - len(maps):
            notes.append(f"left out for being marked n/a: {counted(skipped, 'map')}.")
        return Subject(self.subject, source, self.stimuli, regions, notes)


@dataclass
class Planner:
    atlas: Path | None
    labels: Path | None
    masks: Path | None
    stimuli: Path | None
    resample: bool
    _located: dict[object, Located] = field(default_factory=dict)

    def plan(self, subject: str, found: list[Found]) -> Plan:
        source = self.atlas or self.masks or Path()
        files = [file.path for file in find_images(source, subject)]
        regions = {path.resolve() for path in files}
        found = [file for file in found if file.path.resolve() not in regions]
        if not found:
            raise InputError(f"{source} matches all of the betas too. Keep the two apart.")
        series = open_series(found)
        if self.stimuli and found[0].stimulus:
            raise InputError("Name the stimuli either with {stimulus} or with --stimuli.")
        stimuli = (
            stimuli_from_table(series[0], for_subject(self.stimuli, subject))
            if self.stimuli
            else stimuli_from_names(series[0], found)
        )
        return Plan(subject, series, stimuli, self._locate(subject, files, series))

    def _locate(self, subject: str, files: list[Path], series: list[Series]) -> Located:
        """Subjects in one template space share the work."""
        grids = {part: grid for each in series for part, grid in each.grids.items()}
        labels = self.labels and for_subject(self.labels, subject)
        key = (*files, labels, *((part, grid.identity) for part, grid in grids.items()))
        if key not in self._located:
            names = read_label_names(labels) if labels else None
            labellings = read_masks(files) if self.masks else read_atlas(files, names)
            located = locate(labellings, grids, series[0].scans[0].path, resample=self.resample)
            if names and (unnamed := unnamed_labels(labellings, names)):
                located.notes.append(f"labels without a name were left out: {some(unnamed)}.")
            self._located[key] = located
        return self._located[key]


def files_by_subject(
    patterns: list[Path], subject: str | None, by_position: bool
) -> dict[str, list[Found]]:
    if not patterns:
        raise InputError("Give at least one file of betas.")
    if not (
        subject.strip() if subject is not None else all("{subject}" in str(p) for p in patterns)
    ):
        raise InputError(
            "Say whose betas these are: put {subject} in the path, as in "
            "'glm/{subject}/betas.nii.gz', or import one subject at a time with --subject NAME."
        )
    texts = [str(pattern) for pattern in patterns]
    if by_position and texts == sorted(texts) and tuple(texts) != natural_order(texts):
        raise InputError(
            "The betas are listed as a shell sorts them, with 10 before 2, which may not be the "
            "order of the stimuli table. Put quotes around the pattern to have 2 before 10."
        )
    found = [file for pattern in patterns for file in find_images(pattern, subject)]
    if twice := [path for path, count in Counter(f.path for f in found).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice.")
    files: dict[str, list[Found]] = {}
    for file in found:
        files.setdefault(file.subject or "", []).append(file)
    return files


def check_cohort(plans: list[Plan], chosen: Chosen) -> None:
    first = plans[0]
    for plan in plans:
        if plan.stimuli is not None and first.stimuli is not None:
            ids, first_ids = set(plan.stimuli["stimulus"]), set(first.stimuli["stimulus"])
            if ids.isdisjoint(first_ids):
                raise InputError(
                    f"{first.subject} and {plan.subject} share no stimulus: one has "
                    f"{some(sorted(first_ids), 3)}, the other {some(sorted(ids), 3)}. Mark the id "
                    "in the files' names with {stimulus}, or give the same ids with --stimuli."
                )
            refuse_clash(plan.subject, ids, first.subject, first_ids)
        elif plan.series[0].n_maps != first.series[0].n_maps:
            raise InputError(
                f"{first.subject} has {first.series[0].n_maps:,} maps and {plan.subject} has "
                f"{plan.series[0].n_maps:,}. Say which stimulus each is with --stimuli."
            )
        _check_memory(plan, chosen)


def _check_memory(plan: Plan, chosen: Chosen) -> None:
    sizes = [sum(len(plan.columns(s, pooled)) for s in plan.series) for pooled in chosen.values()]
    if not any(sizes):
        raise InputError(
            f"No region lies within {plan.series[0].scans[0].path}. Are they in the same space?"
        )
    needed = 4 * plan.series[0].n_maps * (sum(sizes) + 2 * max(sizes))
    if needed > (memory := psutil.virtual_memory().total):
        raise InputError(
            f"{plan.subject}'s {plan.series[0].n_maps:,} maps of {sum(sizes):,} units need "
            f"{needed / 2**30:,.0f} GiB, and this machine has {memory / 2**30:,.0f}. "
            "Choose fewer with --regions."
        )

"""The folder that every importer leaves: members.csv, and a folder of arrays for each subject."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from repweave.cohort.rows import Picks, merge_blocks
from repweave.errors import InputError
from repweave.io.importers.scans import Values
from repweave.io.tables import read_table, write_table
from repweave.output import OutputFolder
from repweave.wording import counted, some

MEMBERS = "members.csv"
SUBJECTS = "subjects"
NOTES = "notes.txt"
MIN_UNITS = 2


@dataclass(frozen=True)
class Imported:
    members: Path  # the table to give to `read` or `run`
    notes: tuple[str, ...]  # what was written, what was left out, and why

    def __str__(self) -> str:
        command = shlex.join(["repweave", "run", str(self.members), "--out", "study"])
        return "\n".join([*self.notes, f"Next: {command}"])


@dataclass
class Subject:
    """What an importer read. Regions may come lazily, so that one is in memory at a time."""

    name: str
    source: str
    stimuli: pd.DataFrame | None  # a row for each trial: stimulus, and perhaps block
    regions: Iterable[tuple[str, Values]]  # trials x units
    notes: list[str] = field(default_factory=list)


@dataclass
class CohortWriter:
    staging: Path
    keep_repeats: bool
    members: list[dict[str, str]]
    notes: list[str] = field(default_factory=list)

    def add(self, subject: Subject) -> None:
        folder = Path(SUBJECTS, _file_name(subject.name))
        (self.staging / folder).mkdir(parents=True)
        stimuli, repeats = subject.stimuli, None
        if stimuli is not None and not self.keep_repeats and not stimuli["stimulus"].is_unique:
            repeats = Picks.by_id(list(stimuli["stimulus"]))
            stimuli = _one_row_each(stimuli)
        if stimuli is not None:
            write_table(stimuli, self.staging / folder / "stimuli.csv")

        sizes, dropped, empty = [], [], []
        for region, responses in subject.regions:
            low, high = responses.min(axis=0), responses.max(axis=0)
            usable = np.isfinite(low) & np.isfinite(high) & (low < high)
            if usable.sum() < MIN_UNITS:
                empty.append(region)
                continue
            if repeats is not None:
                responses = _average(responses, repeats)
            if not usable.all():
                dropped.append(f"{region} ({(~usable).sum():,} of {len(usable):,})")
                responses = responses.compress(usable, axis=1)
            file = folder / f"{_file_name(region)}.npy"
            np.save(self.staging / file, responses)
            sizes.append(responses.shape)
            self.members.append(
                {
                    "name": f"{subject.name}_{region}",
                    "file": file.as_posix(),
                    "group": region,
                    "subject": subject.name,
                    "stimuli": "" if stimuli is None else (folder / "stimuli.csv").as_posix(),
                }
            )
        if not sizes:
            raise InputError(
                f"{subject.name}: no region has {MIN_UNITS} units that vary and have a value on "
                f"every trial. Check that the regions lie over the data in {subject.source}, and "
                "that no map is NaN throughout."
            )

        notes = [_summary(subject, sizes, averaged=repeats is not None), *subject.notes]
        if dropped:
            notes.append(
                f"units that are constant or lack data on some trial were dropped from "
                f"{some(dropped, 10)}."
            )
        if empty:
            notes.append(f"left out for having under {MIN_UNITS} usable units: {some(empty, 10)}.")
        notes = [f"{subject.name}: {note}" for note in notes]
        record = "\n".join([f"Source: {subject.source}", *notes, ""])
        (self.staging / folder / NOTES).write_text(record, encoding="utf-8")
        self.notes += notes


@contextmanager
def writing_cohort(
    out: OutputFolder,
    subjects: Iterable[str],
    regions: Iterable[str],
    *,
    keep_repeats: bool,
    source: str | None = None,
) -> Iterator[CohortWriter]:
    """Add these subjects to the folder's cohort all at once, in place of any of their names.

    With `source`, the subjects that stay must have come from the same one.
    """
    subjects = list(subjects)
    folders = [f"{SUBJECTS}/{name}" for name in _file_names(subjects, "subjects")]
    files = ["stimuli.csv", NOTES, *(f"{name}.npy" for name in _file_names(regions, "regions"))]
    with out.writing(replacing=[f"{folder}/*" for folder in folders]) as staging:
        out.check([MEMBERS, *(f"{folder}/{file}" for folder in folders for file in files)])
        rows = _earlier_members(out)
        earlier = dict.fromkeys(row["subject"] for row in rows)
        _file_names([*earlier, *subjects], "subjects")
        others = [name for name in earlier if name not in subjects]
        if source:
            _refuse_other_sources(out, others, source)
        writer = CohortWriter(staging, keep_repeats, [r for r in rows if r["subject"] in others])
        yield writer
        write_table(pd.DataFrame(writer.members), staging / MEMBERS)
    if again := [name for name in earlier if name in subjects]:
        writer.notes.append(f"Replaced the earlier import of {some(again, 10)}.")
    if others:
        writer.notes.append(f"The table also keeps the subjects imported earlier: {some(others)}.")


def _refuse_other_sources(out: OutputFolder, subjects: list[str], source: str) -> None:
    for subject in subjects:
        notes = f"{SUBJECTS}/{_file_name(subject)}/{NOTES}"
        if out.holds(notes):
            theirs = (out.path / notes).read_text(encoding="utf-8").partition("\n")[0]
            if theirs != f"Source: {source}":
                raise InputError(
                    f"{out.path} holds {subject} from {theirs.removeprefix('Source: ')}, and this "
                    f"import is from {source}. So that one cohort does not mix the two, import "
                    "all of its subjects again or choose another output folder."
                )


def _earlier_members(out: OutputFolder) -> list[dict[str, str]]:
    if not out.holds(MEMBERS):
        return []
    table = read_table(out.path / MEMBERS, expect=["file"])
    if not table["file"].str.startswith(f"{SUBJECTS}/").all():
        raise InputError(
            f"{out.path / MEMBERS} lists members that another command wrote. Choose another "
            "output folder; `repweave run` takes several tables."
        )
    return [dict(row) for _, row in table.iterrows() if (out.path / row["file"]).exists()]


def _one_row_each(trials: pd.DataFrame) -> pd.DataFrame:
    stimuli = trials.drop_duplicates("stimulus")
    if len(trials.drop_duplicates()) == len(stimuli):
        return stimuli
    blocking = (tuple(trials["stimulus"]), list(trials["block"]))  # repeats lie in several blocks
    blocks = merge_blocks(tuple(stimuli["stimulus"]), len(stimuli), [blocking])
    return stimuli.assign(block="" if blocks is None else blocks)


def _average(responses: Values, repeats: Picks) -> Values:
    means = np.empty((len(repeats), responses.shape[1]), np.float32)
    for row, trials in zip(means, np.split(repeats.rows, repeats.starts[1:]), strict=True):
        row[:] = responses[trials].mean(axis=0, dtype=np.float64)
    return means


def _summary(subject: Subject, sizes: list[tuple[int, ...]], *, averaged: bool) -> str:
    units = " to ".join(dict.fromkeys(f"{end(size[1] for size in sizes):,}" for end in (min, max)))
    regions = f"{counted(len(sizes), 'region')} of {units} units"
    if subject.stimuli is None:
        return f"{regions}, {sizes[0][0]:,} rows without ids, which are matched by position."
    ids = subject.stimuli["stimulus"]
    trials = f" from {len(ids):,} trials, {'averaged' if averaged else 'kept as rows'}"
    return f"{regions}, {ids.nunique():,} stimuli{'' if ids.is_unique else trials}."


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.+-]|^\.|\.$", "_", name)[:100]


def _file_names(names: Iterable[str], kind: str) -> list[str]:
    """Refuses names that would share a file, here or on a disk that ignores case."""
    seen: dict[str, str] = {}
    for name in names:
        other = seen.setdefault(_file_name(name).casefold(), name)
        if other != name:
            raise InputError(f"The {kind} {other!r} and {name!r} would share a file. Rename one.")
    return [_file_name(name) for name in seen.values()]

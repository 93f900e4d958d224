"""From tables and folders to a cohort, with every problem reported at once."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repweave.cohort import Cohort
from repweave.cohort.member import Recording, check_member_count, described
from repweave.cohort.rows import RowLabels
from repweave.cohort.table import as_frame, unify
from repweave.devices import in_threads
from repweave.errors import InputError, Problems
from repweave.io.containers import choose_key, take
from repweave.io.entries import Entry, named
from repweave.io.folders import folder_entries, table_in
from repweave.io.formats import ARRAYS, open_container
from repweave.io.members import table_entries
from repweave.io.sources import Budget, FileSource, fetcher, stamp_of
from repweave.io.tables import read_stimuli
from repweave.wording import some

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]


def read(*tables_or_folders: PathLike | Sequence[PathLike], rows: str | None = None) -> Cohort:
    """The cohort that members tables, or folders of arrays, describe.

    `rows` is "stimuli" or "time"; left out, it is settled when the cohort is analysed.
    """
    paths: list[Any] = []
    for each in tables_or_folders:
        paths += each if isinstance(each, list | tuple) else [each]
    return Listing.of(paths).cohort(rows)


@dataclass
class Listing:
    """The members that were asked for, and what has been found wrong so far."""

    entries: list[Entry] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)
    remarks: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, paths: Sequence[PathLike]) -> Listing:
        listing = cls()
        for path in paths:
            if not isinstance(path, str | os.PathLike):
                raise InputError("read takes tables or folders. For arrays, use repweave.Cohort.")
            with listing.problems.noting():
                listing.entries += listing._entries_at(Path(path).expanduser())
        check_member_count(len(listing.entries))
        listing.entries = named(listing.entries)
        return listing

    def cohort(self, rows: str | None = None) -> Cohort:
        problems = Problems(self.problems)
        labels: dict[Path | None, RowLabels] = {None: RowLabels()}
        for table in dict.fromkeys(entry.stimuli for entry in self.entries if entry.stimuli):
            with problems.noting():
                labels[table] = read_stimuli(table)
        by_file = defaultdict(list)
        for entry in self.entries:
            by_file[entry.file].append(entry)
        budget, recordings = Budget(), dict[Entry, Recording]()
        for found, wrong in in_threads(lambda e: _record(e, labels, budget), by_file.values()):
            recordings |= found
            problems += wrong
        ordered = [recordings[entry] for entry in self.entries if entry in recordings]
        return Cohort.assemble(ordered, problems, rows, [*self.remarks, *self._twins()])

    @property
    def table(self) -> pd.DataFrame:
        """The cohort's members table, for which no array need be fit."""
        entries = {entry.name: entry for entry in self.entries}  # `cohort` reports repeated names
        return as_frame(list(entries), unify([entry.row for entry in entries.values()])[0])

    def _entries_at(self, path: Path) -> list[Entry]:
        if os.path.isdir(path):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
            if table := table_in(path, "members"):
                return table_entries(table, self.problems, self.remarks)
            return folder_entries(path, self.problems, self.remarks)
        if path.suffix.lower() in ARRAYS:
            raise InputError(f"{path} is an array file. Give a members table, or its folder.")
        return table_entries(path, self.problems, self.remarks)

    def _twins(self) -> list[str]:
        names = defaultdict(list)
        for entry in self.entries:
            names[entry.file, entry.key, entry.transpose].append(entry.name)
        return [f"These are one and the same array: {some(n)}." for n in names.values() if n[1:]]


def _record(
    entries: list[Entry], labels: dict[Path | None, RowLabels], budget: Budget
) -> tuple[dict[Entry, Recording], Problems]:
    """The members of one file, which is opened once for them all."""
    path, recordings, problems = entries[0].file, {}, Problems()
    stamp = stamp_of(path)
    with problems.noting(), open_container(path) as contents:
        for entry in entries:
            with problems.noting():
                key = choose_key(path, contents, entry.key)
                own = take(path, contents, key, entry.transpose, entry.stimuli is not None)
                if entry.stimuli not in labels:
                    continue  # its stimuli table has been reported
                fetch = fetcher(path, key, entry.transpose, contents[key], own.values, budget)
                recordings[entry] = Recording(
                    entry.name,
                    FileSource(path.absolute(), stamp, own.values.shape, fetch),
                    own.labels.overridden(labels[entry.stimuli], described(entry.name, str(path))),
                    entry.row,
                    str(path),
                )
    return recordings, problems

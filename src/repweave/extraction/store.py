"""The output folder: an array and a record per member, and the tables that list them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from repweave import __version__
from repweave.cohort.member import check_matrix
from repweave.errors import InputError
from repweave.extraction.jobs import Job
from repweave.extraction.network import Features
from repweave.io.tables import read_table, write_table
from repweave.output import OutputFolder

FORMAT_VERSION = 1  # raise it when the same recipe would give other features
MEMBERS, STIMULI, RECORDS = "members.csv", "stimuli.csv", "provenance"
LISTED = f"{RECORDS}/listed.csv"  # a copy of MEMBERS, which outlasts an interrupted run


class FeatureStore:
    def __init__(self, path: Path, images: str, stimuli: Sequence[str] | None, pool: str) -> None:
        self._folder = OutputFolder(path)
        self._images, self._stimuli, self._pool = images, stimuli, pool
        self._outdated: list[str] = []

    def claim(self, jobs: Sequence[Job]) -> None:
        """Refuse now if these jobs could not be written, or would spoil what is there."""
        members = [job.member(layer) for job in jobs for layer in job.layers]
        _require_distinct(members)
        files = [file for member in members for file in _files(member)]
        self._folder.check([MEMBERS, STIMULI, LISTED, *files])
        if "subject" in self._table(MEMBERS):
            raise InputError(
                f"{self._folder.path / MEMBERS} lists members that another command wrote. Choose "
                "another output folder; `repweave run` takes several tables."
            )
        for record in sorted((self._folder.path / RECORDS).glob("*.json")):
            array, name = _files(record.stem)
            if self._record(record.stem).get("images_sha256", self._images) == self._images:
                continue
            if array not in files and (self._folder.path / array).exists():
                raise InputError(
                    f"{self._folder.path / array} was made from other images, and one folder "
                    "describes one set of them. Choose another output folder, or delete that file."
                )
            self._outdated += [array, name]

    def holds(self, job: Job, layer: str) -> bool:
        """Whether this very member, from these very images, is there and whole."""
        member = job.member(layer)
        record = self._record(member)
        return (
            job.recipe is not None
            and all(record.get(key) == value for key, value in self._identity(job, layer).items())
            and self._folder.holds(_files(member)[0])
        )

    def has_file(self, member: str) -> bool:
        return (self._folder.path / _files(member)[0]).exists()

    @contextmanager
    def adding(self) -> Iterator[Staging]:
        """Members added in this block arrive together. Until `finish`, no table lists them."""
        replaced: list[str] = []
        with self._folder.writing(replacing=replaced) as to:
            staging = Staging(to, len(self._stimuli or ()))
            yield staging
            if not staging.members:  # every model failed, so what was there stays
                return
            replaced += [MEMBERS, STIMULI, *self._outdated]
            (to / RECORDS).mkdir()
            for (job, layer), (array, record) in staging.members.items():
                if self._stimuli is not None and array.rows != len(self._stimuli):
                    raise InputError(f"{array.rows} images came for {len(self._stimuli)} stimuli.")
                record = {"member": job.member(layer), **self._identity(job, layer), **record}
                record |= {"stimuli": array.rows, "units": array.units, "repweave": __version__}
                text = json.dumps(record, indent=1, default=str)
                (to / _files(job.member(layer))[1]).write_text(text + "\n")
        self._outdated = []

    def finish(self, jobs: Sequence[Job]) -> tuple[pd.DataFrame, list[str]]:
        """Make the folder ready for analysis. Gives these jobs' rows, and who else is listed."""
        rows = []
        for job in jobs:
            for layer in job.layers:
                member = job.member(layer)
                record = self._record(member)
                rows.append(
                    {"file": _files(member)[0], "name": member, "family": job.family}
                    | ({} if self._stimuli is None else {"stimuli": STIMULI})
                    | {"model": job.name, "layer": layer, "units": record["units"]}
                )
        table = pd.DataFrame(rows)
        files = set(table["file"])
        kept = [
            dict(row) | {"units": record["units"]}
            for _, row in self._table(LISTED).iterrows()
            if row["file"] not in files
            and (self._folder.path / row["file"]).exists()
            and (record := self._record(Path(row["file"]).stem)).get("images_sha256")
            == self._images
        ]
        with self._folder.writing() as to:
            (to / RECORDS).mkdir()
            for name in (MEMBERS, LISTED):
                write_table(pd.DataFrame([*kept, *rows]), to / name)
            if self._stimuli is not None:
                write_table(pd.DataFrame({"stimulus": list(self._stimuli)}), to / STIMULI)
        return table, [row["name"] for row in kept]

    def _table(self, name: str) -> pd.DataFrame:
        return read_table(self._folder.path / name) if self._folder.holds(name) else pd.DataFrame()

    def _identity(self, job: Job, layer: str) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "images_sha256": self._images,
            "model": job.recipe,
            "layer": layer,
            "pool": self._pool,
        }

    def _record(self, member: str) -> dict[str, Any]:
        name = _files(member)[1]
        if not self._folder.holds(name):
            return {}
        return dict(json.loads((self._folder.path / name).read_text()))


class Staging:
    """Members that grow on disk, batch by batch."""

    def __init__(self, folder: Path, expected_rows: int) -> None:
        self._folder, self._expected_rows = folder, expected_rows
        self.members: dict[tuple[Job, str], tuple[GrowingArray, dict[str, Any]]] = {}

    def append(self, job: Job, found: dict[str, Features], about: dict[str, Any]) -> None:
        for layer, (values, taken_from, pooling) in found.items():
            if (job, layer) not in self.members:
                shape = max(self._expected_rows, len(values)), values.shape[1]
                check_matrix(job.member(layer), shape, values.dtype)
                array = GrowingArray(self._folder / _files(job.member(layer))[0], values.shape[1])
                record = {"taken_from": taken_from, "pooling": pooling, **about}
                self.members[job, layer] = array, record
            self.members[job, layer][0].append(values)

    def discard(self, job: Job) -> None:
        for layer in job.layers:
            if member := self.members.pop((job, layer), None):
                member[0].file.unlink()


class GrowingArray:
    """A .npy file written a few rows at a time. Its header has room for any count of rows."""

    def __init__(self, file: Path, units: int) -> None:
        self.file, self.units, self.rows = file, units, 0
        file.touch()

    def append(self, values: NDArray[np.float32]) -> None:
        if values.shape[1] != self.units:
            raise InputError(
                f"Some images give {self.units} units and others {values.shape[1]}. "
                "Bring them to one size, or use the pool 'mean'."
            )
        self.rows += len(values)
        header = {"descr": "<f4", "fortran_order": False, "shape": (self.rows, self.units)}
        with self.file.open("r+b") as stream:
            np.lib.format.write_array_header_1_0(stream, header)
            stream.seek(0, 2)
            stream.write(np.ascontiguousarray(values, "<f4").data)


def _files(member: str) -> tuple[str, str]:
    stem = re.sub(r"^\W|[^\w.@-]", "_", member)
    return f"{stem}.npy", f"{RECORDS}/{stem}.json"


def _require_distinct(members: Sequence[str]) -> None:
    seen = set()
    for member in members:
        file = _files(member)[0].casefold()  # macOS and Windows ignore case
        if file in seen:
            raise InputError(
                f"Two different models would both be saved as {member!r}. "
                "List them in a roster, and tell them apart in its `name` column."
            )
        seen.add(file)

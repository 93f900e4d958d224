"""Members inside files: which array is meant, its labels, and how its numbers are read again."""

import math
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repweave.cohort import words
from repweave.cohort.arrays import split_frame, unwrap
from repweave.cohort.member import Member, check_matrix, described
from repweave.cohort.rows import RowLabels
from repweave.devices import in_threads
from repweave.errors import InputError, Problems
from repweave.io.files import opening
from repweave.io.formats import NO_PICKLE, Contents, Stored, open_container
from repweave.io.tables import read_stimuli
from repweave.wording import some

LISTED = 40
MAX_UNPACKED_BYTES = 8 * 2**30
HELD_BYTES = 2**30

Stamp = tuple[int, int, int] | None
Fetch = Callable[[], NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Entry:
    """A member as it is listed, before its file is opened."""

    file: Path
    row: dict[str, str]  # of the members table, with a group and a subject
    name: str = ""
    key: str = ""
    stimuli: Path | None = None
    transpose: bool = False


@dataclass(frozen=True, eq=False)
class FileSource:
    """Numbers that are mapped, held in memory, or read again each time."""

    path: Path
    stamp: Stamp
    shape: tuple[int, ...]
    fetch: Fetch

    def read(self) -> NDArray[Any]:
        self.unchanged()
        with opening(self.path):
            values = self.fetch()
        self.unchanged()
        return values

    def unchanged(self) -> bool:
        if _stamp(self.path) != self.stamp:
            raise InputError(
                f"{self.path} was changed or removed after it was read. Read the members again, "
                "once nothing is writing to it."
            )
        return True


class Budget:
    """Memory for the members that are slow to read."""

    def __init__(self) -> None:
        self._left = HELD_BYTES
        self._lock = threading.Lock()

    def grants(self, size: int) -> bool:
        with self._lock:
            if granted := size <= self._left:
                self._left -= size
            return granted


def read_members(entries: Sequence[Entry], problems: Problems) -> list[Member]:
    """The members that can be read, in order. What is wrong with the others is noted."""
    labels: dict[Path | None, RowLabels] = {None: RowLabels()}
    for table in dict.fromkeys(entry.stimuli for entry in entries if entry.stimuli):
        with problems.noting():
            labels[table] = read_stimuli(table)
    by_file = defaultdict(list)
    for entry in entries:
        by_file[entry.file].append(entry)
    budget, members = Budget(), dict[Entry, Member]()
    for found, wrong in in_threads(lambda e: _read_file(e, labels, budget), by_file.values()):
        members |= found
        problems += wrong
    return [members[entry] for entry in entries if entry in members]


def _read_file(
    entries: list[Entry], labels: dict[Path | None, RowLabels], budget: Budget
) -> tuple[dict[Entry, Member], Problems]:
    """The members of one file, which is opened once for them all."""
    path, members, problems = entries[0].file, {}, Problems()
    stamp = _stamp(path)
    with problems.noting(), open_container(path) as contents:
        for entry in entries:
            with problems.noting():
                key = _choose_key(path, contents, entry.key)
                matrix, own = take(path, contents, key, entry.transpose, entry.stimuli is not None)
                if entry.stimuli not in labels:
                    continue  # its stimuli table has been reported
                fetch: Fetch = partial(_read_again, path.absolute(), key, entry.transpose)
                if contents[key].mapped:
                    fetch = partial(_map, contents[key].get, entry.transpose)
                elif budget.grants(matrix.nbytes):
                    fetch = partial(np.asarray, np.ascontiguousarray(matrix))
                source = FileSource(path.absolute(), stamp, matrix.shape, fetch)
                own = own.overridden(labels[entry.stimuli], described(entry.name, str(path)))
                members[entry] = Member.of(entry.name, entry.row, str(path), source, own)
    return members, problems


def _choose_key(path: Path, contents: Contents, key: str) -> str:
    """The array that is meant. Without a key, the file must hold only one."""
    if key:
        found = [key] if key in contents else [k for k in contents if _parts(k) == _parts(key)]
        complaint = f"has no array {key!r}"
    else:
        found = [k for k, each in contents.items() if _is_data(each) and not _names_stimuli(k)]
        found = list(contents) if len(contents) == 1 else found
        complaint = "holds several arrays" if found else "holds no matrix"
    if len(found) == 1:
        return found[0]
    if list(contents) == [""]:
        raise InputError(f"{path} holds one array, with no name. Leave its key ({key}) empty.")
    if not contents:
        raise InputError(f"{path} holds no array of numbers.")
    by_size = sorted(contents.items(), key=lambda item: not _is_data(item[1]))
    listing = (f"{k} ({' x '.join(map(str, each.shape)) or 'one value'})" for k, each in by_size)
    raise InputError(
        f"{path} {complaint}. Name one of these in the members table's key column: "
        f"{some(listing, LISTED)}."
    )


def matrix_keys(contents: Contents) -> list[str]:
    """The keys of the arrays that could be members."""
    return [
        key
        for key, each in contents.items()
        if _is_data(each) and len(each.shape) == 2 and min(each.shape) > 1
    ]


def take(
    path: Path, contents: Contents, key: str, transpose: bool, ids_given: bool
) -> tuple[NDArray[Any], RowLabels]:
    """One array and its own labels. Its shape is held to the limits before it is read."""
    stored, where = contents[key], f"{path} (array {key!r})" if key else str(path)
    if stored.dtype.hasobject:
        raise InputError(f"{where} {NO_PICKLE}")
    if stored.shape:  # a text file's is not known yet
        check_matrix(where, stored.shape[:: -1 if transpose else 1], stored.dtype)
    size = math.prod(stored.shape) * stored.dtype.itemsize
    if not stored.mapped and size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{where} unpacks to {size / 2**30:,.0f} GiB, and the limit is "
            f"{MAX_UNPACKED_BYTES // 2**30} GiB. Save it as .npy, which is read in parts."
        )
    value = stored.get()
    if transpose:
        value = (split_frame(value, where)[0] if hasattr(value, "columns") else value).T
    matrix, labels = unwrap(value, where, ids_given=ids_given)
    if labels.ids is None and (beside := _ids_beside(contents, key)):
        if not beside.dtype.hasobject:
            labels = RowLabels.given(np.asarray(beside.get()).ravel().tolist(), None, where)
        elif not ids_given:
            raise InputError(
                f"{path} holds its stimulus ids as pickled objects, which are never loaded. Save "
                "them as text, with np.array(ids, dtype=str), or give a stimuli table."
            )
    return matrix, labels


def _ids_beside(contents: Contents, key: str) -> Stored | None:
    """The nearest list named like "stimulus" that is as long as an axis of this array."""
    for other in sorted(filter(_names_stimuli, contents), key=lambda other: -other.count("/")):
        stored, folder = contents[other], other.rpartition("/")[0]
        near = other != key and (not folder or key.startswith(f"{folder}/"))
        length = math.prod(stored.shape)
        if near and length in stored.shape and length in contents[key].shape:
            return stored
    return None


def _is_data(stored: Stored) -> bool:
    return stored.dtype.kind in "biufc" and math.prod(stored.shape) > 1


def _names_stimuli(key: str) -> bool:
    return words.word(key.rpartition("/")[2]) in words.STIMULUS


def _parts(key: str) -> list[str]:
    """A key, whether written B/2/betas, /B/2/betas or B(2).betas."""
    return re.findall(r"[^/.(){}\s]+", key.casefold())


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _map(get: Fetch, transpose: bool) -> NDArray[Any]:
    return np.asarray(get().T if transpose else get())


def _read_again(path: Path, key: str, transpose: bool) -> NDArray[Any]:
    with open_container(path) as contents:
        return take(path, contents, key, transpose, ids_given=True)[0]

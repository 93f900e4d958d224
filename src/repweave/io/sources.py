"""Members that live in files: mapped, held in memory, or read again each time."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repweave.errors import InputError
from repweave.io.containers import take
from repweave.io.files import opening
from repweave.io.formats import open_container
from repweave.io.formats.stored import Stored

HELD_BYTES = 2**30

Stamp = tuple[int, int, int] | None
Fetch = Callable[[], NDArray[Any]]


@dataclass(frozen=True, eq=False)
class FileSource:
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
        if stamp_of(self.path) != self.stamp:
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


def fetcher(
    path: Path, key: str, transpose: bool, stored: Stored, values: NDArray[Any], budget: Budget
) -> Fetch:
    """The cheapest way to get these values again."""
    if stored.mapped:
        return partial(_map, stored.get, transpose)
    if budget.grants(values.nbytes):
        return partial(np.asarray, np.ascontiguousarray(values))
    return partial(_read_again, path.absolute(), key, transpose)


def stamp_of(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _map(get: Fetch, transpose: bool) -> NDArray[Any]:
    return np.asarray(get().T if transpose else get())


def _read_again(path: Path, key: str, transpose: bool) -> NDArray[Any]:
    with open_container(path) as contents:
        return take(path, contents, key, transpose, ids_given=True).values

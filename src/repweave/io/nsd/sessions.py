"""NSD's session files: the wanted units, z-scored over all trials, and kept for next time."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from repweave.cohort.rows import Index
from repweave.devices import in_threads
from repweave.errors import InputError
from repweave.io.files import opening
from repweave.io.images import READERS, Values, open_scan
from repweave.progress import progress_bar

TRIALS = 750  # in a session
INT16_SCALE = 300  # NSD stores percent signal change times this, except in fsaverage
BLOCK_UNITS = 512  # so that a block in double precision stays in the processor's cache
SLAB_UNITS = 8192
READING_BYTES = 2 << 30  # for the sessions being read at one time
CACHE_VERSION = 1


@dataclass(frozen=True, eq=False)
class SessionFile:
    path: Path
    shape: tuple[int, ...]  # of the atlas: (X, Y, Z) or (vertices,)
    units: Index  # ascending places on that grid
    trials: Index
    zscore: bool

    @cached_property
    def key(self) -> str:
        """A name that starts with the subject's, and changes whenever `responses` could."""
        stat = self.path.stat()
        facts = (CACHE_VERSION, self.path.resolve(), stat.st_size, stat.st_mtime_ns, self.zscore)
        digest = hashlib.sha256(repr((facts, self.shape, len(self.units))).encode())
        digest.update(self.units.tobytes() + self.trials.tobytes())
        return f"{self.path.parents[2].name}_{digest.hexdigest()[:32]}.npy"

    def check(self) -> None:
        if self.path.suffix == ".hdf5":
            with opening(self.path), h5py.File(self.path, "r") as file:
                found = file["betas"].shape[::-1]  # MATLAB wrote it, so the axes are reversed
        else:
            scan = open_scan(self.path)
            found = (*next(iter(scan.grids.values())).shape, scan.n_maps)
        if found != (*self.shape, TRIALS):
            raise InputError(
                f"{self.path} has the shape {found}, but this subject's regions and a session of "
                f"{TRIALS} trials need {(*self.shape, TRIALS)}. Is it another subject's or space's?"
            )

    def responses(self) -> Values:
        """Trials x units, with NaN for the units that have no data in this session."""
        stored = self._read()
        out = np.empty((len(self.trials), len(self.units)), np.float32)
        for start in range(0, len(self.units), BLOCK_UNITS):
            units = slice(start, start + BLOCK_UNITS)
            block = stored[:, units].astype(np.float64)
            spread = block.std(axis=0)
            spread[spread == 0] = np.nan  # outside the scan, NSD's integer files hold zeros
            if self.zscore:
                out[:, units] = (block[self.trials] - block.mean(axis=0)) / spread
            else:
                scale = 1 if self.path.suffix == ".mgh" else INT16_SCALE
                out[:, units] = np.where(np.isnan(spread), np.nan, block[self.trials] / scale)
        return out

    def is_kept(self, cache: Path) -> bool:
        try:
            np.load(cache / self.key, mmap_mode="r")
        except (OSError, ValueError, EOFError):
            return False
        return True

    def keep(self, cache: Path) -> None:
        responses, unfinished = self.responses(), cache / "unfinished" / self.key
        with unfinished.open("wb") as stream:
            np.save(stream, responses)
            stream.flush()
            os.fsync(stream.fileno())
        unfinished.replace(cache / self.key)

    def _read(self) -> NDArray[Any]:
        if self.path.suffix != ".hdf5":
            return open_scan(self.path).read(self.units)
        with opening(self.path), h5py.File(self.path, "r") as file:
            return _read_hdf5(file["betas"], self.units)


@dataclass(frozen=True, eq=False)
class Side:
    """One of a subject's series of files: a hemisphere, or the whole volume."""

    files: list[SessionFile]
    columns: dict[str, Index]  # of each region, among the units that are read


def keep_sessions(
    files: list[SessionFile], cache: Path, workers: int | None, progress: bool
) -> None:
    shutil.rmtree(cache / "unfinished", ignore_errors=True)
    (cache / "unfinished").mkdir(parents=True)
    waiting = [file for file in files if not file.is_kept(cache)]
    for file in waiting:
        file.check()
    largest = max((len(file.units) * TRIALS * 5 for file in waiting), default=1)
    workers = max(1, min(workers or READERS, READING_BYTES // largest))
    title = f"Reading {len(waiting)} of {len(files)} session files"
    with progress_bar(title, len(waiting), show=progress) as advance:

        def keep(file: SessionFile) -> None:
            file.keep(cache)
            advance(1)

        in_threads(keep, waiting, workers)


def assemble(sides: list[Side], rows: Index, cache: Path) -> Iterator[tuple[str, Values]]:
    """Each region, the left hemisphere first. `rows` says where each trial in turn belongs."""
    for name in sides[0].columns:
        edges = np.cumsum([0, *(len(side.columns[name]) for side in sides)])
        responses = np.empty((len(rows), edges[-1]), np.float32)
        for side, left, right in zip(sides, edges, edges[1:], strict=False):
            done = 0
            for file in side.files:
                piece = np.load(cache / file.key, mmap_mode="r")[:, side.columns[name]]
                responses[rows[done : done + len(piece)], left:right] = piece
                done += len(piece)
        yield name, responses


def _read_hdf5(betas: Any, units: Index) -> NDArray[Any]:
    """With the axes reversed, NumPy's flat index is the place on the grid."""
    grid = betas.shape[1:]
    series = np.empty((len(units), TRIALS), betas.dtype)
    if (
        betas.chunks == (TRIALS, *[1] * len(grid))
        and not betas.id.get_create_plist().get_nfilters()
    ):
        # As released, a unit is one plain chunk; taking it whole skips HDF5's slow selections.
        corners = np.column_stack([np.zeros_like(units), *np.unravel_index(units, grid)]).tolist()
        with suppress(RuntimeError, OSError):  # in a sparse copy, some chunks were never written
            for corner, row in zip(corners, series.view(np.uint8), strict=True):
                betas.id.read_direct_chunk(tuple(corner), out=row)
            return series.T
    step = max(1, SLAB_UNITS // prod(grid[1:]))
    slabs, within = np.divmod(units, step * prod(grid[1:]))
    for slab in np.unique(slabs).tolist():
        values = betas[:, slab * step : (slab + 1) * step].reshape(TRIALS, -1)
        series[slabs == slab] = values[:, within[slabs == slab]].T
    return series.T

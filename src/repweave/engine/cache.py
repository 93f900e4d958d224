"""Finished scores on disk, found by the members' content and the metric's settings.

Each file is written once, by rename, under the hash of its own bytes. So runs can share a
folder, and a damaged file is recognised and its scores computed again.
"""

from __future__ import annotations

import hashlib
import os
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from repweave.metrics import Metric, Rows
from repweave.metrics.registry import fingerprint

ENTRY = np.dtype([("source", "S32"), ("target", "S32"), ("values", "<f8", 2)])


class Cache:
    def __init__(self, folder: str | os.PathLike[str], digests: Sequence[str], rows: Rows) -> None:
        self.folder, self.rows = Path(folder).expanduser(), rows
        self.keys = np.array([digest[:32] for digest in digests], "S32")

    def read(self, metric: Metric) -> NDArray[np.float64]:
        """Source x target x (score, chance), with NaN for what is not known."""
        distinct, positions = np.unique(self.keys, return_inverse=True)
        known = np.full((len(distinct), len(distinct), 2), np.nan)
        entries = self._entries(metric)
        ours = np.isin(entries["source"], distinct) & np.isin(entries["target"], distinct)
        with_chance = np.isfinite(entries["values"][:, 1])
        for part in (entries[ours & ~with_chance], entries[ours & with_chance]):
            cells = distinct.searchsorted(part["source"]), distinct.searchsorted(part["target"])
            known[cells] = part["values"]
        return known[np.ix_(positions, positions)]

    def write(
        self,
        metric: Metric,
        sources: Sequence[int],
        targets: Sequence[int],
        values: NDArray[np.float64],
    ) -> None:
        if metric.version is None:
            return
        entries = np.empty(len(values), ENTRY)
        entries["source"], entries["target"] = self.keys[[sources, targets]]
        entries["values"] = values
        content, shelf = entries.tobytes(), self._shelf(metric)
        shelf.mkdir(parents=True, exist_ok=True)
        draft = shelf / f"{uuid.uuid4().hex}.draft"
        try:
            draft.write_bytes(content)
            draft.replace(shelf / f"{_hash(content)}.scores")
        finally:
            draft.unlink(missing_ok=True)

    def _entries(self, metric: Metric) -> NDArray[np.void]:
        files = [] if metric.version is None else sorted(self._shelf(metric).glob("*.scores"))
        whole = [content for file in files if _hash(content := file.read_bytes()) == file.stem]
        return np.frombuffer(b"".join(whole), ENTRY)

    def _shelf(self, metric: Metric) -> Path:
        return self.folder / _hash(fingerprint(metric) + repr(self.rows).encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]

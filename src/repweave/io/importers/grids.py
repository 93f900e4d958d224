"""Where a file's values lie: on a volume or on a surface."""

from __future__ import annotations

import re
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

VOLUME = "volume"
SURFACE = "surface"  # of a hemisphere that the file does not state; else "left" or "right"

# The surer spelling comes first: lh.right.mgh is the left hemisphere's response to "right".
SIDE_WORDS = [
    re.compile(rf"(?<![A-Za-z0-9])(?:(?P<left>{left})|(?P<right>{right}))(?![A-Za-z0-9])")
    for left, right in [("(?i:lh|hemi-l)", "(?i:rh|hemi-r)"), ("L|(?i:left)", "R|(?i:right)")]
]

Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Grid:
    """A place is a vertex number, or a voxel's flat index with x running fastest."""

    shape: tuple[int, ...]
    affine: NDArray[np.float64] | None = None
    placed: bool = False  # whether the header states the affine, which is otherwise a guess
    stored: tuple[Indices, Indices] | None = None  # CIFTI: the places held, and their columns

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def identity(self) -> tuple[object, ...]:
        return self.shape, self.placed, None if self.affine is None else self.affine.tobytes()

    def stored_places(self) -> Indices:
        return np.arange(self.size) if self.stored is None else self.stored[0]

    def columns(self, places: Indices) -> Indices:
        """Where in one of the file's maps these places are, leaving out those that it lacks."""
        if self.stored is None:
            return places
        lookup = np.full(self.size, -1)
        lookup[self.stored[0]] = self.stored[1]
        columns = lookup[places]
        return columns[columns >= 0]

    def coincides(self, other: Grid) -> bool:
        if self.affine is None or other.affine is None:
            return self.shape == other.shape
        # Headers hold affines in single precision, and tools round them differently.
        return self.shape == other.shape and np.allclose(self.affine, other.affine, 0, 1e-3)

    def __str__(self) -> str:
        if self.affine is None:
            return f"{self.size:,} vertices"
        steps = np.linalg.norm(self.affine[:3, :3], axis=0)
        return (
            f"{' x '.join(map(str, self.shape))} voxels of "
            f"{' x '.join(f'{step:.3g}' for step in steps)} mm, the first at "
            f"({', '.join(f'{mm:g}' for mm in self.affine[:3, 3])})"
        )


def split_side(name: str) -> tuple[str | None, str]:
    """The hemisphere in a name such as lh.V1 or sub-01_hemi-R_betas, and the name without it."""
    for words in SIDE_WORDS:
        matches = list(words.finditer(name))
        if len({match.lastgroup for match in matches}) == 1:
            before, after = name[: matches[0].start()], name[matches[0].end() :]
            return matches[0].lastgroup, before[:-1] + after if before else after[1:]
    return None, name


def side_of(path: Path) -> str:
    return split_side(path.name)[0] or split_side(path.parent.name)[0] or SURFACE


def places_by_label(labels: NDArray[np.generic]) -> dict[int, Indices]:
    """Each label's places, in the order in which NumPy's `data[labels == label]` gives them."""
    flat = np.rint(np.nan_to_num(labels, nan=-1)).astype(np.int64).ravel()
    labelled = np.flatnonzero(flat >= 0)
    labelled = labelled[np.argsort(flat[labelled], kind="stable")]
    values, starts = np.unique(flat[labelled], return_index=True)
    places = np.ravel_multi_index(np.unravel_index(labelled, labels.shape), labels.shape, order="F")
    return dict(zip(values.tolist(), np.split(places, starts[1:]), strict=False))

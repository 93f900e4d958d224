"""Members that hold the same responses twice, found before anything is scored.

A copy may have been rounded, rescaled, z-scored, reordered or rotated on the way. Independent
members are never this close, because each has noise or features of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from repweave.cohort import Member
from repweave.matrices import Floats, Mask

SAMPLED_ROWS = 64
PROBES = 8  # the units of each member that are looked for in the others
SAME_UNIT = 1e-3  # 1 − |r|
SAME_GEOMETRY = 5e-7  # 1 − cosine, which is a relative difference of 0.001


class Copy(NamedTuple):
    first: int
    second: int
    whole: bool  # if not, one has units that the other lacks, as overlapping regions do


def near_copies(members: Sequence[Member], n_rows: int) -> list[Copy]:
    """The pairs with the same geometry, or in which most units of each are in the other."""
    rows = np.linspace(0, n_rows - 1, min(n_rows, SAMPLED_ROWS)).round().astype(np.intp)
    grams, probes, tolerances = zip(
        *(_fingerprint(_centred(m, rows)) for m in members), strict=True
    )
    same_geometry = np.stack(grams) @ np.stack(grams).T > 1 - SAME_GEOMETRY

    all_probes, tolerance = np.hstack(probes).T, np.concatenate(tolerances)
    found = np.stack([_gaps(all_probes, _unit(_centred(m, rows))) < tolerance for m in members])
    holds: Mask = found.reshape(len(members), -1, PROBES).mean(axis=2) >= 0.75
    pairs = np.argwhere(np.triu(same_geometry | holds & holds.T, 1)).tolist()
    return [Copy(i, j, members[i].units == members[j].units) for i, j in pairs]


def _fingerprint(x: Floats) -> tuple[Floats, Floats, Floats]:
    """The Gram matrix, some units, and how close another unit must come to each to be its copy."""
    units = _unit(x)
    chosen = np.linspace(0, x.shape[1] - 1, PROBES).round().astype(np.intp)
    r = np.abs(units[:, chosen].T @ units)
    r[np.arange(PROBES), chosen] = 0
    # Where a member's own units are much alike, a stranger's may be too. A copy is far closer.
    tolerance = np.minimum(SAME_UNIT, (1 - r.max(axis=1)) / 10 - 1e-6)
    return _unit((x @ x.T).reshape(-1, 1))[:, 0], units[:, chosen], tolerance


def _gaps(probes: Floats, units: Floats) -> Floats:
    """1 − |r| between each probe and the unit that is most like it."""
    step = max(1, 2**20 // len(probes))
    strips = (units[:, start : start + step] for start in range(0, units.shape[1], step))
    return np.asarray(1 - np.max([np.abs(strip.T @ probes.T).max(axis=0) for strip in strips], 0))


def _centred(member: Member, rows: np.ndarray) -> Floats:
    x = member.sample(rows).astype(float)
    x -= x[0]  # so that a unit that is constant in these rows is exactly 0
    x -= x.mean(axis=0)
    return np.asarray(x / (np.abs(x).max() or 1))


def _unit(columns: Floats) -> Floats:
    lengths = np.linalg.norm(columns, axis=0)
    return np.asarray(columns / np.where(lengths > 0, lengths, 1))

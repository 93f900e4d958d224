"""Dependence that nobody declared: parts of one network, and copies of the same responses."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from repweave.cohort import Member, column_labels
from repweave.matrices import Floats
from repweave.wording import quoted, some

_PARTS = "layer|step|epoch|checkpoint|ckpt|iteration|iter|stage|block|depth"
_TOTALS = {"n", "num", "number", "total", "max", "best"}  # as in n_layers, which is no part
_PART_IN_NAME = re.compile(
    rf"(?<![a-z])({_PARTS}|conv|fc|pool|feature|l)s?[-_. ]?\d+([._]\d+)*|@.+", re.IGNORECASE
)

SAMPLED_ROWS = 64
PROBES = 8  # the units of each member that are looked for in the others
SAME_UNIT = 1e-3  # 1 − |r|
SAME_GEOMETRY = 3e-4  # the typical relative difference between two members' squared distances


def signs_of_parts(table: pd.DataFrame) -> Iterator[str]:
    """Each reason to think that some of these members are layers or checkpoints of one network."""
    for column in table.columns:
        words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", column)]
        is_part = any(re.fullmatch(f"({_PARTS})s?", word) for word in words)
        varies = is_part and len(set(column_labels(table, column)) - {""}) > 1
        if varies and _TOTALS.isdisjoint(words):
            yield f"The members table has a column {column!r}"
    if {"file", "key"} <= set(table.columns):
        keyed = table[table["key"] != ""]
        if (keys := keyed["key"][keyed.duplicated("file", keep=False)]).duplicated().any():
            yield f"Several files hold the arrays {quoted(keys.unique())}"
    stems = defaultdict(list)
    for name in filter(_PART_IN_NAME.search, map(str, table.index)):
        stems[_PART_IN_NAME.sub("", name)].append(repr(name))
    yield from (f"There are members {some(alike)}" for alike in stems.values() if alike[1:])


class Copy(NamedTuple):
    first: int
    second: int
    whole: bool  # if not, one has units that the other lacks, as overlapping regions do


def near_copies(members: Sequence[Member], n_rows: int) -> list[Copy]:
    """The pairs with the same geometry, or in which most units of each are in the other.

    A copy may have been rounded, rescaled, z-scored, reordered or rotated on the way. Independent
    members are never this close, because each has noise or features of its own.
    """
    rows = np.linspace(0, n_rows - 1, min(n_rows, SAMPLED_ROWS)).round().astype(np.intp)
    samples = (_centred(member, rows) for member in members)
    logs, probes, tolerances = zip(
        *((_log_distances(x), *_probes(x)) for x in samples), strict=True
    )
    distances = np.stack(logs)
    products = distances @ distances.T / len(logs[0])
    same_geometry = products.diagonal() + products.diagonal()[:, None] - 2 * products
    same_geometry = same_geometry < SAME_GEOMETRY**2

    all_probes, tolerance = np.hstack(probes), np.concatenate(tolerances)
    found = np.stack([_gaps(all_probes, _unit(_centred(m, rows))) < tolerance for m in members])
    holds = found.reshape(len(members), -1, PROBES).mean(axis=2) >= 0.75
    pairs = np.argwhere(np.triu(same_geometry | holds & holds.T, 1)).tolist()
    return [Copy(i, j, members[i].units == members[j].units) for i, j in pairs]


def _log_distances(x: Floats) -> Floats:
    """In logarithms no extreme stimulus or unit outweighs the rest. NaN if most rows are equal."""
    gram = x @ x.T
    squared = (gram.diagonal() + gram.diagonal()[:, None] - 2 * gram)[np.triu_indices(len(x), 1)]
    if np.median(squared) <= (floor := 1e-12 * squared.max()):
        return np.full_like(squared, np.nan)
    logs = np.log(np.maximum(squared, floor))
    return np.asarray(logs - logs.mean())


def _probes(x: Floats) -> tuple[Floats, Floats]:
    """Some units, and how close another unit must come to each to be its copy."""
    units = _unit(x)
    chosen = np.linspace(0, x.shape[1] - 1, PROBES).round().astype(np.intp)
    r = np.abs(units[:, chosen].T @ units)
    r[np.arange(PROBES), chosen] = 0
    # Where a member's own units are much alike, a stranger's may be too. A copy is far closer.
    return units[:, chosen], np.minimum(SAME_UNIT, (1 - r.max(axis=1)) / 10 - 1e-6)


def _gaps(probes: Floats, units: Floats) -> Floats:
    """1 − |r| between each probe and the unit that is most like it."""
    step = max(1, 2**20 // probes.shape[1])
    strips = (units[:, start : start + step] for start in range(0, units.shape[1], step))
    return np.asarray(1 - np.max([np.abs(strip.T @ probes).max(axis=0) for strip in strips], 0))


def _centred(member: Member, rows: np.ndarray) -> Floats:
    x = member.sample(rows).astype(float)
    x -= x[0]  # so that a unit that is constant in these rows is exactly 0
    x -= x.mean(axis=0)
    return np.asarray(x / (np.abs(x).max() or 1))


def _unit(columns: Floats) -> Floats:
    lengths = np.linalg.norm(columns, axis=0)
    return np.asarray(columns / np.where(lengths > 0, lengths, 1))

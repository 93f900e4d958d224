"""The stop for rows that follow on from one another, and so may be time points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from repweave.cohort.member import Member, side_by_side
from repweave.errors import InputError

SAMPLED_UNITS = 256


def refuse_smooth_rows(members: Sequence[Member]) -> None:
    smoothness = float(np.median(side_by_side(lag_one_autocorrelation, members)))
    if smoothness > max(0.15, 3 / np.sqrt(len(members[0].picks))):
        raise InputError(
            f"Neighbouring rows are alike (lag-1 autocorrelation {smoothness:.2f}), so they may be "
            "time points, or stimuli sorted by category. Unrelated series look similar unless they "
            'are treated as time. Say which: --rows time or --rows stimuli (in Python, rows="time" '
            'or rows="stimuli"). Or the matrices are transposed, and these '
            f"{len(members[0].picks):,} rows are neighbouring voxels or other units: then write "
            "yes in a column 'transpose' of the members table (in Python, pass array.T)."
        )


def lag_one_autocorrelation(member: Member) -> float:
    """The mean over evenly spaced units."""
    step = -(-member.units // SAMPLED_UNITS)
    x = replace(member, columns=member.used_columns[::step]).load().astype(np.float64)
    x -= x.mean(axis=0)
    x /= np.abs(x).max(axis=0)  # so that no square overflows
    return float(np.mean(np.einsum("ij,ij->j", x[1:], x[:-1]) / np.einsum("ij,ij->j", x, x)))

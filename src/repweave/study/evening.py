"""A copy of the cohort in which the groups cannot differ by size, nor by smoothness in time.

More units average out more noise, and smooth series resemble each other more by chance. Either
can separate groups that hold one and the same representation, or none.
"""

import numpy as np
import pandas as pd
from scipy.fft import dct, idct

from repweave.analysis.matrices import Floats
from repweave.cohort import Cohort, Member
from repweave.engine import FEWEST_STIMULI

UNEQUAL_SIZE = 1.1
MOST_EQUAL_UNITS = 256
LONGEST_MARGIN = 50


def size_ratio(groups: object, units: object) -> float:
    """How many times more units the widest group's members typically have than the narrowest's."""
    typical = pd.DataFrame({"group": groups, "units": units}).groupby("group")["units"].median()
    return float(typical.max() / typical.min())


def evened(cohort: Cohort) -> Cohort | None:
    """None if there is nothing to even out."""
    units = [member.units for member in cohort.members]
    if cohort.rows != "time" and size_ratio(cohort.groups, units) < UNEQUAL_SIZE:
        return None
    cut = cohort.cut(min(*units, MOST_EQUAL_UNITS))
    return _equally_smooth(cut) if cohort.rows == "time" else cut


def _equally_smooth(cohort: Cohort) -> Cohort:
    """Every member, filtered to the median of the members' amplitude spectra."""
    spectra = np.array([_spectrum(member) for member in cohort.members])
    gains = np.median(spectra, axis=0) / np.maximum(spectra, 1e-12)
    arrays = {
        member.name: idct(_cosines(member) * gain[:, None], axis=0).astype(np.float32)
        for member, gain in zip(cohort.members, gains, strict=True)
    }
    even = Cohort(arrays, cohort.groups, cohort.subjects, blocks=cohort.blocks, rows="time")
    # A filter leaves its mark on a series' ends, the same mark on members that were alike before.
    n = cohort.n_stimuli
    margin = min(n // 10, LONGEST_MARGIN, (n - FEWEST_STIMULI) // 2)
    return even.take(np.arange(margin, n - margin))


def _spectrum(member: Member) -> Floats:
    return np.asarray(np.linalg.norm(_cosines(member), axis=1))


def _cosines(member: Member) -> Floats:
    """Unlike Fourier's, the cosine transform does not join a series' end to its start."""
    values = member.load().astype(float)
    values -= values.mean(axis=0)
    values /= np.abs(values).max()  # so that squares neither overflow nor vanish
    return np.asarray(dct(values / np.linalg.norm(values), axis=0))

"""Small cohorts with a known answer, for tests of whole studies."""

import numpy as np
import pandas as pd

import repweave as rw
from repweave.design import Design

TWO = ["rsa", "cka"]


def cohort(n_subjects=5, units=(12, 12, 12), effect=1.0, n_stimuli=64, seed=0, **options):
    """Every subject holds every group. Groups share six features, and each adds its own."""
    random = np.random.default_rng(seed)
    common, *own = random.normal(size=(1 + len(units), n_stimuli, 6))
    arrays, groups, subjects = {}, [], []
    for subject in range(n_subjects):
        for group, width in enumerate(units):
            signal = (common + effect * own[group]) @ random.normal(size=(6, width)) / 6**0.5
            arrays[f"s{subject}_g{group}"] = signal + random.normal(size=signal.shape)
            groups.append(f"g{group}")
            subjects.append(f"s{subject}")
    return rw.Cohort(
        arrays, **{"groups": groups, "subjects": subjects, "rows": "stimuli"} | options
    )


def design_of(groups, subjects=None, *, related=None, within=None, **columns):
    """Each column has a label for each member. A space, None or -1 is none."""
    columns = {"group": groups, "subject": subjects} | columns
    table = {
        name: ["" if label in (" ", None, -1) else str(label) for label in labels]
        for name, labels in columns.items()
        if labels is not None
    }
    return Design.of(pd.DataFrame({"subject": ""} | table), related=related, within=within)


def kin_of(subjects):
    return design_of(subjects, subjects).kin


def arrays_of(cohort):
    return {member.name: member.load() for member in cohort.members}

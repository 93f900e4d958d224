"""Whether a cohort can be analysed as asked, settled before any long work."""

import numpy as np

from repweave.analysis.fusion import MU
from repweave.analysis.inference.methods import Recipe
from repweave.analysis.labelled import check_settings
from repweave.analysis.matrices import comparable, encode
from repweave.cohort import Cohort
from repweave.engine import Metrics, choose_metrics
from repweave.errors import InputError
from repweave.study.stimuli import check_halves, check_repeats
from repweave.wording import some


def check_design(
    cohort: Cohort,
    *,
    paper: bool = False,
    metrics: Metrics = None,
    k: int | None = None,
    mu: float | None = None,
    stimulus_intervals: bool = False,
    reliability: bool = False,
) -> None:
    """Raise InputError if `analyse` could not do this. The cohort's rows must be settled."""
    _check_groups(cohort)
    chosen, _ = choose_metrics(metrics, cohort)
    _check_metrics([metric.name for metric in chosen])
    n_members = len(cohort)
    neighbours = Recipe(paper).neighbours(n_members) if k is None else k
    check_settings(n_members, neighbours, MU if mu is None else mu)
    if stimulus_intervals:
        check_halves(cohort, chosen)
    if reliability:
        check_repeats(cohort, chosen)


def lone_groups(cohort: Cohort) -> list[str]:
    """The groups that have no two members to compare with each other."""
    groups = encode(cohort.groups)
    within = comparable(encode(cohort.subjects)) & (groups[:, None] == groups)
    paired = set(groups[within.any(axis=1)])
    return [name for code, name in enumerate(group_names(cohort)) if code not in paired]


def group_names(cohort: Cohort) -> list[str]:
    """In order of first appearance, as their codes are."""
    return [group for group in dict.fromkeys(cohort.groups) if group]


def _check_groups(cohort: Cohort) -> None:
    ungrouped = [member.name for member in cohort.members if not member.group]
    if ungrouped:
        fault = f"There is no group for {listed(ungrouped)}"
        raise InputError(
            f"{fault if any(cohort.groups) else 'No member has a group'}. The analysis asks how "
            "well groups (regions, model families) separate, so every member needs one: list the "
            "files in a table with the columns `file` and `group`, or in Python pass groups=. "
            "For scores alone, use repweave.compare."
        )
    names, lone = group_names(cohort), lone_groups(cohort)
    if len(names) < 2:
        raise InputError(
            f"All members are in the group {names[0]!r}, but the analysis needs at least 2 groups "
            "of 2 members. For scores alone, use repweave.compare."
        )
    if len(names) - len(lone) < 2:
        sizes = np.bincount(encode(cohort.groups))
        one_subject = [name for name in lone if sizes[names.index(name)] > 1]
        single = [name for name in lone if name not in one_subject]
        causes = [f"There is only one member in {listed(single)}."] if single else []
        if one_subject:
            causes.append(
                f"In {listed(one_subject)} the members all come from one subject, and pairs within "
                "a subject are left out because they share its noise."
            )
        raise InputError(
            "The analysis needs at least 2 groups of 2 members that can be compared. "
            f"{' '.join(causes)} Add members, or for scores alone use repweave.compare."
        )


def _check_metrics(names: list[str]) -> None:
    if len(names) < 2:
        raise InputError(
            f"Fusion needs at least two metrics, and got only {listed(names)}. "
            "Add another, or for one metric's scores use repweave.compare."
        )
    if taken := [name for name in names if name in (*Recipe().fusions, "fused")]:
        raise InputError(f"{listed(taken)} is the name of a fusion method. Rename the metric.")


def listed(names: list[str]) -> str:
    return some(map(repr, names))

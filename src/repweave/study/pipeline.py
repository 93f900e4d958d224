"""The analysis of a cohort, from its scores to its verdict."""

import json
import os
import platform
from collections.abc import Iterable
from dataclasses import is_dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from repweave import __version__
from repweave.analysis.fusion import MU, ROUNDS
from repweave.analysis.inference.halves import SPLITS
from repweave.analysis.inference.jackknife import FEWEST_UNITS, Folds
from repweave.analysis.inference.methods import Recipe
from repweave.analysis.inference.relabelling import Scheme
from repweave.analysis.matching import match
from repweave.cohort import Cohort
from repweave.engine import Execution, Metrics, choose_metrics, estimate
from repweave.errors import InputError
from repweave.metrics import Metric
from repweave.progress import progress_bar
from repweave.results import Results
from repweave.study import parts, stimuli
from repweave.study.design import check_design, group_names, listed, lone_groups
from repweave.study.procedure import Procedure
from repweave.study.significance import controlled_significance, originals
from repweave.study.storage import FORMAT_VERSION
from repweave.study.study import Study
from repweave.study.verdict import verdict


def analyse(
    cohort: Cohort,
    *,
    paper: bool = False,
    metrics: Metrics = None,
    rows: str | None = None,
    k: int | None = None,
    mu: float | None = None,
    stimulus_intervals: bool = False,
    reliability: bool = False,
    workers: int | None = None,
    device: str = "cpu",
    scheduler: Any = None,
    cache: str | os.PathLike[str] | None = None,
    progress: bool = False,
    command: str = "",
    members: Iterable[str] = (),
) -> Study:
    """Score every pair of members, fuse the metrics, and test whether the groups separate.

    `paper=True` follows the paper's recipe: raw scores, its fusion, and no control for size.
    `rows` is "stimuli" or "time". `k` and `mu` are the settings of the paper's fusion.
    `stimulus_intervals` and `reliability` (which needs repeated stimuli) cost new scores.
    `workers`, `device`, `scheduler` and `cache` say where to compute, and change no result.
    `command` and `members` (the tables that were read) are only recorded.
    """
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"analyse takes a Cohort, not a {type(cohort).__name__}. Make one with "
            "repweave.read(table) or repweave.Cohort(arrays, groups=...)."
        )
    cohort = cohort.with_rows(rows)
    chosen, left_out = choose_metrics(metrics, cohort)
    check_design(
        cohort,
        paper=paper,
        metrics=chosen,
        k=k,
        mu=mu,
        stimulus_intervals=stimulus_intervals,
        reliability=reliability,
    )
    estimate(cohort, chosen, not paper)
    execution = Execution(workers, device, scheduler, cache, progress)
    procedure = Procedure(chosen, Recipe(paper, k, MU if mu is None else mu), execution)

    scores = procedure.score(cohort)
    methods = procedure.methods(cohort, scores)
    tested = originals(cohort)
    scheme = Scheme.of(methods.groups[tested], methods.subjects[tested])
    folds = Folds.of(methods.groups, methods.subjects)
    found = [parts.separability(methods)]
    found.append(controlled_significance(cohort, methods, tested, scheme, procedure))
    # The controls take about as long as the folds.
    with progress_bar("Intervals and controls", 2 * len(folds), show=progress) as advance:
        found += [parts.resampling(methods, folds, advance), parts.fusion_controls(methods)]
    found.append(parts.structure(methods))
    names = [metric.name for metric in chosen]
    found.append(match(methods.views, names, cohort.names, cohort.groups, cohort.subjects))
    if not paper:
        found.append(parts.raw_maps(scores["score"].to_numpy(), methods.subjects))
    if stimulus_intervals:
        found.append(stimuli.stimulus_intervals(cohort, scores, methods, procedure))
    if reliability:
        found.append(stimuli.split_half_reliability(cohort, procedure))

    dataset = xr.merge([_labelled(cohort, scores, procedure), *found], combine_attrs="no_conflicts")
    settings = _settings(cohort, procedure, scheme, folds) | {
        "members": [os.fspath(table) for table in members],
        "stimulus_intervals": bool(stimulus_intervals),
        "stimulus_splits": SPLITS if stimulus_intervals else 0,
        "reliability": bool(reliability),
    }
    dataset.attrs |= {
        "best_metric": names[methods.best_metric],
        "command": _as_text(command),
        "settings": json.dumps(settings),
        "left_out": json.dumps(left_out),
        "notes": json.dumps(
            [*cohort.notes, *scores.attrs["notes"], *_notes(cohort, scheme, folds)]
        ),
        "versions": json.dumps(_versions()),
    }
    dataset.attrs["verdict"] = json.dumps(verdict(Results(dataset)))
    return Study(dataset)


def _labelled(cohort: Cohort, scores: xr.Dataset, procedure: Procedure) -> xr.Dataset:
    """The scores, with the labels of every dimension and what is known of each member."""
    members, metrics = cohort.members, [metric.name for metric in procedure.metrics]
    about: dict[str, list[Any]] = {
        "group": [member.group for member in members],
        "subject": [member.subject or "" for member in members],
        "file": [_as_text(member.file) for member in members],
        "digest": [member.digest() for member in members],
        "units": [member.units for member in members],
        "dropped_units": [member.dropped_units for member in members],
        "missing_stimuli": [member.missing_stimuli for member in members],
    }
    dataset = scores.assign_coords(
        {name: ("member", values) for name, values in about.items()},
    )
    dataset = dataset.assign_coords(
        member=list(cohort.names),
        method=metrics + procedure.recipe.fusions,
        other_metric=metrics,
        group_a=group_names(cohort),
        group_b=group_names(cohort),
    )
    if cohort.stimuli is not None:
        dataset.coords["stimulus"] = [str(name) for name in cohort.stimuli]
    dataset.attrs = {
        "format_version": FORMAT_VERSION,
        "pairs_computed": scores.attrs["pairs_computed"],
        "recommended": procedure.recipe.fusions[-1],
        "n_stimuli": cohort.n_stimuli,
        "lost_stimuli": cohort.lost_stimuli,
        "simulated": int(cohort.simulated),
    }
    return dataset


def _settings(cohort: Cohort, procedure: Procedure, scheme: Scheme, folds: Folds) -> dict[str, Any]:
    recipe = procedure.recipe
    return {
        "paper": bool(recipe.paper),
        "metrics": [metric.name for metric in procedure.metrics],
        "metric_settings": {metric.name: _described(metric) for metric in procedure.metrics},
        "rows": cohort.rows,
        "blocks": 0 if cohort.blocks is None else len(np.unique(cohort.blocks)),
        "k": recipe.neighbours(len(cohort)),
        "mu": float(recipe.mu),
        "rounds": ROUNDS,
        "permutations": len(scheme.labellings) - 1,
        "permutations_exact": scheme.exact,
        "permutation_scheme": scheme.name,
        "resampling_unit": folds.unit,
        "resamples": len(folds),
        "device": procedure.execution.device,
    }


def _described(metric: Metric) -> str:
    """A dataclass's repr lists its settings; any other's may hold an address in memory."""
    return repr(metric) if is_dataclass(metric) else type(metric).__name__


def _notes(cohort: Cohort, scheme: Scheme, folds: Folds) -> list[str]:
    notes = []
    if lone := lone_groups(cohort):
        notes.append(
            f"No two members can be compared within {listed(lone)}. Such a group has no scores "
            "within it, and counts only as one that the others are told apart from."
        )
    if copies := np.delete(np.array(cohort.names), originals(cohort)).tolist():
        notes.append(
            f"Some members are exact copies of others in their group: {listed(copies)}. The tests "
            "leave them out, but they flatter every other number. Check the members' files."
        )
    if not len(folds):
        notes.append(
            f"There are no intervals over {folds.unit} and no cluster stability: they need at "
            f"least {FEWEST_UNITS} {folds.unit}, and there are {folds.n_units}."
        )
    if not scheme.exchanged.all():
        notes.append(
            "Some pairs of groups have no p-value, because no permutation of this design exchanges "
            "their labels. To test such a pair, analyse its two groups alone."
        )
    return notes


def _versions() -> dict[str, str]:
    libraries = ("numpy", "scipy", "numba", "pandas", "xarray")
    own = {"repweave": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in libraries}


def _as_text(path: str) -> str:
    """A file name may hold bytes that are no text, which netCDF cannot store."""
    return path.encode(errors="backslashreplace").decode()

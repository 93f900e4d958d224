"""A study's figures. Each takes a study and perhaps axes, and returns a matplotlib figure."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repweave.analysis.matrices import comparable, encode
from repweave.errors import InputError
from repweave.plotting.matrices import Estimates, clustermap, heatmap, pairs_and_estimates
from repweave.plotting.scatter import Map, scatter_maps
from repweave.report.wording import CRITERIA, LARGEST_DPRIME, method_title
from repweave.results import Results

__all__ = ["dendrogram", "fused_map", "maps", "matches", "member_map", "separability"]

_IN_VIEW = {"auc": (0.5, 1), "identified": (0, 1)}
_CHANCE = {"auc": 0.5}


def separability(study: Results, ax: Axes | None = None) -> Figure:
    """d′ for every pair of groups under every method, beside each method's mean criteria.

    With more than 12 groups, a row is one group's mean d′ against all the others.
    """
    methods = _labels(study, "method")
    return pairs_and_estimates(
        study.dataset["pair_dprime"].to_numpy(),
        _labels(study, "group_a"),
        [method_title(method) for method in methods],
        [_estimates(study, criterion) for criterion in CRITERIA],
        label="d′",
        heading="Mean over groups"
        + (", with 95% intervals" if study.settings["resamples"] else ""),
        cap=LARGEST_DPRIME,
        accented=methods.index(study.recommended),
        simulated=_simulated(study),
        ax=ax,
    )


def dendrogram(study: Results, ax: Axes | None = None) -> Figure:
    """The fused matrix with its tree and its clusters; same-subject cells are blank.

    With more than 72 members, runs of leaves are named by their group.
    """
    shown = comparable(encode(_labels(study, "subject")))
    return clustermap(
        np.where(shown, study.fused.to_numpy(), np.nan),
        study.dataset["linkage"].to_numpy(),
        _labels(study, "member"),
        _labels(study, "group"),
        study.dataset["cluster"].to_numpy(),
        label=f"Fused similarity ({method_title(study.recommended)})",
        title="Clusters of members",
        simulated=_simulated(study),
        ax=ax,
    )


def maps(study: Results, ax: Axes | None = None) -> Figure:
    """A map for every method, up to one journal page wide."""
    panels = [_map(study, method) for method in _labels(study, "method")]
    return scatter_maps(panels, _labels(study, "group"), simulated=_simulated(study), ax=ax)


def fused_map(study: Results, ax: Axes | None = None) -> Figure:
    """The map of the recommended fusion, one journal column wide."""
    return member_map(study, _checked(study).recommended, ax)


def member_map(study: Results, method: str, ax: Axes | None = None) -> Figure:
    """The map of one metric or fusion method, one journal column wide."""
    if method not in (methods := _labels(study, "method")):
        raise InputError(f"This study has no method {method!r}. It has {', '.join(methods)}.")
    panels = [_map(study, method)]
    return scatter_maps(panels, _labels(study, "group"), simulated=_simulated(study), ax=ax)


def matches(study: Results, method: str = "fused", ax: Axes | None = None) -> Figure:
    """How like each region each model is, under the same region in other subjects as a yardstick.

    Each region's best model is outlined. `method` is a metric, or "fused" for all of them.
    """
    if "match" not in _checked(study).dataset:
        raise InputError("This study does not hold both brains and models.")
    if method not in (methods := _labels(study, "match_method")):
        raise InputError(f"Models were not matched by {method!r}, but by {', '.join(methods)}.")
    chosen = study.dataset.sel(match_method=method)
    return heatmap(
        chosen["match"].to_numpy(),
        _labels(study, "model"),
        _labels(study, "region"),
        label=f"Similarity ({method_title(method)})",
        title="Models against regions",
        margins=(chosen["match_high"] - chosen["match"]).to_numpy(),
        yardstick=("Other subjects", chosen["yardstick"].to_numpy()),
        outline_best=True,
        simulated=_simulated(study),
        ax=ax,
    )


def _estimates(study: Results, criterion: str) -> Estimates:
    table = study.separability.reindex(columns=[criterion, f"{criterion}_low", f"{criterion}_high"])
    values, low, high = table.to_numpy().T
    in_view, chance = _IN_VIEW.get(criterion, (0,)), _CHANCE.get(criterion)
    return Estimates(CRITERIA[criterion].title, values, low, high, in_view, chance)


def _map(study: Results, method: str) -> Map:
    data = study.dataset[["position", "explained"]].sel({"method": method})
    xlabel, ylabel = (f"PC{i} ({share:.0%})" for i, share in enumerate(data["explained"].data, 1))
    return Map(data["position"].to_numpy(), method_title(method), xlabel, ylabel)


def _labels(study: Results, name: str) -> list[str]:
    return [str(label) for label in _checked(study).dataset[name].to_numpy()]


def _simulated(study: Results) -> bool:
    return bool(study.dataset.attrs["simulated"])


def _checked(study: object) -> Results:
    if not isinstance(study, Results):
        raise InputError(
            f"Figures are drawn from a study, not from a {type(study).__name__}. Pass what "
            'rw.analyse gives, or open a saved study with rw.load("results").'
        )
    return study

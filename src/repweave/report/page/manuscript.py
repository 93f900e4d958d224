"""A methods paragraph that states what this study did, and nothing that it did not."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from repweave import references
from repweave.analysis.matrices import encode, same_subject
from repweave.metrics import METRICS
from repweave.references import Reference
from repweave.report.wording import ROWS, method_title
from repweave.results import Results
from repweave.wording import counted, listed


class Manuscript(NamedTuple):
    paragraph: str
    references: list[Reference]


def manuscript(results: Results) -> Manuscript:
    topics = (_data, _metrics, _chance, _fusion, _separability, _inference, _structure, _models)
    paragraph = " ".join(sentence for topic in topics for sentence in topic(results))
    known = [work for metric in METRICS.built_in.values() for work in metric.references]
    works = {work.url: work for work in (references.PAPER, references.SNF, *known)}
    cited = [work for work in works.values() if work.citation in paragraph]
    return Manuscript(paragraph, sorted(cited, key=lambda work: work.authors))


def _data(results: Results) -> Iterator[str]:
    data = results.dataset
    subjects = set(data["subject"].to_numpy()) - {""}
    fewest, most = int(data["units"].min()), int(data["units"].max())
    yield (
        f"We compared {data.sizes['member']} {'simulated ' * int(data.attrs['simulated'])}"
        f"representations (members) in {data.sizes['group_a']} groups"
        f"{' from ' + counted(len(subjects), 'subject') if subjects else ''}, each of "
        f"{f'{fewest:,} to ' if fewest < most else ''}{most:,} units, on "
        f"{data.attrs['n_stimuli']:,} shared {ROWS[results.settings['rows']]}, using repweave "
        f"{results.versions['repweave']}, which "
        f"{'follows' if results.settings['paper'] else 'extends'} the approach of "
        f"{references.PAPER.citation}."
    )
    if lost := data.attrs["lost_stimuli"]:
        yield f"A further {lost:,} that some members lacked were left out."
    if dropped := int(data["dropped_units"].sum()):
        yield f"We dropped {counted(dropped, 'unit')} with constant or wholly missing responses."


def _metrics(results: Results) -> Iterator[str]:
    settings = results.settings
    described = [_metric(results, name) for name in settings["metrics"]]
    yield (
        f"Units were centred, and every pair of members was scored by {len(described)} metrics: "
        f"{'; '.join(described[:-1])}; and {described[-1]}."
    )
    if "predictivity" in settings["metrics"]:
        folds = min(5, settings["blocks"] or 5)
        kind = "contiguous" if settings["rows"] == "time" else "random"
        whole = " that kept blocks whole" if settings["blocks"] else ""
        yield (
            f"Ridge regression used z-scored units and {folds} {kind} folds{whole}, with its "
            "penalty chosen within each training set."
        )
    for first_word, _, rest in (note.partition(" ") for note in results.notes):
        if first_word in settings["metrics"]:  # an approximation that it used at this size
            yield f"{method_title(first_word)} {rest}"
    for reason in dict.fromkeys(results.left_out.values()):
        names = [method_title(name) for name, why in results.left_out.items() if why == reason]
        yield f"We left out {listed(names)}: {reason.rstrip('.')}."


def _metric(results: Results, name: str) -> str:
    settings = re.findall(r"\((.+)\)", results.settings["metric_settings"][name])  # in its repr
    # A user's own metric has no facet, whatever its name.
    if name not in METRICS.built_in or results.dataset["facet"].sel(metric=name) == "other":
        return f"{name} ({', '.join(['a custom metric', *settings])})"
    description, work = METRICS[name].description, next(iter(METRICS[name].references), None)
    if method_title(name).lower() not in description.lower():
        settings.insert(0, method_title(name))
    details = f" ({', '.join(settings)})" if settings else ""
    return f"{description}{details}{f', after {work.citation}' if work else ''}"


def _chance(results: Results) -> Iterator[str]:
    if results.settings["paper"]:
        yield "Scores were not corrected for chance."
        return
    broken = "circularly shifted" if results.settings["rows"] == "time" else "shuffled"
    yield (
        "Each score was corrected to (score − chance) / (1 − chance), where chance is the pair's "
        f"expected score with one member's {ROWS[results.settings['rows']]} {broken}."
    )


def _fusion(results: Results) -> Iterator[str]:
    settings = results.settings
    if same_subject(encode(results.dataset["subject"].to_numpy())).any():
        yield (
            "Pairs from the same subject share noise: they were set to zero before Similarity "
            "Network Fusion and left out of every separability statistic."
        )
    snf = (
        f"the Similarity Network Fusion of {references.SNF.citation} (SNF; K = {settings['k']}, "
        f"μ = {settings['mu']:g}, {settings['rounds']} iterations)"
    )
    average = "the average of the matrices, each rescaled to [0, 1]"
    if results.recommended == "snf":
        yield f"The symmetrised matrices were fused by {snf}; {average}, served as a baseline."
        return
    yield (
        "The symmetrised matrices were fused by Weave, which is repweave's own method and not "
        f"part of {references.PAPER.citation}. Without seeing group labels or same-subject scores, "
        "it removes each member's overall level from each matrix, turns the rest into a soft "
        "matching of members, averages these matchings with weights for each metric's "
        "self-consistency, and scores two members by the overlap of their matches."
    )
    yield f"For comparison we report {snf} and {average}."


def _separability(results: Results) -> Iterator[str]:
    yield (
        "Separability of within-group from between-group scores was measured by the area under "
        "the ROC curve (AUC), d′ and a contrastive ratio, each averaged over pairs of groups, by "
        "the mean silhouette, and by the share of members most similar to their own group."
    )


def _inference(results: Results) -> Iterator[str]:
    settings, data = results.settings, results.dataset
    count = settings["permutations"]
    drawn = f"all {count + 1:,}" if settings["permutations_exact"] else f"{count:,} random"
    yield (
        f"The mean AUC was tested against {drawn} permutations of the group labels "
        f"{settings['permutation_scheme']}; tests of pairs of groups were corrected by the "
        "step-down max-T procedure."
    )
    if "equal_units" in data.attrs:
        smooth = " and filtered to one amplitude spectrum" if settings["rows"] == "time" else ""
        yield (
            "As a control, the analysis was repeated with every member cut at random to "
            f"{data.attrs['equal_units']} units{smooth}, and the larger p is reported."
        )
    if settings["resamples"]:
        yield (
            f"95% intervals are from a jackknife over {settings['resampling_unit']} "
            f"({settings['resamples']} folds, with fusion repeated in each), on an arcsine "
            "scale for shares and an inverse hyperbolic sine scale for d′."
        )
    if settings["stimulus_intervals"]:
        whole = " (in blocks)" if settings["blocks"] or settings["rows"] == "time" else ""
        yield (
            f"Intervals over {ROWS[settings['rows']]} are from {settings['stimulus_splits']} "
            f"random splits into halves{whole}."
        )
    if settings["reliability"]:
        yield "Reliability is a member's score with itself across two halves of its repeats."


def _structure(results: Results) -> Iterator[str]:
    yield (
        "The fused matrix was clustered by average linkage with optimal leaf ordering and cut "
        f"into {counted(results.clusters['cluster'].nunique(), 'cluster')}, and members were "
        "mapped by the first two principal components of each matrix's rows."
    )


def _models(results: Results) -> Iterator[str]:
    if "match" in results.dataset:
        yield (
            "A model's match to a region is its mean score over subjects, with a 95% t interval, "
            "under each metric and under their mean weighted by the inverse of their spread; the "
            "mean score between two subjects in that region served as a yardstick."
        )


def command(results: Results) -> str:
    """As it was typed or, for a study made in Python, the call that gives the same numbers."""
    if typed := results.dataset.attrs["command"]:
        return str(typed)
    settings = results.settings
    arguments = [f"{name}={settings[name]!r}" for name in ("metrics", "rows", "k", "mu")]
    flags = [f"{n}=True" for n in ("paper", "stimulus_intervals", "reliability") if settings[n]]
    return f"repweave.analyse(cohort, {', '.join(arguments + flags)})"

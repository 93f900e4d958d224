"""Weave against the paper's fusion, and the calibration of `place`, on real and noise cohorts.

REPWEAVE_DATA names the folder of real cohorts. Scoring them takes several minutes once, and is
cached in .fusion_cache/.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import repweave as rw
from benchmarks.measuring import header, row
from repweave.design import Design
from repweave.engine import Execution, choose_metrics, score_pairs
from repweave.fusion.snf import PAPERS_K, SNF
from repweave.fusion.weave import Weave
from repweave.stats.placement import Placer
from repweave.stats.separability import Separation

# The table, its rows, and the subjects that had no part in choosing weave's form and constants.
COHORTS = {
    "videos": ("action_videos/members.csv", "stimuli", [2]),
    "film": ("film/members.csv", "time", [1, 4, 7]),
    "layers": ("vision_models/stages.csv", "stimuli", [2, 4, 8]),
    "families": ("vision_models/families.csv", "stimuli", []),
}
DRAWS = 20
NOISE_COHORTS = 60
NOISE_SIZES = (4, 8, 16, 32)


@dataclass(frozen=True)
class Scored:
    raw: np.ndarray
    corrected: np.ndarray
    groups: np.ndarray
    kin: np.ndarray

    @classmethod
    def of(cls, cohort: rw.Cohort, metrics: list[str] | None = None) -> "Scored":
        chosen = choose_metrics(metrics, cohort)[0]
        scores = score_pairs(
            cohort, chosen, chance=True, execution=Execution(cache=".fusion_cache")
        )
        views = scores["score"].to_numpy(), scores["corrected"].to_numpy()
        design = Design.of(cohort.table)
        return cls(*views, design.groups, design.kin)

    def among(self, kept: np.ndarray) -> "Scored":
        raw, corrected = (views[:, kept][:, :, kept] for views in (self.raw, self.corrected))
        return Scored(raw, corrected, self.groups[kept], self.kin[kept])

    def errors(self) -> np.ndarray:
        """1 − AUC and the number misidentified, each for the paper's fusion and for weave."""
        paper = SNF(PAPERS_K)(self.raw, self.kin)
        both = [
            Separation(matrix, self.groups, self.kin)
            for matrix in (paper, Weave()(self.corrected, self.kin))
        ]
        return np.array([1 - one.auc for one in both] + [np.nansum(1 - one.hits) for one in both])


def draws(scored: Scored, kind: str) -> Iterator[Scored]:
    rng = np.random.default_rng(0)
    for _ in range(DRAWS):
        if kind == "two subjects":
            kept = np.isin(scored.kin, rng.permutation(scored.kin.max() + 1)[:2])
        elif kind == "60% of the groups":
            groups = rng.permutation(scored.groups.max() + 1)
            kept = np.isin(scored.groups, groups[: int(np.ceil(0.6 * len(groups)))])
        else:
            kept = rng.permutation(len(scored.groups)) >= len(scored.groups) // 5
        yield scored.among(kept)


def noise(seed: int) -> Scored:
    rng = np.random.default_rng(seed)
    sizes = np.tile(NOISE_SIZES, 5)
    arrays = [rng.normal(size=(100, size)) for size in sizes]
    subjects = np.arange(len(sizes)) // len(NOISE_SIZES)
    cohort = rw.Cohort(arrays, sizes, subjects, rows="stimuli")
    return Scored.of(cohort, ["rsa", "cka", "softmatch", "procrustes", "predictivity"])


def placed(scored: Scored, alone: bool) -> Iterator[tuple[float, bool]]:
    """Confidence and success for each subject left out, placed whole or a member at a time."""
    for subject in np.unique(scored.kin):
        own = scored.kin == subject
        for new in np.eye(len(own), dtype=bool)[own] if alone else [own]:
            part, hidden = scored.among(new | ~own), new[new | ~own]
            groups = np.where(hidden, -1, part.groups)
            placement = Placer(part.corrected, groups, part.kin).by_fusion(Weave())
            right = placement.scores.argmax(axis=1) == part.groups[hidden]
            yield from zip(placement.probabilities.max(axis=1), right, strict=True)


def errors_row(name: str, errors: np.ndarray) -> None:
    row(name, *(f"{error:.3f}" for error in errors[:2]), *errors[2:])


def main() -> None:
    whole, equal = {}, {}
    for name, (table, rows, _) in COHORTS.items():
        cohort = rw.read(Path(os.environ["REPWEAVE_DATA"]) / table, rows=rows)
        metrics = [metric.name for metric in choose_metrics(None, cohort)[0]]
        whole[name] = Scored.of(cohort)
        equal[name] = Scored.of(cohort.cut(min(one.units for one in cohort.members)), metrics)
    crossed = {name: scored for name, scored in whole.items() if name != "families"}
    noises = [noise(seed) for seed in range(NOISE_COHORTS)]

    header("Cohort", "1 − AUC, paper", "weave", "Misidentified, paper", "weave")
    for suffix, cohorts in (("", whole), (", equal units", equal)):
        errors = {name: scored.errors() for name, scored in cohorts.items()}
        for name, found in errors.items():
            errors_row(name + suffix, found)
        errors_row(f"**sum{suffix}**", sum(errors.values()))
    for name, scored in crossed.items():
        if len(held_out := COHORTS[name][2]) > 1:
            errors_row(
                f"{name}, held-out subjects",
                scored.among(np.isin(scored.kin, held_out)).errors(),
            )
    for kind in ("two subjects", "60% of the groups", "a fifth of members missing"):
        means = [
            np.mean([d.errors() for d in draws(one, kind)], axis=0) for one in crossed.values()
        ]
        errors_row(f"sum, {kind}", sum(means))
    errors_row("simulated noise, sizes by group", np.mean([one.errors() for one in noises], axis=0))

    header("Left out and placed", "Members", "Mean confidence", "Right")
    calls = {
        f"{name}, {'a member at a time' if alone else 'a subject at a time'}": [*placed(one, alone)]
        for alone in (False, True)
        for name, one in crossed.items()
    }
    real = [call for found in calls.values() for call in found]
    for low, high in ((0, 0.7), (0.7, 0.9), (0.9, 1)):
        calls[f"all of these, confidence {low} to {high}"] = [c for c in real if low < c[0] <= high]
    calls["simulated noise, 4 groups"] = [call for one in noises for call in placed(one, False)]
    for name, found in calls.items():
        row(name, len(found), *(f"{mean:.2f}" for mean in np.mean(found, axis=0)))


if __name__ == "__main__":
    main()

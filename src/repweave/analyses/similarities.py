"""Every method's matrix for one set of members, in a way that controls and resamples can repeat."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr

from repweave.design import Design, Folds
from repweave.fusion import Fusion
from repweave.fusion.average import Average
from repweave.matrices import Codes, Floats, comparable, symmetrise
from repweave.progress import progress_bar
from repweave.results import ENDS, INTERVAL_CRITERIA
from repweave.stats.intervals import (
    HalfWidth,
    dprime_interval,
    jackknife_half_width,
    share_interval,
)
from repweave.stats.permutation import permutation_test
from repweave.stats.separability import Separation


@dataclass(frozen=True, eq=False)
class Similarities:
    metrics: list[str]
    views: Floats  # (metric, member, member)
    fusions: Mapping[str, Fusion]
    recommended: str
    design: Design

    @cached_property
    def matrices(self) -> dict[str, Floats]:
        """By method: the metrics, then the fusions."""
        own = dict(zip(self.metrics, symmetrise(self.views), strict=True))
        return own | {
            name: fuse(self.views, self.design.kin) for name, fuse in self.fusions.items()
        }

    @cached_property
    def separations(self) -> dict[str, Separation]:
        return {name: self.separation(matrix) for name, matrix in self.matrices.items()}

    @property
    def best_metric(self) -> str:
        return max(self.metrics, key=lambda name: self.separations[name].auc)

    def separation(self, matrix: Floats) -> Separation:
        design = self.design
        return Separation(design.pooled(matrix), design.cell_groups, design.cell_kin)

    def criterion(self, name: str) -> Floats:
        """For each method."""
        return np.array([getattr(one, name) for one in self.separations.values()])

    def estimates(self) -> Floats:
        """(criterion, method), for the criteria that have intervals."""
        return np.stack([self.criterion(name) for name in INTERVAL_CRITERIA])

    def among(self, members: Codes) -> "Similarities":
        """The same methods, fusion included, on only these members."""
        views = self.views[:, members[:, None], members]
        return replace(self, views=views, design=self.design.among(members))

    def tests(self) -> tuple[Floats, Floats]:
        """p for each method, and for each method and pair of groups."""
        tests = {
            name: permutation_test(one.matrix, one.kin, self.design.permutations)
            for name, one in self.separations.items()
        }
        # In fusion members compete for neighbours, so two equal groups that stand apart from the
        # rest split by chance more often than permutations of all labels suggest.
        pair_p = [
            np.maximum(test.pair_p, tests[Average.name if name in self.fusions else name].pair_p)
            for name, test in tests.items()
        ]
        return np.array([test.p for test in tests.values()]), np.stack(pair_p)

    def bounds(self, resampled: Floats, half_width: HalfWidth, prefix: str = "") -> xr.Dataset:
        """Both ends of each criterion's interval, from the resamples' `estimates`."""
        kin = self.design.cell_kin
        counts = {"auc": comparable(kin).sum() / 2, "identified": len(kin)}
        bounds = xr.Dataset()
        for name, values in zip(INTERVAL_CRITERIA, resampled.swapaxes(0, 1), strict=True):
            if name in counts:
                interval = share_interval(self.criterion(name), values, half_width, counts[name])
            else:
                interval = dprime_interval(self.criterion(name), values, half_width)
            for end, bound in zip(ENDS, interval, strict=True):
                bounds[f"{prefix}{name}_{end}"] = "method", bound
        return bounds


@dataclass(frozen=True)
class Jackknife:
    """What is found with each fold left out, and fusion done again."""

    folds: Folds
    estimates: Floats  # (fold, criterion, method)
    matrices: list[Floats]  # the recommended method's, of the members that stay

    @classmethod
    def of(cls, whole: Similarities, progress: bool = False) -> "Jackknife":
        folds, matrices = whole.design.folds, []
        estimates = np.empty((len(folds), *whole.estimates().shape))
        with progress_bar("Intervals", len(folds), show=progress) as advance:
            for fold, kept in enumerate(folds):
                rest = whole.among(kept)
                estimates[fold] = rest.estimates()
                matrices.append(rest.matrices[whole.recommended])
                advance(1)
        return cls(folds, estimates, matrices)

    def half_width(self, resampled: Floats) -> Floats:
        return jackknife_half_width(self.folds, resampled)

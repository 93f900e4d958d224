"""One subject's betas: which files belong together, and which stimulus each map is."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from repweave.devices import in_threads
from repweave.errors import InputError
from repweave.io.importers.grids import VOLUME, Grid, Indices, split_side
from repweave.io.importers.regions.patterns import Found, stem
from repweave.io.importers.scans import READERS, Scan, Values, open_scan
from repweave.io.tables import read_stimuli
from repweave.progress import Advance
from repweave.wording import some

NOT_A_STIMULUS = ("n/a", "N/A", "#N/A", "NA", "NaN", "nan")  # as BIDS, Excel, R and MATLAB have it


@dataclass(frozen=True)
class Series:
    """Files on the same grids, whose maps follow one another."""

    scans: list[Scan]

    @property
    def grids(self) -> dict[str, Grid]:
        return self.scans[0].grids

    @property
    def n_maps(self) -> int:
        return sum(scan.n_maps for scan in self.scans)

    @property
    def stems(self) -> list[str]:
        stems = [stem(scan.path) for scan in self.scans]
        one_side = len(self.grids) == 1 and VOLUME not in self.grids
        return [split_side(name)[1] for name in stems] if one_side else stems

    def read(self, columns: Indices, workers: int | None, advance: Advance) -> Values:
        out = np.empty((self.n_maps, len(columns)), np.float32)
        rows = np.split(out, np.cumsum([scan.n_maps for scan in self.scans])[:-1])
        if len(columns):
            jobs = zip(self.scans, rows, strict=True)
            in_threads(lambda job: job[0].read(columns, job[1], advance), jobs, workers or READERS)
        return out


def open_series(files: list[Found]) -> list[Series]:
    """One series, or the left and the right hemisphere's."""
    by_parts: dict[tuple[str, ...], list[Scan]] = {}
    for file in files:
        scan = open_scan(file.path)
        scans = by_parts.setdefault(tuple(scan.grids), [])
        scans.append(scan)
        for part, grid in scans[0].grids.items():
            other = scan.grids[part]
            if not grid.coincides(other) or not np.array_equal(
                grid.stored or (), other.stored or ()
            ):
                raise InputError(
                    f"{scans[0].path} has {grid}, but {scan.path} has {other}, or holds other ones "
                    "of them. All of one subject's betas must be on one grid."
                )
    series = [Series(by_parts[parts]) for parts in sorted(by_parts)]
    if len(series) == 1:
        return series
    if sorted(by_parts) != [("left",), ("right",)]:
        raise InputError(
            f"{some(each.scans[0].path for each in series)} are different kinds of map. Give "
            "one subject's volumes, or CIFTI files, or surfaces with lh and rh in their names."
        )
    return [series[0], _paired_with(*series)]


def _paired_with(left: Series, right: Series) -> Series:
    """The right hemisphere's files in the order of the left's, which sorting does not ensure."""
    if len(left.scans) > 1 or len(right.scans) > 1:
        counts = Counter(left.stems), Counter(right.stems)
        if unpaired := (counts[0] - counts[1]) + (counts[1] - counts[0]):
            raise InputError(
                f"Of the files like {left.scans[0].path}, these have only one hemisphere: "
                f"{some(unpaired)}."
            )
        by_stem: dict[str, list[Scan]] = {}
        for name, scan in zip(right.stems, right.scans, strict=True):
            by_stem.setdefault(name, []).append(scan)
        right = Series([by_stem[name].pop(0) for name in left.stems])
    for one, other in zip(left.scans, right.scans, strict=True):
        if one.n_maps != other.n_maps:
            raise InputError(
                f"{one.path} holds {one.n_maps:,} maps, but {other.path} holds {other.n_maps:,}. "
                "The two hemispheres need the same ones."
            )
    return right


def stimuli_from_table(series: Series, table: Path) -> pd.DataFrame:
    """The maps that are stimuli, indexed by their positions in the series."""
    rows = read_stimuli(table)
    stimuli = pd.DataFrame({"stimulus": rows.ids} | ({"block": rows.blocks} if rows.blocks else {}))
    if len(stimuli) != series.n_maps:
        raise InputError(
            f"{table} has {len(stimuli):,} rows, but there are {series.n_maps:,} maps in "
            f"{some((scan.path for scan in series.scans), 3)}. It needs a row for each map, in "
            "order, with n/a for those to leave out."
        )
    stimuli = stimuli[~stimuli["stimulus"].isin(NOT_A_STIMULUS)]
    if stimuli.empty:
        raise InputError(f"{table} names no stimulus: every row is n/a.")
    return stimuli


def stimuli_from_names(series: Series, files: list[Found]) -> pd.DataFrame | None:
    """Stimulus ids from the files themselves, if they have any."""
    from_pattern = {file.path: file.stimulus for file in files}
    first = series.scans[0].path
    stacks = [scan for scan in series.scans if scan.n_maps > 1]
    ids = [from_pattern[scan.path] for scan in series.scans]
    if any(ids):
        if stacks:
            raise InputError(
                f"{stacks[0].path} holds {stacks[0].n_maps:,} maps, but {{stimulus}} means one "
                "file for each. Use * there, and name the maps with --stimuli."
            )
        return pd.DataFrame({"stimulus": ids})
    if (first.parent / "SPM.mat").exists():
        raise InputError(
            f"{first.parent} is an SPM folder, where not every image is a stimulus. Give "
            "'beta_*.nii' and a --stimuli table that has n/a for the other regressors."
        )
    if not stacks:
        if twice := [name for name, count in Counter(series.stems).items() if count > 1]:
            raise InputError(
                f"Several files like {first} are named {twice[0]}. If those are repeats of one "
                "stimulus, mark its id in the path with {stimulus}; if not, give --stimuli."
            )
        return pd.DataFrame({"stimulus": series.stems})
    if len(stacks) < len(series.scans):
        single = next(scan.path for scan in series.scans if scan.n_maps == 1)
        raise InputError(
            f"{single} is one map and {stacks[0].path} holds {stacks[0].n_maps:,}. Narrow the "
            "pattern to the betas, or name every map with --stimuli."
        )
    own = [scan.map_names for scan in series.scans]
    if all(names and all(names) and len(set(names)) == len(names) for names in own):
        return pd.DataFrame({"stimulus": [name for names in own for name in names]})
    return None

"""A study's betas: whose each file is, which files belong together, and which stimulus a map is."""

import glob
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from repweave.cohort.ids import natural_order
from repweave.cohort.rows import Index
from repweave.devices import in_threads
from repweave.errors import InputError
from repweave.io.images import READERS, SUFFIX, Scan, Values, open_scan, without_side
from repweave.io.tables import read_stimuli
from repweave.progress import Advance
from repweave.wording import some

NOT_A_STIMULUS = ("n/a", "N/A", "#N/A", "NA", "NaN", "nan")  # as BIDS, Excel, R and MATLAB have it
SLASH = re.escape(os.sep)
# A stimulus takes all that it can, so that two stimuli never pass as repeats of one.
EXPRESSIONS = {
    "{subject}": f"(?P<subject>[^{SLASH}]+?)",
    "{stimulus}": f"(?P<stimulus>[^{SLASH}]+)",
    "*": f"[^{SLASH}]*?",
    "?": f"[^{SLASH}]",
}


@dataclass(frozen=True)
class Found:
    path: Path
    subject: str | None
    stimulus: str | None


def find_images(pattern: Path, subject: str | None = None) -> list[Found]:
    """The brain images that match, or lie in folders that match, with 2 before 10.

    The pattern may hold `{subject}`, `{stimulus}`, `*` and `?`.
    """
    if pattern.is_file():
        return [Found(pattern, subject, None)]
    wildcards, expression = _translate(pattern, subject)
    found = []
    for text in glob.glob(wildcards):  # noqa: PTH207 (pathlib takes no absolute pattern)
        if match := expression.fullmatch(text):
            path, fields = Path(text), match.groupdict()
            found += [
                Found(file, fields.get("subject", subject), fields.get("stimulus"))
                for file in (path.glob("[!.]*") if path.is_dir() else [path])
                if SUFFIX.search(file.name)
            ]
    if not found:
        raise InputError(
            f"No NIfTI, MGH, GIFTI, CIFTI or FreeSurfer file matches "
            f"{for_subject(pattern, subject)}. A path may hold {{subject}}, {{stimulus}}, * and ?."
        )
    by_path = {str(file.path): file for file in found}
    return [by_path[path] for path in natural_order(by_path)]


def for_subject(pattern: Path, subject: str | None) -> Path:
    return Path(str(pattern).replace("{subject}", subject or "{subject}"))


def _translate(pattern: Path, subject: str | None) -> tuple[str, re.Pattern[str]]:
    wildcards, expression, named = "", "", set()
    for piece in re.split(r"(\{subject\}|\{stimulus\}|\*+|\?)", str(pattern)):
        if piece == "{subject}" and subject:
            wild, exact = glob.escape(subject), re.escape(subject)
        elif piece in ("{subject}", "{stimulus}"):
            wild, exact = "*", f"(?P={piece[1:-1]})" if piece in named else EXPRESSIONS[piece]
            named.add(piece)
        elif piece.startswith(("*", "?")):
            wild, exact = piece[0], EXPRESSIONS[piece[0]]
        else:
            wild, exact = glob.escape(piece), re.escape(piece)
        wildcards, expression = wildcards + wild, expression + exact
    return wildcards, re.compile(expression)


def files_by_subject(
    patterns: list[Path], subject: str | None, by_position: bool
) -> dict[str, list[Found]]:
    if not patterns:
        raise InputError("Give at least one file of betas.")
    if not (
        subject.strip() if subject is not None else all("{subject}" in str(p) for p in patterns)
    ):
        raise InputError(
            "Say whose betas these are: put {subject} in the path, as in "
            "'glm/{subject}/betas.nii.gz', or import one subject at a time with --subject NAME."
        )
    texts = [str(pattern) for pattern in patterns]
    if by_position and texts == sorted(texts) and tuple(texts) != natural_order(texts):
        raise InputError(
            "The betas are listed as a shell sorts them, with 10 before 2, which may not be the "
            "order of the stimuli table. Put quotes around the pattern to have 2 before 10."
        )
    found = [file for pattern in patterns for file in find_images(pattern, subject)]
    if twice := [path for path, count in Counter(f.path for f in found).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice.")
    files: dict[str, list[Found]] = {}
    for file in found:
        files.setdefault(file.subject or "", []).append(file)
    return files


class Series:
    """Files on the same grids, whose maps follow one another."""

    def __init__(self, scans: list[Scan]) -> None:
        self.scans, self.path, self.grids = scans, scans[0].path, scans[0].grids
        self.n_maps = sum(scan.n_maps for scan in scans)
        self.stems = [without_side(scan.path, self.grids) for scan in scans]

    def read(self, columns: Index, workers: int | None, advance: Advance) -> Values:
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
            f"{some(each.path for each in series)} are different kinds of map. Give "
            "one subject's volumes, or CIFTI files, or surfaces with lh and rh in their names."
        )
    return [series[0], _paired_with(*series)]


def _paired_with(left: Series, right: Series) -> Series:
    """The right hemisphere's files in the order of the left's, which sorting does not ensure."""
    if len(left.scans) > 1 or len(right.scans) > 1:
        counts = Counter(left.stems), Counter(right.stems)
        if unpaired := (counts[0] - counts[1]) + (counts[1] - counts[0]):
            raise InputError(
                f"Of the files like {left.path}, these have only one hemisphere: {some(unpaired)}."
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
    stacks = [scan for scan in series.scans if scan.n_maps > 1]
    ids = [from_pattern[scan.path] for scan in series.scans]
    if any(ids):
        if stacks:
            raise InputError(
                f"{stacks[0].path} holds {stacks[0].n_maps:,} maps, but {{stimulus}} means one "
                "file for each. Use * there, and name the maps with --stimuli."
            )
        return pd.DataFrame({"stimulus": ids})
    if (series.path.parent / "SPM.mat").exists():
        raise InputError(
            f"{series.path.parent} is an SPM folder, where not every image is a stimulus. "
            "Give 'beta_*.nii' and a --stimuli table that has n/a for the other regressors."
        )
    if not stacks:
        if twice := [name for name, count in Counter(series.stems).items() if count > 1]:
            raise InputError(
                f"Several files like {series.path} are named {twice[0]}. If those are repeats of "
                "one stimulus, mark its id in the path with {stimulus}; if not, give --stimuli."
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

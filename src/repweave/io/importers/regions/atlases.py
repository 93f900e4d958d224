"""Atlases and masks in any format, as named labels on grids."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.cifti2.cifti2_axes import LabelAxis
from nibabel.freesurfer.io import read_annot, read_label
from numpy.typing import NDArray

from repweave.errors import InputError
from repweave.io.files import opening
from repweave.io.importers.grids import VOLUME, Grid, side_of, split_side
from repweave.io.importers.regions.patterns import stem
from repweave.io.importers.scans import open_scan
from repweave.wording import some

BACKGROUND = re.compile(
    r"|\?+|none|unknown|unlabell?ed|background.*|clear.label|.*medial.?wall.*", re.IGNORECASE
)
MAX_LABELS = 5_000


@dataclass(frozen=True, eq=False)
class Labelling:
    """Integer labels over one grid of one file."""

    path: Path
    part: str
    grid: Grid | None  # a FreeSurfer .label lists vertices without saying of how many
    labels: NDArray[Any]  # -1 outside every region
    names: dict[int, str]


def read_atlas(files: Iterable[Path], names: dict[int, str] | None) -> list[Labelling]:
    """The labels that have a name: from `names`, else from the file, else their number."""
    labellings = []
    for path in files:
        own = _own_names(path)
        for part, (grid, values) in _maps(path).items():
            labels = np.rint(values).astype(np.int64)
            if np.abs(labels - values).max() > 0.01:  # scaled integers can be slightly off
                raise InputError(
                    f"{path} holds values that are not whole numbers, so it is not an atlas of "
                    "labels. If it was resampled, do that again with nearest-neighbour."
                )
            present = np.unique(labels[labels >= 0]).tolist()
            if len(present) > MAX_LABELS:
                raise InputError(
                    f"{path} holds {len(present):,} different values, and the limit is "
                    f"{MAX_LABELS:,} labels. Is it an atlas?"
                )
            known = names or own or {label: str(label) for label in present if label}
            known = {label: known[label] for label in present if label in known}
            labellings.append(Labelling(path, part, grid, labels, known))
    if names:
        _check_names(labellings, names)
    return [
        replace(each, names={n: s for n, s in each.names.items() if not BACKGROUND.fullmatch(s)})
        for each in labellings
    ]


def read_masks(files: Iterable[Path]) -> Iterator[Labelling]:
    """A region for each file, named after it; the two hemispheres of a surface share a name."""
    for path in files:
        maps = _maps(path)
        inside = np.concatenate([values[values > 0] for _, values in maps.values()])
        if len(inside) and not np.allclose(inside, inside[0], rtol=0.01, atol=0):
            raise InputError(
                f"{path} is not a mask: it holds values from {inside.min():g} to {inside.max():g}. "
                "Threshold it to 0 and 1 or, if they are labels, give it as --atlas."
            )
        one_side = len(maps) == 1 and VOLUME not in maps
        name = (one_side and split_side(stem(path))[1]) or stem(path)
        for part, (grid, values) in maps.items():
            yield Labelling(path, part, grid, np.where(values > 0, 1, -1), {1: name})


def unnamed_labels(labellings: Iterable[Labelling], names: dict[int, str]) -> list[int]:
    present = {label for each in labellings for label in np.unique(each.labels).tolist()}
    return sorted(label for label in present if label > 0 and label not in names)


def _check_names(labellings: list[Labelling], names: dict[int, str]) -> None:
    unnamed, atlas = unnamed_labels(labellings, names), labellings[0].path
    if 0 in names and not BACKGROUND.fullmatch(names[0]) and atlas.suffix != ".annot":
        raise InputError(
            f"The label names give 0 to {names[0]!r}, but 0 is the background of {atlas}. If they "
            "count from 0 and the atlas from 1, add 1 to each; otherwise remove that row."
        )
    if not any(label for each in labellings for label in each.names):
        raise InputError(
            f"The label names are for {some(names)}, but {atlas} holds {some(unnamed) or 'none'}."
        )


def _maps(path: Path) -> dict[str, tuple[Grid | None, NDArray[Any]]]:
    if path.suffix == ".annot":
        with opening(path):
            labels = read_annot(path)[0]
        return {side_of(path): (Grid(labels.shape), labels)}
    if path.suffix == ".label":
        with opening(path):
            vertices = np.atleast_1d(read_label(path))
            return {side_of(path): (None, np.minimum(np.bincount(vertices, minlength=1), 1))}
    scan = open_scan(path)
    return {
        part: (scan.grids[part], np.nan_to_num(values, nan=-1, posinf=-1, neginf=-1))
        for part, values in scan.only_map().items()
    }


def _own_names(path: Path) -> dict[int, str]:
    with opening(path):
        if path.suffix == ".annot":
            return dict(enumerate(name.decode() for name in read_annot(path)[2]))
        image: Any = None if path.suffix == ".label" else nib.load(path)
        if isinstance(image, nib.GiftiImage):
            return {label.key: label.label or "" for label in image.labeltable.labels}
        if isinstance(image, nib.Cifti2Image):
            maps: Any = image.header.get_axis(0)
            if isinstance(maps, LabelAxis):
                return {int(key): name for key, (name, _) in maps.label[0].items()}
    return {}

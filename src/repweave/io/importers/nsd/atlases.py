"""NSD's regions by name."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from repweave.errors import InputError
from repweave.io.importers.grids import Indices, places_by_label
from repweave.io.importers.label_names import read_label_names
from repweave.io.importers.scans import Values, open_scan
from repweave.io.importers.selection import pool, select_regions

PAPER_REGIONS = ("V1v", "V1d", "V2v", "V2d", "V3v", "V3d", "V4", "ventral", "lateral", "dorsal")

# Labels from 1 upward. Algonauts stores these names only as a pickle, which is never opened.
LABELS = {
    "prf-visualrois": "V1v V1d V2v V2d V3v V3d hV4",
    "streams": "early midventral midlateral midparietal ventral lateral parietal",
    "floc-faces": "OFA FFA-1 FFA-2 mTL-faces aTL-faces",
    "floc-bodies": "EBA FBA-1 FBA-2 mTL-bodies",
    "floc-places": "OPA PPA RSC",
    "floc-words": "OWFA VWFA-1 VWFA-2 mfs-words mTL-words",
    "nsdgeneral": "nsdgeneral",
}
PAPER_NAMES = {"V4": "hV4", "dorsal": "parietal"}

Regions = dict[str, list[tuple[str, int]]]  # the atlas and label of each part of each region


def named_atlases(wanted: Iterable[str]) -> list[str]:
    """The atlases that are asked for as in `Kastner2015:LO1`."""
    found = (atlas for item in wanted for atlas in re.findall(r"(\w[\w-]*):", item))
    return list(dict.fromkeys(found))


def find_regions(wanted: Iterable[str], names_file: Callable[[str], Path]) -> Regions:
    known = {
        name: (atlas, label)
        for atlas, names in LABELS.items()
        for label, name in enumerate(names.split(), 1)
    }
    known |= {alias: known[name] for alias, name in PAPER_NAMES.items()}
    for atlas in named_atlases(wanted):
        names = (
            dict(enumerate(LABELS[atlas].split(), 1))
            if atlas in LABELS
            else read_label_names(names_file(atlas))
        )
        known |= {f"{atlas}:{name}": (atlas, label) for label, name in names.items() if label > 0}
    chosen = select_regions(wanted, known)
    return {name: [known[part] for part in parts] for name, parts in chosen.items()}


def atlases_of(regions: Regions) -> list[str]:
    return list(dict.fromkeys(atlas for parts in regions.values() for atlas, _ in parts))


def read_atlas(file: Path, to_fsaverage: Path | None = None) -> Values:
    [labels] = open_scan(file).only_map().values()
    if to_fsaverage is None:
        return labels
    [nearest] = open_scan(to_fsaverage).only_map().values()  # native vertices, counted from 1
    if not 1 <= nearest.min() <= nearest.max() <= len(labels):
        raise InputError(f"{to_fsaverage} does not fit {file}. Are they the same subject's?")
    return labels[nearest.astype(np.intp) - 1]


def region_units(regions: Regions, atlases: dict[str, NDArray[np.generic]]) -> dict[str, Indices]:
    places = {atlas: places_by_label(labels) for atlas, labels in atlases.items()}
    return {
        name: pool(places[atlas][label] for atlas, label in parts if label in places[atlas])
        for name, parts in regions.items()
    }

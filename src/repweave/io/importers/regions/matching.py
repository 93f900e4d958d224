"""Laying regions over the betas: on the same grid, resampled on request, or refused."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from repweave.errors import InputError
from repweave.io.importers.grids import SURFACE, VOLUME, Grid, Indices, places_by_label
from repweave.io.importers.regions.atlases import Labelling
from repweave.io.importers.selection import pool
from repweave.wording import some


@dataclass
class Located:
    places: dict[str, dict[str, Indices]] = field(default_factory=dict)  # by region, then part
    notes: list[str] = field(default_factory=list)


def locate(
    labellings: Iterable[Labelling], grids: dict[str, Grid], betas: Path, *, resample: bool
) -> Located:
    located = Located()
    resampled: dict[str, None] = {}
    offered: dict[str, Path] = {}
    used = set()
    for labelling in labellings:
        offered[labelling.part] = labelling.path
        if (part := _part_for(labelling, grids, betas)) is None:
            continue
        used.add(part)
        labels = _labels_on(labelling, grids[part], betas, resample=resample)
        if labels is not labelling.labels:
            resampled[labelling.path.name] = None
        places = places_by_label(labels)
        for label, name in labelling.names.items():
            parts, none = located.places.setdefault(name, {}), np.empty(0, np.intp)
            parts[part] = pool([parts.get(part, none), places.get(label, none)])
    if SURFACE in grids and {"left", "right"} <= offered.keys():
        raise _unknown_side(betas)
    if not used:
        raise InputError(
            f"{some(offered.values())} labels {_describe(offered)}, but {betas} holds "
            f"{_describe(grids)}. Give regions for the same space and hemisphere."
        )
    if (both := offered.keys() | grids.keys()) - used - {SURFACE, VOLUME} and SURFACE not in both:
        located.notes.append(f"only {_describe(used)} has both betas and regions.")
    if resampled:
        located.notes.append(f"resampled to the betas' grid: {some(resampled, 3)}.")
    return located


def _part_for(labelling: Labelling, grids: dict[str, Grid], betas: Path) -> str | None:
    part, surfaces = labelling.part, [name for name in grids if name != VOLUME]
    if part == VOLUME and surfaces and labelling.grid and labelling.grid.stored is None:
        return None  # its cortical regions would be cut down to stray subcortical voxels
    if part in grids:
        return part
    if part == SURFACE and len(surfaces) > 1:
        raise _unknown_side(labelling.path)
    return surfaces[0] if part != VOLUME and surfaces and SURFACE in (part, *surfaces) else None


def _labels_on(labelling: Labelling, grid: Grid, betas: Path, *, resample: bool) -> NDArray[Any]:
    own = labelling.grid
    if own.coincides(grid) if own else len(labelling.labels) <= grid.size:
        return labelling.labels
    differ = f"{labelling.path} has {own or f'vertex {len(labelling.labels) - 1:,}'}, but {betas} "
    differ += f"has {grid}."
    if own is None or own.affine is None:
        raise InputError(f"{differ} They are different surfaces: map one onto the other first.")
    if not (own.placed and grid.placed):
        raise InputError(
            f"{differ} The header of {betas if own.placed else labelling.path} does not say where "
            "its voxels lie, so neither can be resampled. Save both on one grid."
        )
    if not resample:
        raise InputError(
            f"{differ} If both are in the same space (the same template, or this subject's own), "
            "add --resample. If not, register the regions to the betas first."
        )
    return _nearest(labelling.labels, own.affine, grid)


def _nearest(labels: NDArray[Any], affine: NDArray[np.float64], grid: Grid) -> NDArray[Any]:
    from nilearn.image import resample_img
    from nilearn.image.resampling import BoundingBoxError

    # nilearn stops at the centres of the outermost voxels; a border lets it reach their edges.
    bordered = np.pad(labels + 1, 1).astype(np.int32)
    image = nib.Nifti1Image(bordered, affine @ nib.affines.from_matvec(np.eye(3), [-1, -1, -1]))
    try:
        resampled = resample_img(
            image, grid.affine, grid.shape, "nearest", force_resample=True, copy_header=True
        )
    except BoundingBoxError:
        return np.full(grid.shape, -1)
    return np.asarray(resampled.get_fdata() - 1)


def _unknown_side(path: Path) -> InputError:
    return InputError(
        f"{path} does not say which hemisphere it is. Put lh or rh in its name: lh.{path.name}"
    )


def _describe(parts: Iterable[str]) -> str:
    words = {VOLUME: "a volume", SURFACE: "a surface"}
    return " and ".join(words.get(part, f"the {part} surface") for part in sorted(parts))

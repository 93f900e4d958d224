"""Numbers and labels out of the objects that hold them: pandas, xarray, torch, rsatoolbox."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repweave.cohort import words
from repweave.cohort.frames import split_frame
from repweave.cohort.ids import as_text
from repweave.cohort.member import check_matrix
from repweave.cohort.rows import RowLabels
from repweave.errors import InputError


@dataclass(frozen=True, eq=False)
class Unwrapped:
    values: NDArray[Any]
    labels: RowLabels
    group: str
    subject: str


def unwrap(value: Any, where: str, *, ids_given: bool = False) -> Unwrapped:
    """A checked matrix with its own labels. No library is imported: it was, if it made `value`."""
    along: dict[Any, Any] = {}
    about: Mapping[Any, Any] = {}
    gaps: tuple[int, ...] = ()
    if _is(value, "pandas", "DataFrame"):
        gaps = value.attrs.get("empty_lines_after", ())
        value, along = split_frame(value, where)
    elif _is(value, "xarray", "DataArray") and value.ndim == 2:
        about = value.attrs | {k: c.values[()] for k, c in value.coords.items() if not c.ndim}
        value, along = _split_data_array(value)
    elif _is(value, "rsatoolbox.data.base", "DatasetBase"):
        along = {k: v for k, v in value.obs_descriptors.items() if k != "index"}
        value, about = value.measurements, value.descriptors
    group, subject = (about.get(words.find(about, each)) for each in (words.GROUP, words.SUBJECT))
    return Unwrapped(
        as_matrix(value, where),
        replace(RowLabels.among(along, where, ids_given=ids_given), gaps=gaps),
        as_text(group),
        as_text(subject),
    )


def _is(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_matrix(value: Any, where: str) -> NDArray[Any]:
    if _is(value, "torch", "Tensor"):
        value = value.detach().to_dense().cpu()
        value = value.float() if value.is_floating_point() and value.itemsize < 4 else value
    elif hasattr(value, "toarray"):
        check_matrix(where, value.shape, value.dtype)
        value = value.toarray()
    elif _is(value, "numpy.ma", "MaskedArray") and value.dtype.kind in "biuf":
        value = value.astype(np.result_type(value, np.float32)).filled(np.nan)
    try:
        matrix = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where} is not a matrix of numbers: {error}") from None
    check_matrix(where, matrix.shape, matrix.dtype)
    return matrix


def _split_data_array(array: Any) -> tuple[Any, dict[Any, Any]]:
    """Rows lie along the axis that is named for stimuli, or else the first not for units."""
    axes = {name: c.dims[0] for name, c in array.coords.items() if c.ndim == 1}
    axes |= {dim: dim for dim in array.dims}
    other = array.dims[words.word(array.dims[0]) in words.UNIT]
    axis = axes.get(words.find(axes, words.ROW_NAME), other)
    along = {name: c.values for name, c in array.coords.items() if c.dims == (axis,)}
    if axis in along and words.find(along, words.ROW_NAME) is None:
        along = {k: v for k, v in along.items() if k == axis or words.word(k) in words.BLOCK}
    return array.transpose(axis, ...).values, along

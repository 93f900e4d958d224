"""Similarity matrices as users hold them, made into one checked array."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from repweave.analysis.matrices import Floats
from repweave.errors import InputError
from repweave.wording import some

Labels = Mapping[Any, Any] | Iterable[Any]


@dataclass(frozen=True)
class Views:
    names: list[str]
    members: list[Hashable]
    values: Floats  # (view, member, member), finite
    carried: dict[str, dict[Hashable, object]]  # the groups and subjects that came with them

    def labels(self, kind: str, given: Labels | None) -> list[str]:
        """Each member's group or subject, "" for none: as given, or else as carried."""
        if given is None:
            given = self.carried.get(kind, [None] * len(self.members))
        elif isinstance(given, xr.DataArray):
            given = given.to_series()
        if isinstance(given, pd.Series):
            # Where either side is merely numbered, there are no names to align by.
            unnamed = self.members == list(range(len(self.members)))
            numbered = pd.api.types.is_integer_dtype(given.index)
            by_name = set(self.members) <= set(given.index) or not (unnamed or numbered)
            given = given.to_dict() if by_name else given.to_list()
        if isinstance(given, Mapping):
            as_text = {str(name): label for name, label in given.items()}  # as `compare` names them
            if absent := [member for member in self.members if str(member) not in as_text]:
                raise InputError(f"The {kind}s lack an entry for {_some(absent)}.")
            given = [as_text[str(member)] for member in self.members]
        labels = [given] if isinstance(given, str) else list(given)
        if len(labels) != len(self.members):
            raise InputError(
                f"There are {len(self.members)} members but {len(labels)} {kind} labels. "
                "Give one for each member."
            )
        return ["" if pd.isna(label) else str(label) for label in labels]


def read_views(similarity: Any) -> Views:
    """Labelled matrices are aligned to the first of them; plain ones are taken in order."""
    matrices = _by_name(similarity)
    if not matrices:
        raise InputError("There is no similarity matrix.")
    frames = {name: _square(name, matrix) for name, matrix in matrices.items()}
    first = next((name for name in frames if _is_named(frames[name])), next(iter(frames)))
    members = list(frames[first].index)
    values = [_aligned(name, frame, members, first) for name, frame in frames.items()]
    carried = {
        kind: matrix[kind].to_series().to_dict()
        for matrix in matrices.values()
        for kind in ("group", "subject")
        if isinstance(matrix, xr.DataArray) and kind in matrix.coords and matrix[kind].ndim == 1
        if (matrix[kind] != "").any()
    }
    return Views(list(frames), members, np.stack(values), carried)


def _by_name(similarity: Any) -> dict[str, Any]:
    if isinstance(similarity, Mapping):
        return {str(name): _without_lone_metric(matrix) for name, matrix in similarity.items()}
    if getattr(similarity, "ndim", None) == 2:
        return {"the matrix": similarity}
    if isinstance(similarity, xr.DataArray) and similarity.ndim == 3:
        dim = next(dim for dim in similarity.dims if dim not in ("source", "target"))
        names = [str(name) for name in similarity[dim].to_numpy()]
        if len(set(names)) < len(names):
            raise InputError(f"The views' names repeat: {_some(names)}.")
        return {name: similarity.isel({dim: index}) for index, name in enumerate(names)}
    if isinstance(similarity, str) or not isinstance(similarity, Iterable):
        raise InputError("Give the similarities as a mapping from a name to a square matrix.")
    return _by_name({f"view {number}": matrix for number, matrix in enumerate(similarity, 1)})


def _without_lone_metric(matrix: Any) -> Any:
    """What `compare` gives for one metric is a view too."""
    lone = isinstance(matrix, xr.DataArray) and matrix.sizes.get("metric") == 1
    return matrix.squeeze("metric") if lone else matrix


def _square(name: str, matrix: Any) -> pd.DataFrame:
    try:
        if isinstance(matrix, xr.DataArray) and matrix.ndim == 2:
            matrix = matrix.to_pandas()
        values = np.array(matrix, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name!r} is not a matrix of numbers ({error}). Names belong in a DataFrame's index: "
            "read a table with index_col=0."
        ) from error
    if values.ndim != 2 or values.shape[0] != values.shape[1] or len(values) < 3:
        raise InputError(
            f"{name!r} has shape {values.shape}, but a similarity matrix is square, "
            "with a row and a column for each of at least 3 members."
        )
    numbered = pd.RangeIndex(len(values))
    if not isinstance(matrix, pd.DataFrame) or all(axis.equals(numbered) for axis in matrix.axes):
        return pd.DataFrame(values)
    rows, columns = list(matrix.index), list(matrix.columns)
    if set(map(str, rows)) != set(map(str, columns)):  # names on one axis serve for both
        if matrix.index.equals(numbered):
            rows = columns
        elif matrix.columns.equals(numbered):
            columns = rows
    # A CSV's header is read as text even where its first column is read as numbers.
    order = {str(column): position for position, column in enumerate(columns)}
    if repeated := [
        row for row, again in zip(rows, pd.Index(rows).duplicated(), strict=True) if again
    ]:
        raise InputError(f"{name!r} has more than one row named {_some(repeated)}.")
    if absent := [row for row in rows if str(row) not in order]:
        raise InputError(f"{name!r} has a row but no column named {_some(absent)}.")
    return pd.DataFrame(values[:, [order[str(row)] for row in rows]], rows, rows)


def _is_named(frame: pd.DataFrame) -> bool:
    return not isinstance(frame.index, pd.RangeIndex)


def _aligned(name: str, frame: pd.DataFrame, members: list[Hashable], first: str) -> Floats:
    if _is_named(frame):
        if odd := sorted(set(members) ^ set(frame.index), key=str):
            raise InputError(
                f"{first!r} and {name!r} must hold the same members, but only one has {_some(odd)}."
            )
        order = frame.index.get_indexer(pd.Index(members))
        frame = frame.iloc[order, order]
    elif len(frame) != len(members):
        raise InputError(f"{first!r} has {len(members)} members, but {name!r} has {len(frame)}.")
    values = frame.to_numpy(copy=True)
    diagonal = np.diag(values).copy()
    np.fill_diagonal(values, 0)  # no method reads it, and many tools leave it blank
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"{name!r} holds {values[row, column]} for {members[row]!r} and {members[column]!r}. "
            "Every pair of members needs a finite score."
        )
    if not diagonal.any() and values.min() == 0 and values.any():
        raise InputError(
            f"{name!r} looks like distances: it is 0 on the diagonal and nowhere below 0. "
            "Negate distances; if these are similarities, set the diagonal to 1 or NaN."
        )
    return values


def _some(names: list[Any]) -> str:
    return some(map(repr, names))

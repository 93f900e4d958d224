"""Recordings from the arguments of `Cohort`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from repweave.cohort.arrays import unwrap
from repweave.cohort.ids import as_text
from repweave.cohort.member import Borrowed, Recording, check_member_count, described
from repweave.cohort.rows import RowLabels
from repweave.cohort.table import (
    Labels,
    as_sequence,
    default_names,
    find_column,
    named_columns,
    per_member,
    read_row,
)
from repweave.errors import InputError, Problems


def recordings_from(
    arrays: Mapping[Any, Any] | Iterable[Any],
    groups: Labels | None,
    subjects: Labels | None,
    stimuli: Labels | None,
    blocks: Labels | None,
    columns: Any,
    problems: Problems,
) -> list[Recording]:
    if isinstance(arrays, Mapping):
        names, values = [as_text(name) for name in arrays], list(arrays.values())
    elif isinstance(arrays, Iterable) and not isinstance(arrays, str) and _ndim(arrays) != 2:
        values = list(arrays)
        names = default_names(len(values))
    else:
        raise InputError(
            "The members are a mapping from names to matrices, or a sequence of matrices. "
            "For files, use repweave.read."
        )
    check_member_count(len(values))
    if "" in names:
        raise InputError("A member's name is empty.")
    table = _columns(columns, names)
    arguments = {
        column: per_member(labels, names, f"{column}s")
        for column, labels in (("group", groups), ("subject", subjects))
        if labels is not None
    }
    ids_of, blocks_of = _for_rows(stimuli, names, "stimuli"), _for_rows(blocks, names, "blocks")

    @cache
    def given(ids: tuple[Any, ...] | None, blocks: tuple[Any, ...] | None) -> RowLabels:
        return RowLabels.given(ids, blocks, "stimuli")

    recordings = []
    for at, (name, value, ids, its_blocks) in enumerate(
        zip(names, values, ids_of, blocks_of, strict=True)
    ):
        with problems.noting():
            where = described(name, "")
            array = unwrap(value, where, ids_given=ids is not None)
            row = read_row({heading: cells[at] for heading, cells in table.items()}, where)
            row["group"] = row.get("group") or array.group
            row["subject"] = row["subject"] or array.subject
            row |= {column: as_text(labels[at]) for column, labels in arguments.items()}
            labels = array.labels.overridden(given(ids, its_blocks), where)
            recordings.append(Recording(name, Borrowed(array.values), labels, row))
    return recordings if isinstance(arrays, Mapping) else _named_by_labels(recordings)


def _columns(columns: Any, names: list[str]) -> dict[str, list[str]]:
    """Each column's cells as text, in the members' order."""
    if columns is None:
        return {}
    if hasattr(columns, "columns"):
        naming = find_column(columns, "name")
        if naming and set(names) <= set(map(as_text, columns[naming])):
            columns = columns.set_index(naming, drop=False)
    elif not isinstance(columns, Mapping):
        raise InputError(
            "columns is a DataFrame, or a mapping from a column's name to one value for each "
            f"member, not {type(columns).__name__}."
        )
    return named_columns(
        (heading, list(map(as_text, per_member(values, names, f"The column {heading!r}"))))
        for heading, values in columns.items()
    )


def _named_by_labels(recordings: list[Recording]) -> list[Recording]:
    """Members of a sequence are called by a column, or subject_group, if that tells all apart."""
    rows = [recording.row for recording in recordings]
    for names in (
        [row["name"] for row in rows if row.get("name")],
        [f"{row['subject']}_{row['group']}" for row in rows if row["subject"] and row["group"]],
    ):
        if len(set(names)) == len(recordings):
            return [replace(r, name=name) for r, name in zip(recordings, names, strict=True)]
    return recordings


def _for_rows(labels: Any, names: list[str], argument: str) -> list[tuple[Any, ...] | None]:
    """Each member's labels for its rows, from one sequence for all or one for each."""
    if labels is None:
        return [None] * len(names)
    if not isinstance(labels, Mapping):
        labels = as_sequence(labels, argument)
        if not labels or not (isinstance(labels[0], list) or _ndim(labels[0])):
            return [labels] * len(names)
    each = per_member(labels, names, argument)
    if any(_ndim(rows) > 1 for rows in each):
        raise InputError(f"{argument} must hold one label for each row, in a flat sequence.")
    return [None if rows is None else as_sequence(rows, argument) for rows in each]


def _ndim(value: Any) -> int:
    return int(getattr(value, "ndim", 0))

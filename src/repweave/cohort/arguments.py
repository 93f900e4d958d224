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
from repweave.errors import InputError, Problems
from repweave.wording import counted, some

Labels = Mapping[Any, Any] | Iterable[Any] | None


def recordings_from(
    arrays: Mapping[Any, Any] | Iterable[Any],
    groups: Labels,
    subjects: Labels,
    stimuli: Labels,
    blocks: Labels,
    problems: Problems,
) -> list[Recording]:
    if isinstance(arrays, Mapping):
        names, values = [as_text(name) for name in arrays], list(arrays.values())
    elif isinstance(arrays, Iterable) and not isinstance(arrays, str) and _ndim(arrays) != 2:
        values = list(arrays)
        names = [f"member{number}" for number in range(1, len(values) + 1)]
    else:
        raise InputError(
            "The members are a mapping from names to matrices, or a sequence of matrices. "
            "For files, use repweave.read."
        )
    check_member_count(len(values))
    if "" in names:
        raise InputError("A member's name is empty.")
    group_of, subject_of = _by_name(groups, names, "groups"), _by_name(subjects, names, "subjects")
    ids_of, blocks_of = _for_rows(stimuli, names, "stimuli"), _for_rows(blocks, names, "blocks")

    @cache
    def given(ids: tuple[Any, ...] | None, blocks: tuple[Any, ...] | None) -> RowLabels:
        return RowLabels.given(ids, blocks, "stimuli")

    recordings = []
    for name, value, group, subject, ids, its_blocks in zip(
        names, values, group_of, subject_of, ids_of, blocks_of, strict=True
    ):
        with problems.noting():
            where = described(name, "")
            array = unwrap(value, where, ids_given=ids is not None)
            recordings.append(
                Recording(
                    name,
                    Borrowed(array.values),
                    array.labels.overridden(given(ids, its_blocks), where),
                    (array.group if groups is None else as_text(group)) or None,
                    (array.subject if subjects is None else as_text(subject)) or None,
                )
            )
    return recordings if isinstance(arrays, Mapping) else _named_by_labels(recordings)


def _named_by_labels(recordings: list[Recording]) -> list[Recording]:
    """Members of a sequence are called subject_group, where that tells them all apart."""
    names = [f"{r.subject}_{r.group}" for r in recordings if r.subject and r.group]
    if len(set(names)) < len(recordings):
        return recordings
    return [replace(r, name=name) for r, name in zip(recordings, names, strict=True)]


def _by_name(labels: Any, names: list[str], argument: str) -> list[Any]:
    """One label for each member, from a mapping by name or a sequence."""
    if labels is None:
        return [None] * len(names)
    if hasattr(labels, "to_dict") and not set(names).isdisjoint(_text_index(labels)):
        labels = labels.to_dict()  # a pandas Series that is indexed by name
    if isinstance(labels, Mapping):
        by_name = {as_text(name): label for name, label in labels.items()}
        if (unknown := by_name.keys() - set(names)) and not by_name.keys() >= set(names):
            raise InputError(
                f"{argument} names {some(map(repr, sorted(unknown)))}, but the members are "
                f"{some(map(repr, names))}."
            )
        return [by_name.get(name) for name in names]
    values = _listed(labels, argument)
    if len(values) != len(names):
        raise InputError(
            f"{argument} has {counted(len(values), 'label')} for {counted(len(names), 'member')}."
        )
    return list(values)


def _for_rows(labels: Any, names: list[str], argument: str) -> list[tuple[Any, ...] | None]:
    """Each member's labels for its rows, from one sequence for all or one for each."""
    if labels is None:
        return [None] * len(names)
    if not isinstance(labels, Mapping):
        labels = _listed(labels, argument)
        if not labels or not (isinstance(labels[0], list) or _ndim(labels[0])):
            return [labels] * len(names)
    each = _by_name(labels, names, argument)
    if any(_ndim(rows) > 1 for rows in each):
        raise InputError(f"{argument} must hold one label for each row, in a flat sequence.")
    return [None if rows is None else _listed(rows, argument) for rows in each]


def _listed(labels: Any, argument: str) -> tuple[Any, ...]:
    unordered = isinstance(labels, str | bytes | set) or hasattr(labels, "columns")
    if unordered or not isinstance(labels, Iterable):
        raise InputError(f"{argument} must be a sequence of labels, not {type(labels).__name__}.")
    if hasattr(labels, "dims"):
        labels = labels.values  # type: ignore[attr-defined]
    return tuple(labels.tolist() if hasattr(labels, "tolist") else labels)


def _ndim(value: Any) -> int:
    return int(getattr(value, "ndim", 0))


def _text_index(series: Any) -> list[str]:
    return [label for label in getattr(series, "index", ()) if isinstance(label, str)]

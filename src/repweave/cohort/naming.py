"""Names, groups and subjects: one spelling for each, and no name twice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from repweave.cohort.ids import plain
from repweave.cohort.member import Member
from repweave.errors import InputError
from repweave.wording import some


def refuse_repeated_names(names: Sequence[str]) -> None:
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"Duplicate member names: {some(repeated)}. Give each member a name of its own."
        )


def with_one_spelling(members: Sequence[Member]) -> tuple[list[Member], list[str]]:
    """Groups and subjects that differ only in case, spaces or leading zeros are one."""
    groups, group_notes = _respelt([member.group for member in members], "group")
    subjects, subject_notes = _respelt([member.subject for member in members], "subject")
    respelt = [
        m if (m.group, m.subject) == (group, subject) else replace(m, group=group, subject=subject)
        for m, group, subject in zip(members, groups, subjects, strict=True)
    ]
    return respelt, group_notes + subject_notes


def _respelt(labels: list[str | None], noun: str) -> tuple[list[str | None], list[str]]:
    counts = Counter(label for label in labels if label).most_common()
    usual = {plain(label): label for label, _ in reversed(counts)}
    spelling = {label: usual[plain(label)] for label, _ in counts}
    notes = [f"The {noun} {a!r} was read as {b!r}." for a, b in spelling.items() if a != b]
    return [spelling[label] if label else None for label in labels], notes

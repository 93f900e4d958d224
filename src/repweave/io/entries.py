"""The members as they are listed, before any array is opened, and the names they get."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

SUBJECT_IN_NAME = re.compile(
    r"(?<![^_/. -])(?:subject|subj|sub|participant)[-_]?\d+(?![^_/. -])", re.I
)


@dataclass(frozen=True, eq=False)
class Entry:
    file: Path
    row: dict[str, str]  # of the members table, with a group and a subject
    name: str = ""
    key: str = ""
    stimuli: Path | None = None
    transpose: bool = False


def named(entries: Sequence[Entry]) -> list[Entry]:
    """Each entry without a name gets the first of its default names that no other has."""
    choices = [[entry.name] if entry.name else _default_names(entry) for entry in entries]
    while True:
        counts = Counter(names[0] for names in choices)
        clashing = [names for names in choices if counts[names[0]] > 1 and len(names) > 1]
        if not clashing:
            return [replace(e, name=names[0]) for e, names in zip(entries, choices, strict=True)]
        for names in clashing:
            del names[0]


def _default_names(entry: Entry) -> list[str]:
    stem, key = entry.file.stem, entry.key.strip("/").replace("/", "_")
    folder = entry.file.absolute().parent.name
    names = [stem]
    if entry.row["subject"] and entry.row["group"]:
        names.append(f"{entry.row['subject']}_{entry.row['group']}")
    keyed = f"{stem}_{key}" if key else stem
    return [*names, *[keyed] * bool(key), f"{folder}_{keyed}"]

"""The members table: a row for each member."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path

from repweave.cohort.ids import as_id
from repweave.cohort.member import check_member_count
from repweave.cohort.table import KNOWN, named_columns, read_row, squeezed
from repweave.errors import InputError, Problems
from repweave.io.entries import SUBJECT_IN_NAME, Entry
from repweave.io.tables import parse_table, refuse_unfilled
from repweave.wording import some

MAX_BYTES = 16 * 2**20

YES = ("yes", "y", "true", "t", "1", "x", "ja", "oui", "wahr", "vrai")
NO = ("no", "n", "false", "f", "0", "nein", "non", "falsch", "faux")

ORDINARY = ("mode", "modes", "modal", "kin")  # words of their own, however like a known column
LIKE_SUBJECT = re.compile(r"subj(ect)?s?(ids?|no\.?|nr\.?|num|number|name|code|label|#)?")


def table_entries(path: Path, problems: Problems, remarks: list[str]) -> list[Entry]:
    table = parse_table(path, [name for names in KNOWN.values() for name in names], MAX_BYTES)
    check_member_count(len(table.lines))
    columns = named_columns(
        (heading, [cells[at] for _, cells in table.lines])
        for at, heading in enumerate(table.columns)
    )
    if "file" not in columns:
        raise InputError(f"{path} has no column 'file'. It has: {', '.join(table.columns)}.")
    if not table.lines:
        raise InputError(f"{path} lists no members: it has a header and nothing else.")
    problems.extend(_near_misses(columns, path))
    for individual in ("subject", "model"):
        with problems.noting():
            refuse_unfilled(columns.get(individual, []), individual, path)
    entries, initialled = [], set()
    for at, (number, _) in enumerate(table.lines):
        with problems.noting():
            cells = {heading: column[at] for heading, column in columns.items()}
            entries.append(_entry(cells, path, number))
            if cells.get("subject", "").upper() == "NA":
                initialled.add(entries[-1].row["group"])
    if any(entry.row["subject"] and entry.row["group"] in initialled for entry in entries):
        problems.append(
            f"{path}: the subject NA could be somebody's initials, or mean no subject. "
            "Rename the subject, or leave those cells empty."
        )
    if "subject" not in columns:
        _fill_subjects([entry.row for entry in entries], path, problems, remarks)
    return entries


def _near_misses(columns: Collection[str], path: Path) -> Iterator[str]:
    """A misspelt column would lose its meaning, and that would change results."""
    absent = [name for name in KNOWN if name not in columns]
    for column in columns:
        spelt = squeezed(column)
        if column in KNOWN or spelt in ORDINARY or spelt[-1].isdigit():
            continue
        alike = [name for name in absent if name[0] == spelt[0] and abs(len(name) - len(spelt)) < 2]
        close = get_close_matches(spelt, alike, 1, 0.8)
        if "subject" in absent and LIKE_SUBJECT.fullmatch(spelt):
            close = ["subject"]
        if close:
            yield (
                f"{path} has a column {column!r}, which would have no special meaning. If it "
                f"means {close[0]!r}, call it that; if not, give it a name less like it."
            )


def _entry(cells: dict[str, str], path: Path, line: int) -> Entry:
    row = {"group": ""} | read_row(cells, str(path))
    # Paths and keys are used as they were typed, with every space.
    key, stimuli = (cells[column] if row.get(column) else "" for column in ("key", "stimuli"))
    if not cells["file"]:
        raise InputError(f"{path}, line {line} names no file.")
    if (transpose := as_id(row.get("transpose")).casefold()) not in (*YES, *NO, ""):
        raise InputError(
            f"{path}, line {line}: transpose is {row['transpose']!r}. Write yes or no."
        )
    return Entry(
        file=_located(cells["file"], path.parent),
        row=row,
        name=row.get("name", ""),
        key=key,
        stimuli=_located(stimuli, path.parent) if stimuli else None,
        transpose=transpose in YES,
    )


def _fill_subjects(
    rows: list[dict[str, str]], path: Path, problems: Problems, remarks: list[str]
) -> None:
    """Take the subjects from the members' paths, keys and names, if every one has one."""
    texts = (f"{row['file']}/{row.get('key')}/{row.get('name')}" for row in rows)
    # The last one named counts, since the folders above a file may name another.
    found = [s for text in texts for s in SUBJECT_IN_NAME.findall(text.replace("\\", "/"))[-1:]]
    subjects = some(dict.fromkeys(found))
    if found and len(found) == len(rows):
        remarks.append(
            f"{path} has no column 'subject', so subjects were read from its members' names: "
            f"{subjects}."
        )
        for row, subject in zip(rows, found, strict=True):
            row["subject"] = subject
    elif len(set(found)) < len(found):
        problems.append(
            f"{path} has no column 'subject', though some of its members seem to share one: "
            f"{subjects}. Add that column, and leave it empty for models."
        )


def _located(text: str, folder: Path) -> Path:
    path = Path(text.replace("\\", "/"))  # as Windows writes it
    return folder / (path.expanduser() if path.parts[:1] == ("~",) else path)

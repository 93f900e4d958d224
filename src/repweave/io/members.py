"""The members table: a row for each member."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from repweave.cohort import words
from repweave.cohort.ids import as_id, as_text
from repweave.cohort.member import check_member_count
from repweave.errors import InputError, Problems
from repweave.io.entries import SUBJECT_IN_NAME, Entry
from repweave.io.tables import Table, parse_table
from repweave.wording import some

MAX_BYTES = 16 * 2**20

HEADINGS = {
    "file": ("file", "files", "filename", "file_name", "path", "file_path", "filepath"),
    "group": ("group", "groups"),
    "region": ("region", "regions", "roi"),
    "family": ("family", "families"),
    "subject": words.SUBJECT,
    "name": ("name", "names", "member"),
    "key": ("key", "keys"),
    "stimuli": ("stimuli", "stimulus", "stimuli_file", "stimuli_table"),
    "transpose": ("transpose", "transposed"),
}
YES = ("yes", "y", "true", "t", "1", "x", "ja", "oui", "wahr", "vrai")
NO = ("no", "n", "false", "f", "0", "nein", "non", "falsch", "faux")


def table_entries(path: Path, problems: Problems, remarks: list[str]) -> list[Entry]:
    table = parse_table(path, [name for names in HEADINGS.values() for name in names], MAX_BYTES)
    places = _places(table, path, problems)
    check_member_count(len(table.lines))
    if not table.lines:
        raise InputError(f"{path} lists no members: it has a header and nothing else.")
    if "subject" in places:
        with problems.noting():
            table.refuse_unfilled(table.columns[places["subject"]], path)
    entries, named = [], []
    for number, cells in table.lines:
        with problems.noting():
            row = dict.fromkeys(HEADINGS, "") | {name: cells[at] for name, at in places.items()}
            entries.append(_entry(row, path.parent, f"{path}, line {number}"))
            named.append(_subject_in(row))
    if "subject" in places or not any(named):
        return _without_placeholder_subjects(entries, path, problems)
    found = list(filter(None, named))
    if all(named):
        remarks.append(
            f"{path} has no column 'subject', so subjects were read from its members' names: "
            f"{some(dict.fromkeys(found))}."
        )
        return [replace(e, subject=subject) for e, subject in zip(entries, named, strict=True)]
    if len(set(found)) < len(found):
        problems.append(
            f"{path} has no column 'subject', though some of its members seem to share one: "
            f"{some(dict.fromkeys(found))}. Add that column, and leave it empty for models."
        )
    return entries


def _subject_in(row: dict[str, str]) -> str:
    """The last one named, since the folders above a file may name another."""
    text = f"{row['file']}/{row['key']}/{row['name']}".replace("\\", "/")
    return str(["", *SUBJECT_IN_NAME.findall(text)][-1])


def _places(table: Table, path: Path, problems: Problems) -> dict[str, int]:
    """Where each column is. A misspelt one is refused, since ignoring it would change results."""
    found = {name: words.find(table.columns, names) for name, names in HEADINGS.items()}
    if not found["file"]:
        raise InputError(f"{path} has no column 'file'. It has: {', '.join(table.columns)}.")
    absent = [name for name, heading in found.items() if not heading]
    for column in table.columns:
        if column not in found.values():
            spelt = words.word(column)
            close = get_close_matches(spelt, absent, 1, 0.8)
            close += ["subject"] * ("subject" in absent and "subj" in spelt)
            if close:
                problems.append(
                    f"{path} has a column {column!r}, which would be ignored. If it means "
                    f"{close[0]!r}, call it that; if not, give it a name less like it."
                )
    return {name: table.columns.index(heading) for name, heading in found.items() if heading}


def _entry(row: dict[str, str], folder: Path, where: str) -> Entry:
    name, key, stimuli, transpose = (
        "" if row[column].casefold() in words.NOTHING else row[column]
        for column in ("name", "key", "stimuli", "transpose")
    )
    if not row["file"]:
        raise InputError(f"{where} names no file.")
    if (answer := as_id(transpose).casefold()) not in (*YES, *NO, ""):
        raise InputError(f"{where}: transpose is {transpose!r}. Write yes or no.")
    return Entry(
        file=_located(row["file"], folder),
        name=as_text(name),
        group=as_text(_group(row, where)),
        subject=as_id(row["subject"]),
        key=key,
        stimuli=_located(stimuli, folder) if stimuli else None,
        transpose=answer in YES,
    )


def _group(row: dict[str, str], where: str) -> str:
    given = [row[column] for column in ("group", "region", "family") if row[column]]
    real = [label for label in given if label.casefold() not in words.NOTHING]
    if len(set(real)) > 1 and real[0] != row["group"]:
        raise InputError(
            f"{where} has both a region and a family. Add a column 'group' to say which counts."
        )
    return next(iter(real or given), "")


def _located(text: str, folder: Path) -> Path:
    path = Path(text.replace("\\", "/"))  # as Windows writes it
    return folder / (path.expanduser() if path.parts[:1] == ("~",) else path)


def _without_placeholder_subjects(
    entries: Sequence[Entry], path: Path, problems: Problems
) -> list[Entry]:
    """Models whose subject is "NA" have none. Beside brains in their groups, NA may be initials."""
    blank = [entry.subject.casefold() in words.NOTHING for entry in entries]
    peopled = {entry.group for entry, empty in zip(entries, blank, strict=True) if not empty}
    if any(entry.subject.upper() == "NA" and entry.group in peopled for entry in entries):
        problems.append(
            f"{path}: the subject NA could be somebody's initials, or mean no subject. "
            "Rename the subject, or leave those cells empty."
        )
    return [replace(e, subject="") if empty else e for e, empty in zip(entries, blank, strict=True)]

"""A folder of arrays in place of a members table, and the table that describes it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from repweave.cohort.ids import natural_order
from repweave.cohort.member import check_member_count
from repweave.cohort.table import unify
from repweave.errors import InputError, Problems
from repweave.io.cells import TEXT
from repweave.io.containers import matrix_keys
from repweave.io.entries import SUBJECT_IN_NAME, Entry
from repweave.io.files import opening
from repweave.io.formats import ARRAYS, SPREADSHEETS, open_container
from repweave.io.mistaken import refuse_other_kinds
from repweave.io.tables import write_table
from repweave.output import OutputFolder
from repweave.wording import some

NOTES = ("stimuli", "study", "readme", "license", "licence", "notes", "spm")


def table_in(folder: Path, stem: str) -> Path | None:
    """The folder's members.csv or stimuli.csv, in whichever format."""
    found = [
        f for f in _files(folder) if f.stem.lower() == stem and f.suffix.lower() in SPREADSHEETS
    ]
    if len(found) > 1:
        raise InputError(f"{folder} has several {stem} tables: {some(f.name for f in found)}.")
    return found[0] if found else None


def folder_entries(folder: Path, problems: Problems, remarks: list[str]) -> list[Entry]:
    """A member for each matrix in the folder or, if it has none, in its subfolders."""
    stimuli = table_in(folder, "stimuli")
    top = _files(folder)
    files = _member_files(top)
    if not any(file.suffix.lower() in ARRAYS for file in files):
        refuse_other_kinds(folder, files)
    if not files:
        raise InputError(f"{folder} holds no members.csv and no array files.")
    check_member_count(len(files))
    entries = []
    for file in files:
        with problems.noting():
            keys = _keys(file) or [""]
            for key in keys:
                group, subject = _labels_in(file.relative_to(folder), key if keys[1:] else "")
                row = {"group": group, "subject": subject}
                entries.append(Entry(file, row, key=key, stimuli=stimuli))
    if any(entry.row["group"] for entry in entries):
        remarks.append(f"Groups and any subjects were read from the names in {folder}.")
    if skipped := [f.name for f in top if f.is_file() and f not in {*files, stimuli}]:
        remarks.append(f"These files in {folder} were not taken as members: {some(skipped)}.")
    return entries


def write_members(entries: Sequence[Entry], path: Path) -> None:
    """Write a members table for the user to complete. An existing file is never replaced."""
    import pandas as pd

    if path.suffix.lower() != ".csv":
        raise InputError(f"The table is written as CSV, so {path} needs a name that ends in .csv.")

    def relative(file: Path | None) -> str:
        if file is None:
            return ""
        real = file.parent.resolve() / file.name
        return Path(os.path.relpath(real, path.parent.resolve())).as_posix()

    rows, _ = unify([entry.row for entry in entries])
    drafted = ["file", "key", "name", "group", "subject", "model", "stimuli", "transpose"]
    frame = pd.DataFrame(rows, columns=list(dict.fromkeys([*drafted, *rows[0]]))).assign(
        file=[relative(entry.file) for entry in entries],
        key=[entry.key for entry in entries],
        name=[entry.name for entry in entries],
        stimuli=[relative(entry.stimuli) for entry in entries],
        transpose=["yes" if entry.transpose else "no" for entry in entries],
    )
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        raise InputError(f"{path} exists already, and is never overwritten.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    write_table(frame, path)


def _files(folder: Path) -> list[Path]:
    with opening(folder):
        names = [file.name for file in folder.iterdir() if not file.name.startswith((".", "~$"))]
    return [folder / name for name in natural_order(names)]


def _member_files(top: list[Path]) -> list[Path]:
    """Spreadsheets count only where there are no array files, beside which they are notes."""
    below = [
        f for d in top if d.is_dir() and not OutputFolder(d).private.exists() for f in _files(d)
    ]
    for suffixes, files in product((ARRAYS, SPREADSHEETS), (top, below)):
        found = [f for f in files if f.suffix.lower() in suffixes and f.stem.lower() not in NOTES]
        if found:
            return found
    return []


def _keys(file: Path) -> list[str]:
    if file.suffix.lower() in (".npy", *TEXT):
        return []
    with open_container(file) as contents:
        return matrix_keys(contents)


def _labels_in(file: Path, key: str) -> tuple[str, str]:
    """The group and subject in sub01_V1.npy or sub01/V1.npy; the group in V1/anything.npy."""
    text = f"{file.with_suffix('').as_posix()}/{key}"
    if not (match := SUBJECT_IN_NAME.search(text)):
        return file.parent.name, ""
    rest = re.split(r"[_/ ]+", text.replace(match[0], "_"))
    return "_".join(dict.fromkeys(filter(None, (part.strip("-.") for part in rest)))), match[0]

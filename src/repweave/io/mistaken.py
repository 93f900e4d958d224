"""Folders that are given as cohorts but hold a study, brain images or pictures."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from repweave.errors import InputError
from repweave.io.containers import matrix_keys, take
from repweave.io.formats import BRAIN_IMAGES, open_container
from repweave.output import OutputFolder

PICTURES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp")
FILES_SEEN, TABLES_TRIED = 2000, 8


def refuse_other_kinds(folder: Path, tables: list[Path]) -> None:
    """For a folder without array files, whose `tables` may or may not be its members."""
    if (folder / "study.nc").exists() and all(t.parent.name == "tables" for t in tables):
        raise InputError(
            f"{folder} is a finished study, and holds no members. Open its report.html, or read "
            "it with rw.load. To run it again, give the members table that it was made from."
        )
    names = [name.lower() for name in islice(_file_names(folder), FILES_SEEN)]
    for suffixes, kind, command in (
        (BRAIN_IMAGES, "brain images", "regions"),
        (PICTURES, "pictures", "extract"),
    ):
        if any(name.endswith(suffixes) for name in names):
            tried = tables[:TABLES_TRIED]
            if sum(map(_holds_matrices, tried)) > max(1, len(tried) / 2):
                return
            raise InputError(
                f"{folder} holds {kind}, and no members.csv or array files. "
                f"Make members of them with `repweave {command}`."
            )


def _file_names(folder: Path) -> Iterator[str]:
    """Without hidden folders, and those that repweave wrote, whose figures are no stimuli."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if name[0] != "." and not os.path.lexists(OutputFolder(Path(parent, name)).private)
        ]
        yield from names


def _holds_matrices(table: Path) -> bool:
    try:
        with open_container(table) as contents:
            for key in matrix_keys(contents) or contents:  # a text file's shape is not known yet
                take(table, contents, key, transpose=False, ids_given=False)
    except InputError:
        return False
    return True

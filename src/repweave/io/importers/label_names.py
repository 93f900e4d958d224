"""The names of an atlas's labels, from a table or from a FreeSurfer or ITK-SNAP colour table."""

from __future__ import annotations

import re
from pathlib import Path

from repweave.cohort.ids import as_id, as_text
from repweave.cohort.words import word
from repweave.errors import InputError
from repweave.io.cells import Line, open_sheets
from repweave.io.tables import read_table

NUMBER_COLUMNS = ("index", "id", "value", "number", "key", "label_id", "roi_label", "label")
NAME_COLUMNS = ("name", "region", "label_name", "roi_name", "roi", "label")
COLUMNS = tuple(dict.fromkeys(NUMBER_COLUMNS + NAME_COLUMNS))
MAX_BYTES = 16 << 20

INTEGER = re.compile(r"-?[0-9]{1,9}")
COLOUR_AFTER = re.compile(r"( [0-9.]+){3,4}$")
COLOUR_BEFORE = re.compile(r'^([0-9.]+ ){6}(?=")')
FORM = "Each row needs a label's number and its name, as under the header `index,name`."


def read_label_names(path: Path) -> dict[int, str]:
    with open_sheets(path, MAX_BYTES, expect=COLUMNS) as sheets:
        lines = [line for sheet in sheets.values() for line in sheet.lines()]
    has_header = any(_is_header(cells) for _, cells in lines)
    names: dict[int, str] = {}
    for number, name in _from_columns(path) if has_header else _from_lines(path, lines):
        if names.setdefault(number, name) != name:
            raise InputError(f"{path} names label {number} both {names[number]!r} and {name!r}.")
    if not names:
        raise InputError(f"{path} names no label. {FORM}")
    return names


def _is_header(cells: list[str]) -> bool:
    words = set(map(word, cells))
    numbers, names = words.intersection(NUMBER_COLUMNS), words.intersection(NAME_COLUMNS)
    return bool(numbers and names) and len(numbers | names) > 1


def _from_columns(path: Path) -> list[tuple[int, str]]:
    table = read_table(path, expect=COLUMNS)
    candidates = {name: [*map(as_id, table[name])] for name in NUMBER_COLUMNS if name in table}
    numeric = {
        name: cells for name, cells in candidates.items() if all(map(INTEGER.fullmatch, cells))
    }
    name_column = next((name for name in NAME_COLUMNS if name in table and name not in numeric), "")
    if not numeric:
        column, cells = next(iter(candidates.items()))
        wrong = next(cell for cell in cells if not INTEGER.fullmatch(cell))
        raise InputError(f"{path} has {wrong!r} under {column}, not a whole number. {FORM}")
    numbers, *others = {tuple(map(int, cells)) for cells in numeric.values()}
    if others:
        raise InputError(
            f"{path} has different numbers under {' and '.join(numeric)}. "
            "Keep only the column that holds the atlas's values."
        )
    if not name_column:
        raise InputError(f"{path} has no column of names. {FORM}")
    names = map(as_text, table[name_column])
    return [(number, name) for number, name in zip(numbers, names, strict=True) if name]


def _from_lines(path: Path, lines: list[Line]) -> list[tuple[int, str]]:
    pairs: list[tuple[int, str]] = []
    for line, cells in lines:
        cells = [cell for cell in cells if cell]
        delimited = INTEGER.fullmatch(as_id(cells[0])) and not as_id(cells[-1]).startswith('"')
        text = as_text(" ".join(cells[:2] if delimited else cells))
        number, _, name = text.partition(" #")[0].partition(" ")
        name = COLOUR_AFTER.sub("", COLOUR_BEFORE.sub("", name)).strip('"')
        if INTEGER.fullmatch(as_id(number)) and re.search(r"[^\d .]", name):
            pairs.append((int(as_id(number)), name))
        elif (pairs and not text.startswith("#")) or INTEGER.fullmatch(number):
            raise InputError(f"{path}, line {line} is {text[:80]!r}. {FORM}")
    return pairs

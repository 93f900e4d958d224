"""Numbers as people and spreadsheets spell them: 1,234.5, 1.234,5, −1, NA."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from repweave.cohort.words import NOTHING, SPELLINGS, as_number
from repweave.errors import InputError
from repweave.io.cells import Sheet

WIDE = 100  # cells in a line, from which Arrow's faster parser repays the cost of calling it


def is_number(cell: str) -> bool:
    return any(spelling.fullmatch(cell) for spelling in SPELLINGS.values())


def is_text(cell: str) -> bool:
    return cell.casefold() not in NOTHING and not is_number(cell)


def number_reader(
    sample: list[str], sheet: Sheet, where: str
) -> Callable[[Sequence[str]], NDArray[np.float64]]:
    """A reader of lines, in the one spelling that these cells show."""
    import pyarrow as pa

    point = _decimal_mark(sample, sheet.delimiter, where)
    thousands = "," if point == "." else "."

    def careful(cell: str) -> float:
        if cell.casefold() in NOTHING or cell.casefold() == "-nan":
            return np.nan
        if not SPELLINGS[point].fullmatch(cell):
            mixed = f" with {point!r} as its decimal mark, like the rest" * is_number(cell)
            raise ValueError(f"{cell[:50]!r} is not a number{mixed}.")
        return as_number(cell, point)

    def read(cells: Sequence[str]) -> NDArray[np.float64]:
        joined = "\n".join(cells)
        if thousands not in joined and "_" not in joined:
            try:
                plain = joined.replace(",", ".").split("\n") if point == "," else cells
                if len(plain) < WIDE:
                    return np.array(plain, np.float64)
                return np.asarray(pa.array(plain, pa.string()).cast(pa.float64()))
            except ValueError:
                pass
        return np.fromiter(map(careful, cells), np.float64, len(cells))

    return read


def _decimal_mark(sample: list[str], delimiter: str, where: str) -> str:
    marked = [cell for cell in sample if "," in cell or "." in cell]
    points, commas = (sum(map(bool, map(each.fullmatch, marked))) for each in SPELLINGS.values())
    if points == commas:
        either = [cell for cell in marked if is_number(cell) and ("," in cell or delimiter == ";")]
        if either:
            raise InputError(
                f"{where} has numbers such as {either[0]}, where the mark could part decimals or "
                "thousands. Save it with decimal points and no thousands separators."
            )
    return "," if commas > points else "."

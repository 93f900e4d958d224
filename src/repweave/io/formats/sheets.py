"""Members kept as tables: text, workbooks and Parquet."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from repweave.io.cells import open_sheets
from repweave.io.formats.stored import Contents, Stored
from repweave.io.numbers import has_numbers, numeric_frame

MAX_SHEET_BYTES = 2**30


@contextmanager
def open_spreadsheet(path: Path) -> Iterator[Contents]:
    with open_sheets(path, MAX_SHEET_BYTES, spaced=True) as sheets:
        yield {
            name: Stored(sheet.shape, np.dtype(float), partial(numeric_frame, sheet, str(path)))
            for name, sheet in sheets.items()
            if len(sheets) == 1 or has_numbers(sheet)
        }


@contextmanager
def open_parquet(path: Path) -> Iterator[Contents]:
    import pandas as pd
    from pyarrow.parquet import read_metadata

    about = read_metadata(path)
    shape = (about.num_rows, about.num_columns)
    yield {"": Stored(shape, np.dtype(float), partial(pd.read_parquet, path))}

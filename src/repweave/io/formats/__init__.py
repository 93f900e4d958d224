"""One opener for each kind of file. Each yields the file's arrays by key, still unread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from repweave.errors import InputError
from repweave.io.cells import TEXT, WORKBOOKS
from repweave.io.files import check_file, opening
from repweave.io.formats.hdf5 import open_hdf5, open_netcdf
from repweave.io.formats.matlab import open_matlab
from repweave.io.formats.npy import open_npy, open_npz
from repweave.io.formats.sheets import open_parquet, open_spreadsheet
from repweave.io.formats.stored import NO_PICKLE, Contents
from repweave.io.formats.tensors import open_safetensors, open_torch

Opener = Callable[[Path], AbstractContextManager[Contents]]

ARRAYS: dict[str, Opener] = {
    ".npy": open_npy,
    ".npz": open_npz,
    ".mat": open_matlab,
    ".h5": open_hdf5,
    ".hdf5": open_hdf5,
    ".nc": open_netcdf,
    ".parquet": open_parquet,
    ".safetensors": open_safetensors,
    ".pt": open_torch,
    ".pth": open_torch,
}
SPREADSHEETS = TEXT + WORKBOOKS
OPENERS = ARRAYS | dict.fromkeys(SPREADSHEETS, open_spreadsheet)

PICKLES = (".pkl", ".pickle", ".joblib")
BRAIN_IMAGES = (".nii", ".nii.gz", ".gii", ".mgh", ".mgz")


@contextmanager
def open_container(path: Path) -> Iterator[Contents]:
    check_file(path)
    suffix = path.suffix.lower()
    if suffix in PICKLES:
        raise InputError(f"{path} {NO_PICKLE}")
    if path.name.lower().endswith(BRAIN_IMAGES):
        raise InputError(f"{path} is a brain image. Make members of it with `repweave regions`.")
    if suffix not in OPENERS:
        raise InputError(f"{path} is of no known format. These are: {' '.join(OPENERS)}.")
    with opening(path), OPENERS[suffix](path) as contents:
        yield contents

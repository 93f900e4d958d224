"""An opener for each kind of file, which yields the file's arrays by key, still unread."""

import math
import pickle
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from repweave.errors import InputError
from repweave.io.cells import TEXT, WORKBOOKS, open_sheets
from repweave.io.files import check_file, opening
from repweave.io.numbers import has_numbers, numeric_frame

SPREADSHEETS = TEXT + WORKBOOKS
PICKLES = (".pkl", ".pickle", ".joblib")
BRAIN_IMAGES = (".nii", ".nii.gz", ".gii", ".mgh", ".mgz")
MAX_SHEET_BYTES = 2**30
SAFE_TORCH = "2.6"  # before this, weights_only could still run code
MATLAB_NUMERIC = {"double", "single", "logical"} | {
    f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)
}
NO_PICKLE = (
    "holds pickled Python objects, which are never loaded because they can run code. "
    "Save the numbers alone, as one array of floats."
)

# NumPy reads a header with the ast module, which is not thread-safe in some Python 3.11 releases.
_PARSING = threading.Lock()


@dataclass(frozen=True)
class Stored:
    """An array inside a file, described before it is read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    get: Callable[[], Any]  # an array, or an object that holds one with its labels
    mapped: bool = False  # `get` costs nothing, and works after the file is closed

    @classmethod
    def of(cls, array: Any) -> "Stored":
        return cls(array.shape, array.dtype, lambda: array)


Contents = dict[str, Stored]  # by key, whose parts are joined by /
Found = Iterator[tuple[str, Stored]]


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
    with opening(path), contextmanager(OPENERS[suffix])(path) as contents:
        yield contents


def _open_npy(path: Path) -> Iterator[Contents]:
    with path.open("rb") as stream:
        shape, dtype, order = _npy_header(stream)
        start = stream.tell()
    if dtype.hasobject:
        raise InputError(f"{path} {NO_PICKLE}")
    get = partial(np.memmap, path.absolute(), dtype, "r", start, shape, order)
    yield {"": Stored(shape, dtype, get, mapped=True)}


def _open_npz(path: Path) -> Iterator[Contents]:
    """As in a .npy file, the bytes are only ever viewed as numbers or text, never unpickled."""
    with ZipFile(path) as archive:

        def read(name: str) -> Any:
            with archive.open(name) as stream:
                shape, dtype, order = _npy_header(stream)
                data = stream.read(math.prod(shape) * dtype.itemsize)
            return np.frombuffer(data, dtype).reshape(shape, order=order)

        contents = {}
        for name in archive.namelist():
            with archive.open(name) as stream:
                shape, dtype, _ = _npy_header(stream)
            contents[name.removesuffix(".npy")] = Stored(shape, dtype, partial(read, name))
        if contents and all(stored.dtype.hasobject for stored in contents.values()):
            raise InputError(f"{path} {NO_PICKLE}")
        yield contents


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any], Literal["C", "F"]]:
    first_version = npy.read_magic(stream) == (1, 0)
    read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    with _PARSING:
        shape, fortran_order, dtype = read(stream)
    return shape, dtype, "F" if fortran_order else "C"


def _open_hdf5(path: Path) -> Iterator[Contents]:
    import h5py

    contents = {}

    def visit(key: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            dtype = np.dtype(bytes) if h5py.check_string_dtype(node.dtype) else node.dtype
            contents[key] = Stored(node.shape, dtype, lambda: node[()])

    with h5py.File(path, "r") as file:
        file.visititems(visit)
        yield contents


def _open_netcdf(path: Path) -> Iterator[Contents]:
    import h5py
    import xarray as xr

    raw: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "cache": False}
    if h5py.is_hdf5(path):
        groups = xr.open_groups(path, engine="h5netcdf", **raw)
    else:  # netCDF 3, which has no groups
        groups = {"": xr.open_dataset(path, engine="scipy", mmap=False, **raw)}
    try:
        yield {
            f"{group}/{name}".lstrip("/"): Stored(array.shape, array.dtype, array.compute)
            for group, dataset in groups.items()
            for name, array in dataset.data_vars.items()
        }
    finally:
        for dataset in groups.values():
            dataset.close()


def _open_spreadsheet(path: Path) -> Iterator[Contents]:
    with open_sheets(path, MAX_SHEET_BYTES, spaced=True) as sheets:
        yield {
            name: Stored(sheet.shape, np.dtype(float), partial(numeric_frame, sheet, str(path)))
            for name, sheet in sheets.items()
            if len(sheets) == 1 or has_numbers(sheet)
        }


def _open_parquet(path: Path) -> Iterator[Contents]:
    import pandas as pd
    from pyarrow.parquet import read_metadata

    about = read_metadata(path)
    shape = (about.num_rows, about.num_columns)
    yield {"": Stored(shape, np.dtype(float), partial(pd.read_parquet, path))}


def _open_safetensors(path: Path) -> Iterator[Contents]:
    from safetensors import safe_open

    def read(key: str, kind: str) -> Any:
        framework = "numpy"
        if kind.startswith(("BF", "F8")):  # NumPy has no such floats
            framework = _torch(path).__name__
        with safe_open(path, framework) as file:
            return file.get_tensor(key)

    with safe_open(path, "numpy") as file:
        slices = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118
        yield {
            key: Stored(tuple(s.get_shape()), np.dtype("f4"), partial(read, key, s.get_dtype()))
            for key, s in slices.items()
        }


def _open_torch(path: Path) -> Iterator[Contents]:
    torch = _torch(path)
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is damaged, or holds more than tensors. Other pickled objects are never "
            "loaded, because they can run code. Save a tensor, or a dict of tensors."
        ) from None

    def walk(key: str, value: Any) -> Found:
        if isinstance(value, torch.Tensor):
            yield key[1:], Stored(tuple(value.shape), np.dtype("f4"), value.detach)
        elif isinstance(value, Mapping):
            for name, each in value.items():
                yield from walk(f"{key}/{name}", each)
        elif isinstance(value, list | tuple):
            if all(isinstance(each, str | int) for each in value):
                yield key[1:], Stored.of(np.array(value))
            else:
                yield from walk(key, dict(enumerate(value)))

    yield dict(walk("", saved))


def _torch(path: Path) -> Any:
    try:
        import torch
    except ImportError:
        pass
    else:
        if torch.__version__ >= SAFE_TORCH:  # compares as versions do
            return torch
    raise InputError(
        f'Reading {path} needs a recent torch: in the repweave folder, pip install ".[gpu]"'
    )


def _open_matlab(path: Path) -> Iterator[Contents]:
    """In the shapes that MATLAB shows. B(2).betas and B{2}.betas are B/2/betas."""
    import h5py

    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            yield dict(item for k in file if k[0] != "#" for item in _walk_v73(k, file[k]))
    else:
        yield dict(_variables_v5(path))


def _variables_v5(path: Path) -> Found:
    from scipy.io import loadmat, whosmat

    def load(name: str) -> Any:
        return loadmat(path, variable_names=[name])[name]

    for name, shape, kind in whosmat(path):
        if kind in MATLAB_NUMERIC or kind == "sparse":
            yield name, Stored(shape, np.dtype(float), lambda name=name: load(name))  # type: ignore[misc]
        elif kind in ("struct", "cell", "char"):
            yield from _walk_v5(name, load(name))


def _walk_v5(key: str, value: Any) -> Found:
    if getattr(value, "dtype", None) is None or type(value).__name__.startswith("Matlab"):
        return  # tables, objects and functions
    if value.dtype.names:
        for number, record in enumerate(value.ravel("F"), 1):
            for field in value.dtype.names:
                place = key if value.size == 1 else f"{key}/{number}"
                yield from _walk_v5(f"{place}/{field}", record[field])
    elif value.dtype.hasobject:
        cells = list(value.ravel("F"))
        if cells and all(getattr(cell, "dtype", value.dtype).kind == "U" for cell in cells):
            yield key, Stored.of(np.array(["".join(cell) for cell in cells]))
        else:
            for number, cell in enumerate(cells, 1):
                yield from _walk_v5(f"{key}/{number}", cell)
    else:
        yield key, Stored.of(value)


def _walk_v73(key: str, node: Any) -> Found:
    kind = _matlab_class(node)
    if hasattr(node, "items"):
        for field, child in node.items() if kind in ("struct", "") else ():
            # A field of a struct array has no class, and refers to each element's value.
            if not _matlab_class(child) and hasattr(child, "dtype") and child.dtype.hasobject:
                for number, each in enumerate(_referenced(child), 1):
                    yield from _walk_v73(f"{key}/{number}/{field}", each)
            else:
                yield from _walk_v73(f"{key}/{field}", child)
    elif "MATLAB_empty" in node.attrs:
        return
    elif kind == "cell":
        cells = _referenced(node)
        if all(_matlab_class(cell) == "char" for cell in cells):
            yield key, Stored.of(np.array([_matlab_text(cell[()]) for cell in cells]))
        else:
            for number, cell in enumerate(cells, 1):
                yield from _walk_v73(f"{key}/{number}", cell)
    elif kind == "char":
        yield key, Stored.of(np.array([_matlab_text(row) for row in node[()].T]))
    elif kind in MATLAB_NUMERIC or not kind:
        yield key, Stored(node.shape[::-1], node.dtype, lambda: node[()].T)


def _matlab_class(node: Any) -> str:
    kind = node.attrs.get("MATLAB_class", "")
    return kind.decode() if isinstance(kind, bytes) else str(kind)


def _matlab_text(codes: Any) -> str:
    return str(codes.tobytes().decode("utf-16-le", errors="replace"))


def _referenced(references: Any) -> list[Any]:
    return [references.file[reference] for reference in references[()].ravel()]


ARRAYS: dict[str, Callable[[Path], Iterator[Contents]]] = {
    ".npy": _open_npy,
    ".npz": _open_npz,
    ".mat": _open_matlab,
    ".h5": _open_hdf5,
    ".hdf5": _open_hdf5,
    ".nc": _open_netcdf,
    ".parquet": _open_parquet,
    ".safetensors": _open_safetensors,
    ".pt": _open_torch,
    ".pth": _open_torch,
}
OPENERS = ARRAYS | dict.fromkeys(SPREADSHEETS, _open_spreadsheet)

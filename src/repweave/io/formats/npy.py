"""NumPy's .npy and .npz. Their bytes are only ever viewed as numbers or text, never unpickled."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from repweave.errors import InputError
from repweave.io.formats.stored import NO_PICKLE, Contents, Stored

# NumPy reads a header with the ast module, which is not thread-safe in some Python 3.11 releases.
_PARSING = threading.Lock()


@contextmanager
def open_npy(path: Path) -> Iterator[Contents]:
    with path.open("rb") as stream:
        shape, dtype, order = _header(stream)
        start = stream.tell()
    if dtype.hasobject:
        raise InputError(f"{path} {NO_PICKLE}")
    get = partial(np.memmap, path.absolute(), dtype, "r", start, shape, order)
    yield {"": Stored(shape, dtype, get, mapped=True)}


@contextmanager
def open_npz(path: Path) -> Iterator[Contents]:
    with ZipFile(path) as archive:

        def read(name: str) -> Any:
            with archive.open(name) as stream:
                shape, dtype, order = _header(stream)
                data = stream.read(math.prod(shape) * dtype.itemsize)
            return np.frombuffer(data, dtype).reshape(shape, order=order)

        contents = {}
        for name in archive.namelist():
            with archive.open(name) as stream:
                shape, dtype, _ = _header(stream)
            contents[name.removesuffix(".npy")] = Stored(shape, dtype, partial(read, name))
        if contents and all(stored.dtype.hasobject for stored in contents.values()):
            raise InputError(f"{path} {NO_PICKLE}")
        yield contents


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any], Literal["C", "F"]]:
    first_version = npy.read_magic(stream) == (1, 0)
    read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    with _PARSING:
        shape, fortran_order, dtype = read(stream)
    return shape, dtype, "F" if fortran_order else "C"

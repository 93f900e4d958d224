"""MATLAB files, in the shapes that MATLAB shows. B(2).betas and B{2}.betas are B/2/betas."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from repweave.io.formats.stored import Contents, Stored

Found = Iterator[tuple[str, Stored]]

NUMERIC = {"double", "single", "logical"} | {
    f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)
}


@contextmanager
def open_matlab(path: Path) -> Iterator[Contents]:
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
        if kind in NUMERIC or kind == "sparse":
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
    kind = _class(node)
    if hasattr(node, "items"):
        for field, child in node.items() if kind in ("struct", "") else ():
            # A field of a struct array has no class, and refers to each element's value.
            if not _class(child) and hasattr(child, "dtype") and child.dtype.hasobject:
                for number, each in enumerate(_targets(child), 1):
                    yield from _walk_v73(f"{key}/{number}/{field}", each)
            else:
                yield from _walk_v73(f"{key}/{field}", child)
    elif "MATLAB_empty" in node.attrs:
        return
    elif kind == "cell":
        cells = _targets(node)
        if all(_class(cell) == "char" for cell in cells):
            yield key, Stored.of(np.array([_text(cell[()]) for cell in cells]))
        else:
            for number, cell in enumerate(cells, 1):
                yield from _walk_v73(f"{key}/{number}", cell)
    elif kind == "char":
        yield key, Stored.of(np.array([_text(row) for row in node[()].T]))
    elif kind in NUMERIC or not kind:
        yield key, Stored(node.shape[::-1], node.dtype, lambda: node[()].T)


def _class(node: Any) -> str:
    kind = node.attrs.get("MATLAB_class", "")
    return kind.decode() if isinstance(kind, bytes) else str(kind)


def _text(codes: Any) -> str:
    return str(codes.tobytes().decode("utf-16-le", errors="replace"))


def _targets(references: Any) -> list[Any]:
    return [references.file[reference] for reference in references[()].ravel()]

"""HDF5 and netCDF."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from repweave.io.formats.stored import Contents, Stored


@contextmanager
def open_hdf5(path: Path) -> Iterator[Contents]:
    import h5py

    contents = {}

    def visit(key: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            dtype = np.dtype(bytes) if h5py.check_string_dtype(node.dtype) else node.dtype
            contents[key] = Stored(node.shape, dtype, lambda: node[()])

    with h5py.File(path, "r") as file:
        file.visititems(visit)
        yield contents


@contextmanager
def open_netcdf(path: Path) -> Iterator[Contents]:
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

"""PyTorch's .pt, weights only, and safetensors."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from repweave.errors import InputError
from repweave.io.formats.stored import Contents, Stored

SAFE_TORCH = "2.6"  # before this, weights_only could still run code


@contextmanager
def open_safetensors(path: Path) -> Iterator[Contents]:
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


@contextmanager
def open_torch(path: Path) -> Iterator[Contents]:
    torch = _torch(path)
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is damaged, or holds more than tensors. Other pickled objects are never "
            "loaded, because they can run code. Save a tensor, or a dict of tensors."
        ) from None

    def walk(key: str, value: Any) -> Iterator[tuple[str, Stored]]:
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

"""Where and how scores are computed. None of it changes them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from repweave.devices import check_device
from repweave.errors import InputError


class ExecutionOptions(TypedDict, total=False):
    """The fields of `Execution`, for a function that takes them as keywords."""

    workers: int | None
    device: str
    scheduler: Any
    cache: str | os.PathLike[str] | None
    progress: bool


@dataclass(frozen=True)
class Execution:
    workers: int | None = None
    device: str = "cpu"
    scheduler: Any = None  # the address of a Dask scheduler, or a client
    cache: str | os.PathLike[str] | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers must be at least 1, not {self.workers}.")
        if self.cache is not None and Path(self.cache).expanduser().is_file():
            raise InputError(f"The cache {self.cache} is a file, not a folder.")
        if self.scheduler is None:  # on a cluster, it is the workers that need the device
            check_device(self.device)

"""An array inside a file, described before it is read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Stored:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    get: Callable[[], Any]  # an array, or an object that holds one with its labels
    mapped: bool = False  # `get` costs nothing, and works after the file is closed

    @classmethod
    def of(cls, array: Any) -> Stored:
        return cls(array.shape, array.dtype, lambda: array)


Contents = dict[str, Stored]  # by key, whose parts are joined by /

NO_PICKLE = (
    "holds pickled Python objects, which are never loaded because they can run code. "
    "Save the numbers alone, as one array of floats."
)

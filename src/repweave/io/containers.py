"""Finding one member inside a file, with the labels that are stored beside it."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from repweave.cohort import words
from repweave.cohort.arrays import Unwrapped, unwrap
from repweave.cohort.frames import split_frame
from repweave.cohort.member import check_matrix
from repweave.cohort.rows import RowLabels
from repweave.errors import InputError
from repweave.io.formats.stored import NO_PICKLE, Contents, Stored
from repweave.wording import some

LISTED = 40
MAX_UNPACKED_BYTES = 8 * 2**30


def choose_key(path: Path, contents: Contents, key: str) -> str:
    """The array that is meant. Without a key, the file must hold only one."""
    if key:
        found = [key] if key in contents else [k for k in contents if _parts(k) == _parts(key)]
        complaint = f"has no array {key!r}"
    else:
        found = [k for k, each in contents.items() if _is_data(each) and not _names_stimuli(k)]
        found = list(contents) if len(contents) == 1 else found
        complaint = "holds several arrays" if found else "holds no matrix"
    if len(found) == 1:
        return found[0]
    if list(contents) == [""]:
        raise InputError(f"{path} holds one array, with no name. Leave its key ({key}) empty.")
    if not contents:
        raise InputError(f"{path} holds no array of numbers.")
    by_size = sorted(contents.items(), key=lambda item: not _is_data(item[1]))
    listing = (f"{k} ({' x '.join(map(str, each.shape)) or 'one value'})" for k, each in by_size)
    raise InputError(
        f"{path} {complaint}. Name one of these in the members table's key column: "
        f"{some(listing, LISTED)}."
    )


def matrix_keys(contents: Contents) -> list[str]:
    """The keys of the arrays that could be members."""
    return [
        key
        for key, each in contents.items()
        if _is_data(each) and len(each.shape) == 2 and min(each.shape) > 1
    ]


def take(path: Path, contents: Contents, key: str, transpose: bool, ids_given: bool) -> Unwrapped:
    """Read one member. Its shape is held to the limits first."""
    stored, where = contents[key], f"{path} (array {key!r})" if key else str(path)
    if stored.dtype.hasobject:
        raise InputError(f"{where} {NO_PICKLE}")
    if stored.shape:  # a text file's is not known yet
        check_matrix(where, stored.shape[:: -1 if transpose else 1], stored.dtype)
    if not stored.mapped and (size := _bytes(stored)) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{where} unpacks to {size / 2**30:,.0f} GiB, and the limit is "
            f"{MAX_UNPACKED_BYTES // 2**30} GiB. Save it as .npy, which is read in parts."
        )
    value = stored.get()
    member = unwrap(_transposed(value, where) if transpose else value, where, ids_given=ids_given)
    if member.labels.ids is not None or not (beside := _ids_beside(contents, key)):
        return member
    if not beside.dtype.hasobject:
        ids = np.asarray(beside.get()).ravel().tolist()
        return replace(member, labels=RowLabels.given(ids, None, where))
    if not ids_given:
        raise InputError(
            f"{path} holds its stimulus ids as pickled objects, which are never loaded. Save them "
            "as text, with np.array(ids, dtype=str), or give a stimuli table."
        )
    return member


def _transposed(value: Any, where: str) -> Any:
    if not hasattr(value, "columns"):
        return value.T
    return split_frame(value, where)[0].T


def _ids_beside(contents: Contents, key: str) -> Stored | None:
    """The nearest list named like "stimulus" that is as long as an axis of this array."""
    for other in sorted(filter(_names_stimuli, contents), key=lambda other: -other.count("/")):
        stored, folder = contents[other], other.rpartition("/")[0]
        near = other != key and (not folder or key.startswith(f"{folder}/"))
        length = math.prod(stored.shape)
        if near and length in stored.shape and length in contents[key].shape:
            return stored
    return None


def _bytes(stored: Stored) -> int:
    return math.prod(stored.shape) * stored.dtype.itemsize


def _is_data(stored: Stored) -> bool:
    return stored.dtype.kind in "biufc" and math.prod(stored.shape) > 1


def _names_stimuli(key: str) -> bool:
    return words.word(key.rpartition("/")[2]) in words.STIMULUS


def _parts(key: str) -> list[str]:
    """A key, whether written B/2/betas, /B/2/betas or B(2).betas."""
    return re.findall(r"[^/.(){}\s]+", key.casefold())

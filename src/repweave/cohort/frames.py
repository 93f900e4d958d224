"""A pandas frame's numbers, kept apart from the labels that sit among its columns."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from repweave.cohort import words
from repweave.errors import InputError
from repweave.wording import some

FEWEST_TO_JUDGE = 8
SAMPLED = 64


def split_frame(frame: Any, where: str) -> tuple[Any, dict[Any, Any]]:
    """The columns that are units, and the rows' labels by name."""
    index = frame.index
    along = {
        name or ("" if index.nlevels == 1 else f"level {at}"): index.get_level_values(at)
        for at, name in enumerate(index.names)
    }
    text = [name for name in frame.columns if isinstance(name, str)]
    block = words.find(text, words.BLOCK)
    first = [name for name in frame.columns[:1] if block is None or name != block]
    naming = words.find(text, words.ROW_NAME) or words.find(first, (*words.TIME, *words.INDEX))
    if naming is None and first and frame.dtypes.iloc[0].kind == "O":
        naming = first[0]
    if naming is not None:
        along = {name: values for name, values in along.items() if name not in words.INDEX}
    for name in (naming, block):
        if name is not None and frame[name].ndim == 1:
            along[name], frame = frame[name], frame.drop(columns=name)

    dtypes = frame.dtypes
    if labels := [
        name
        for name, dtype in dtypes.items()
        if dtype.kind not in "biuf"
        or (isinstance(name, str) and words.word(name) in words.NOT_A_UNIT)
    ]:
        raise InputError(
            f"{where} has labels that would be read as data, in column {some(map(repr, labels))}. "
            "Keep only numbers, one column for each unit, and the ids in a column 'stimulus'."
        )
    if not all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in set(dtypes)):
        frame = frame.astype(np.float64)
    values = frame.to_numpy()
    for at in {0, values.shape[1] - 1} if values.shape[1] > 1 else ():
        if len(values) >= FEWEST_TO_JUDGE and _looks_like_labels(values, at):
            raise InputError(
                f"{where}: its {'last' if at else 'first'} column "
                f"({some((f'{v:g}' for v in values[:3, at]), 3)}, ...) looks like an index, which "
                "would be read as data. Head it 'stimulus' if it holds ids, or remove it. If it "
                "really is a unit, use a plain array such as a .npy file."
            )
    return frame, along


def _looks_like_labels(values: NDArray[Any], at: int) -> bool:
    """Whether this column counts the rows, or alone holds whole numbers that vary."""
    column = values[:, at]
    if counts(column):
        return True
    others = np.delete(values[:, :SAMPLED], at, axis=1) if at < SAMPLED else values[:, :SAMPLED]
    return bool(is_whole(column).all() and len(np.unique(column)) > 2 and fractional(others))


def counts(line: NDArray[Any]) -> bool:
    return line[0] in (0, 1) and np.array_equal(line, int(line[0]) + np.arange(len(line)))


def fractional(values: NDArray[Any]) -> bool:
    """Whether most of the values, zeros and gaps apart, are not whole numbers."""
    filled = values[(values != 0) & np.isfinite(values)]
    return bool(2 * is_whole(filled).sum() < filled.size)


def is_whole(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.floor(values) == values)

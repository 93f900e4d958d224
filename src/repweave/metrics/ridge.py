"""Cross-validated ridge from one source to many targets: `RidgeCV`, without refitting.

The dual and the primal form give one answer: each target's folds x units held-out correlations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise, product

import numpy as np
from numpy.typing import NDArray

from repweave.metrics.arrays import (
    Array,
    batch_cells,
    column_dots,
    eigh,
    float32,
    float64,
    namespace,
    row_dots,
    strips,
    to_device,
    to_host,
)
from repweave.metrics.rows import Rows

PENALTIES = np.logspace(-4, 4, 9)  # times the source's number of units
EXACT_STIMULI = 5000  # above this, generalised cross-validation stands in for leave-one-out


@dataclass(frozen=True)
class Folded:
    z: Array  # z-scores, with the rows sorted by fold so that each fold is a view
    folds: tuple[slice, ...]
    nested: bool  # whether the penalty is picked on inner folds, since single rows would leak
    sums: Array  # of each unit in each fold
    squares: Array  # of each row
    inverse_norms: Array  # of each centred unit in each fold; 0 where it has no correlation
    kernel: Array | None  # ZZᵀ, where that is small

    def kernel_block(self, rows: slice, columns: slice) -> Array:
        if self.kernel is None:
            return self.z[rows] @ self.z[columns].T
        return self.kernel[rows, columns]

    @property
    def penalties(self) -> Array:
        return to_device(PENALTIES * self.z.shape[1], self.z)


def holds_kernel(n: int, p: int) -> bool:
    return n <= 2000 or n <= 2 * p


def fold(x: Array, rows: Rows) -> Folded:
    xp = namespace(x)
    n, p = x.shape
    parts = rows.folds()
    folds = tuple(slice(*ends) for ends in pairwise(accumulate(map(len, parts), initial=0)))
    factors = xp.sqrt(n / column_dots(x, x))
    z = xp.empty((n, p), dtype=xp.float32, device=x.device)
    squares = xp.empty(n, dtype=xp.float64, device=x.device)
    sums, spreads = [], []
    for part, held in zip(parts, folds, strict=True):
        block = x[to_device(part, x)]
        block *= factors
        z[held] = block
        block[:] = z[held]  # every moment must describe the same, rounded, values
        squares[held] = row_dots(block, block)
        sums.append(xp.sum(block, axis=0))
        block -= sums[-1] / len(part)
        spreads.append(column_dots(block, block))
    defined = _varies_inside_and_outside(z, folds)
    inverse_norms = defined / xp.sqrt(xp.where(defined, xp.stack(spreads), 1.0))
    nested = not rows.independent and len(folds) > 2
    kernel = z @ z.T if holds_kernel(n, p) else None
    return Folded(z, folds, nested, xp.stack(sums), squares, inverse_norms, kernel)


def _varies_inside_and_outside(z: Array, folds: tuple[slice, ...]) -> Array:
    """A unit that is constant outside a fold gets a constant prediction inside it."""
    xp = namespace(z)
    low = xp.stack([xp.min(z[held], axis=0) for held in folds])
    high = xp.stack([xp.max(z[held], axis=0) for held in folds])
    others = [to_device(np.delete(np.arange(len(folds)), f), z) for f in range(len(folds))]
    outside = [xp.min(low[rest], axis=0) < xp.max(high[rest], axis=0) for rest in others]
    return (low < high) & xp.stack(outside)


def dual_ridge(source: Folded, targets: Sequence[Folded]) -> list[Array]:
    """Ridge on the side of the stimuli, for wide sources and for sources with many targets.

    For one fold and penalty, the cross-validated residuals of any target Y are A·Y, where A
    depends on the source alone. Their squared sum is ⟨AᵀA, YYᵀ⟩, so one product picks the penalty
    for every target, and one more predicts it.
    """
    xp = namespace(source.z)
    kernel = _precise_gram(source.z.T)
    fits = [_hat_matrices(source, kernel, index, targets) for index in range(len(source.folds))]

    def by_fold(positions: list[int], y: Folded) -> list[Array]:
        return [
            _correlation(_predict(xp.stack([hats[k] for k in positions]), y.z, held), y, index)
            for index, (hats, held) in enumerate(zip(fits, source.folds, strict=True))
        ]

    return _in_stacks(by_fold, targets)


def _hat_matrices(
    source: Folded, kernel: Array, index: int, targets: Sequence[Folded]
) -> list[Array]:
    """For each target, the matrix that predicts one fold from the others, at its best penalty."""
    held, train = source.folds[index], to_device(_training_rows(source, index), kernel)
    variances, basis = _centred_spectrum(kernel[train][:, train])
    coordinates = kernel[held][:, train] @ basis
    coordinates -= namespace(kernel).mean(coordinates, axis=0)

    forms = _error_forms(source, index, variances, basis)
    best = to_host(_errors(forms, targets, held)).argmin(axis=0).tolist()
    gains = 1 / (variances + source.penalties[:, None])
    hats = {k: float32((coordinates * gains[k]) @ basis.T) for k in set(best)}
    return [hats[k] for k in best]


def _centred_spectrum(kernel: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors in the space left by the intercept."""
    xp = namespace(kernel)
    kernel = kernel - xp.mean(kernel, axis=0)
    kernel -= xp.mean(kernel, axis=1, keepdims=True)
    # The constant direction is pushed below zero, where it cannot mix with null directions.
    variances, basis = eigh(kernel - (1 + xp.max(kernel)))
    return variances[1:], basis[:, 1:]


def _error_forms(source: Folded, index: int, variances: Array, basis: Array) -> Array:
    """AᵀA for each penalty. A is the residual operator R, each block divided by its own R."""
    xp = namespace(basis)
    m = basis.shape[0]
    sizes = [part.stop - part.start for f, part in enumerate(source.folds) if f != index]
    inner_folds = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
    precision = float64 if source.nested else float32  # blocks of R are ill-conditioned
    basis = precision(basis)
    forms = xp.empty((len(PENALTIES), m, m), dtype=xp.float32, device=basis.device)
    for k, penalty in enumerate(source.penalties):
        root = basis * precision(xp.sqrt(penalty / (variances + penalty)))
        residuals = root @ root.T
        if source.nested:
            for part in inner_folds:
                residuals[part] = xp.linalg.inv(residuals[part, part]) @ residuals[part]
        else:
            residuals *= 1 / xp.linalg.diagonal(residuals)[:, None]
        residuals = float32(residuals)
        forms[k] = residuals.T @ residuals
    return forms


def _errors(forms: Array, targets: Sequence[Folded], held: slice) -> Array:
    """⟨form, kernel⟩ on the training rows, as penalties x targets.

    Rows are added up in double precision: neighbouring penalties can be within 1e-6.
    """
    xp = namespace(forms)
    n, gap = targets[0].z.shape[0], held.stop - held.start
    sides = [(0, held.start, 0), (held.stop, n, gap)]
    step = max(64, 8 * batch_cells(forms) // (n * len(targets)))
    row_ranges = [
        (row, min(row + step, stop), shift)
        for start, stop, shift in sides
        for row in range(start, stop, step)
    ]
    errors = 0
    for (top, bottom, up), (left, right, back) in product(row_ranges, sides):
        if left < right:
            block = xp.stack(
                [y.kernel_block(slice(top, bottom), slice(left, right)) for y in targets]
            )
            form = forms[:, top - up : bottom - up, left - back : right - back]
            by_row = xp.permute_dims(form, (1, 0, 2)) @ xp.permute_dims(block, (1, 2, 0))
            errors += xp.sum(by_row, axis=0, dtype=xp.float64)
    return errors


def _predict(hat: Array, z: Array, held: slice) -> Array:
    """hat · z[training rows], without gathering those rows."""
    if held.start == 0:
        return hat @ z[:, held.stop :]
    prediction = hat[..., : held.start] @ z[:, : held.start]
    if held.stop < z.shape[1]:
        prediction += hat[..., held.start :] @ z[:, held.stop :]
    return prediction


Errors = Callable[[Folded, Sequence[Array]], Array]
"""Targets x penalties of validation error, from their per-fold products with the source."""


def primal_ridge(source: Folded, targets: Sequence[Folded]) -> list[Array]:
    """Ridge on the side of the units, for sources with many more stimuli than units.

    Every fit follows from sums of per-fold products, so time grows linearly with the stimuli.
    Targets come stacked: the first axis of `y` and of all that derives from it runs over them.
    """
    xp = namespace(source.z)
    exact = source.z.shape[0] <= EXACT_STIMULI
    precision = float64 if exact else float32
    grams = [_precise_gram(source.z[held]) for held in source.folds]
    parts = [precision(source.z[held]).T for held in source.folds]

    @cache
    def fit(*without: int) -> _PrimalFit:
        return _PrimalFit(source, grams, without, precision)

    def validation(index: int) -> Errors:
        if source.nested:
            others = [f for f in range(len(grams)) if f != index]
            inner = [fit(*sorted((index, f))).held_out_errors(f, grams[f]) for f in others]
            return lambda y, products: sum(errors(y, products) for errors in inner)
        return fit(index).leave_one_out_errors() if exact else fit(index).generalised_errors

    validations = [validation(index) for index in range(len(grams))]

    def by_fold(positions: list[int], y: Folded) -> list[Array]:
        products = [x @ precision(y.z[:, held]) for x, held in zip(parts, y.folds, strict=True)]
        results = []
        for index, held in enumerate(source.folds):
            best = xp.argmin(validations[index](y, products), axis=1)
            prediction = source.z[held] @ fit(index).weights(y, products, best)
            prediction -= xp.mean(prediction, axis=1, keepdims=True)
            results.append(_correlation(prediction, y, index))
        return results

    return _in_stacks(by_fold, targets)


class _PrimalFit:
    """The source's principal axes on all folds but some, which serve every penalty and target."""

    def __init__(
        self,
        source: Folded,
        grams: Sequence[Array],
        without: tuple[int, ...],
        precision: Callable[[Array], Array],
    ) -> None:
        self.xp = namespace(source.z)
        self.source, self.without, self.precision = source, without, precision
        self.kept = [f for f in range(len(grams)) if f not in without]
        self.count = sum(source.folds[f].stop - source.folds[f].start for f in self.kept)
        self.mean = self._mean(source)
        covariance = sum(grams[f] for f in self.kept) - self.count * self.mean.T * self.mean
        self.variances, axes = eigh(covariance)
        self.axes = precision(axes)
        self.gains = 1 / (self.variances + source.penalties[:, None])
        self._last: tuple[Folded, Array] | None = None

    def weights(self, y: Folded, products: Sequence[Array], penalties: Array) -> Array:
        gains = self.precision(self.gains[penalties])[:, :, None]
        return float32(self.axes @ (gains * self._covariances(y, products)))

    def generalised_errors(self, y: Folded, products: Sequence[Array]) -> Array:
        c, mean = float64(self._covariances(y, products)), self._mean(y)
        total = sum(self.xp.sum(y.squares[:, y.folds[f], None], axis=1) for f in self.kept)
        shrinkage = self.variances * self.gains
        explained = row_dots(c, c) @ ((2 - shrinkage) * self.gains).T
        freedom = self.count - 1 - self.xp.sum(shrinkage, axis=1)
        return (total - self.count * row_dots(mean, mean) - explained) / freedom**2

    def leave_one_out_errors(self) -> Errors:
        train = to_device(_training_rows(self.source, self.without[0]), self.mean)
        scores = (float64(self.source.z[train]) - self.mean) @ self.axes
        inflation = 1 / (1 - 1 / self.count - self.gains @ (scores**2).T)
        spreads = self.xp.stack([(part := scores * row[:, None]).T @ part for row in inflation])
        spreads *= self.gains[:, :, None] * self.gains[:, None]
        row_weights = inflation**2

        def errors(y: Folded, products: Sequence[Array]) -> Array:
            c = self._covariances(y, products)
            centred = y.z[:, train] - self._mean(y)
            total = row_dots(centred, centred) @ row_weights.T
            agreement = row_dots(row_weights @ (scores * (centred @ c.mT)), self.gains)
            fitted = (c @ c.mT).reshape(len(c), -1) @ spreads.reshape(len(spreads), -1).T
            return total - 2 * agreement + fitted

        return errors

    def held_out_errors(self, index: int, gram: Array) -> Errors:
        """Errors on one of the folds left out, less a constant that no penalty changes."""
        held = self.source.folds[index]
        sums, axes = self.source.sums[index : index + 1], float64(self.axes)
        offset = sums - (held.stop - held.start) * self.mean
        spread = axes.T @ (gram - self.mean.T * sums - offset.T * self.mean) @ axes
        corrections = self.xp.concat([self.mean, offset]).T

        def errors(y: Folded, products: Sequence[Array]) -> Array:
            c = float64(self._covariances(y, products))
            levels = self.xp.concat([y.sums[:, index : index + 1], self._mean(y)], axis=1)
            agreement = row_dots(c, axes.T @ (products[index] - corrections @ levels))
            fitted = row_dots(self.gains @ (spread * (c @ c.mT)), self.gains)
            return fitted - 2 * agreement @ self.gains.T

        return errors

    def _covariances(self, y: Folded, products: Sequence[Array]) -> Array:
        """Of each axis with each of the targets' units. Validation and prediction share them."""
        if self._last is None or self._last[0] is not y:
            cross = self.precision(-self.count * self.mean.T) * self.precision(self._mean(y))
            for f in self.kept:
                cross += products[f]
            self._last = y, self.axes.T @ cross
        return self._last[1]

    def _mean(self, member: Folded) -> Array:
        """Each unit's mean over the kept folds, as a row."""
        return sum(member.sums[..., f : f + 1, :] for f in self.kept) / self.count


def _in_stacks(
    by_fold: Callable[[list[int], Folded], list[Array]], targets: Sequence[Folded]
) -> list[Array]:
    """Each target's folds x units, from `by_fold(positions, stack)`.

    Targets of about one width are stacked and padded with zeros, so that one call serves many.
    """
    widths = [target.z.shape[1] for target in targets]
    waiting = sorted(range(len(targets)), key=lambda k: -widths[k])
    results: dict[int, Array] = {}
    while waiting:
        widest = targets[waiting[0]]
        n, width = widest.z.shape
        fitting = waiting[: max(1, batch_cells(widest.z) // (n * max(width, n // 5)))]
        positions = [k for k in fitting if 3 * widths[k] >= 2 * width]
        waiting = waiting[len(positions) :]
        fields = {
            name: _padded([getattr(targets[k], name) for k in positions])
            for name in ("z", "sums", "squares", "inverse_norms")
        }
        stack = replace(widest, kernel=None, **fields)
        values = to_host(namespace(stack.z).stack(by_fold(positions, stack), axis=1))
        results |= dict(zip(positions, values, strict=True))
    return [results[k][:, :width] for k, width in enumerate(widths)]


def _padded(arrays: Sequence[Array]) -> Array:
    widest = arrays[0]
    if len(arrays) == 1:
        return widest[None]
    shape = (len(arrays), *widest.shape)
    stack = namespace(widest).zeros(shape, dtype=widest.dtype, device=widest.device)
    for layer, array in zip(stack, arrays, strict=True):
        layer[..., : array.shape[-1]] = array
    return stack


def _precise_gram(z: Array) -> Array:
    """ZᵀZ in double precision, which the smallest penalties need."""
    return sum((part := float64(z[strip])).T @ part for strip in strips(*z.shape))


def _correlation(prediction: Array, target: Folded, index: int) -> Array:
    """Each unit's Pearson r with a centred prediction of one fold; 0 where either is constant."""
    covariance = column_dots(prediction, target.z[..., target.folds[index], :])
    norms = column_dots(prediction, prediction) ** 0.5
    return covariance * target.inverse_norms[..., index, :] / (norms + 1e-30)


def _training_rows(source: Folded, index: int) -> NDArray[np.intp]:
    return np.delete(np.arange(source.z.shape[0]), source.folds[index])

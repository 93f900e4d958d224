"""Rough potentials from Sinkhorn's iteration. They save pivots and never decide the answer."""

import math

import numpy as np

from repweave.compiling import compiled
from repweave.metrics.transport.edges import Edges, Floats, Potentials

ONE = np.float32(1)
GUESS_ROUNDS = 6
# Beyond this factor a column's new partners would be missing from the shortlist.
LARGEST_SCALING = np.float32(55)


@compiled
def guess(some_rows: Floats, some_columns: Floats) -> tuple[Potentials, float]:
    """Balance the block where the sampled rows and columns cross, and extend it to all nodes.

    Also returns the typical size of that part of r which no potentials can explain.
    """
    (m, q), (n, p) = some_rows.shape, some_columns.shape
    block, turned = np.empty((m, n), np.float32), np.empty((n, m), np.float32)
    column_step = -(-q // n)
    contrast = 0.0
    for i in range(m):
        for j in range(n):
            block[i, j] = turned[j, i] = some_rows[i, j * column_step]
    for i in range(1, m):
        for j in range(1, n):
            contrast += abs(block[i, j] - block[i - 1, j] - block[i, j - 1] + block[i - 1, j - 1])
    contrast = max(contrast / (m * n), 1e-5)
    temperature = 0.3 * contrast
    u, v = np.zeros(m, np.float32), np.zeros(n, np.float32)
    for left in range(GUESS_ROUNDS - 1, -1, -1):
        v = _soft_maxima(block, u, temperature * (1 + left / 3))
        u = _soft_maxima(turned, v, temperature * (1 + left / 3))
    u, v = _soft_maxima(some_columns, v, temperature), _soft_maxima(some_rows, u, temperature)
    potentials = np.empty(p + q)
    for node in range(p + q):
        potentials[node] = u[node] if node < p else v[node - p]
        if not np.isfinite(potentials[node]):
            raise ArithmeticError("Transport needs finite correlations.")
    return potentials, contrast


@compiled
def _soft_maxima(r: Floats, u: Floats, temperature: float) -> Floats:
    """Each column's soft maximum of r - u, where (1 + x/16)¹⁶ stands in for the slower exp(x)."""
    m, n = r.shape
    top, total = np.empty(n, np.float32), np.zeros(n, np.float32)
    scale = np.float32(1 / (16 * temperature))
    for j in range(n):
        top[j] = r[0, j] - u[0]
    for i in range(m):
        potential = u[i]
        for j in range(n):
            top[j] += max(r[i, j] - potential - top[j], np.float32(0))
    for i in range(m):
        potential = u[i]
        for j in range(n):
            x = max(ONE + (r[i, j] - potential - top[j]) * scale, np.float32(0.1))
            for _ in range(4):
                x *= x
            total[j] += x
    for j in range(n):
        top[j] += temperature * np.log(total[j])
    return top


@compiled
def balance(edges: Edges, potentials: Potentials, p: int, temperature: float, rounds: int) -> float:
    """Update the potentials so that a soft plan on `edges` has even sums.

    Returns how far the columns' potentials moved against each other.
    """
    rows, columns, r = edges
    nodes = len(potentials)
    q = nodes - p
    before = potentials[p:].copy()
    for ends, others, first, last in ((rows, columns, 0, p), (columns, rows, p, nodes)):
        potentials[first:last] = -np.inf
        for edge in range(len(r)):
            potentials[ends[edge]] = max(potentials[ends[edge]], r[edge] - potentials[others[edge]])
    weights = np.empty(len(r), np.float32)
    for edge in range(len(r)):
        gain = r[edge] - potentials[rows[edge]] - potentials[columns[edge]]
        weights[edge] = np.exp(np.float32(max(gain / temperature, -30.0)))

    scaling, sums = np.ones(nodes, np.float32), np.empty(nodes, np.float32)
    share = np.float32(p / q)
    for turn in range(rounds):
        # Overshooting a little speeds up the slow, smooth modes.
        boost = np.float32(1.4 if 0 < turn < rounds - 1 else 1)
        sums[:] = 0
        for edge in range(len(r)):
            sums[rows[edge]] += weights[edge] * scaling[columns[edge]]
        _rescale(scaling[:p], sums[:p], ONE, boost, np.float32(1e9))
        for edge in range(len(r)):
            sums[columns[edge]] += weights[edge] * scaling[rows[edge]]
        _rescale(scaling[p:], sums[p:], share, boost, LARGEST_SCALING)

    for node in range(nodes):
        potentials[node] -= temperature * np.log(scaling[node])
    total = squares = 0.0
    for j in range(q):
        move = potentials[p + j] - before[j]
        total, squares = total + move, squares + move**2
    return math.sqrt(max(squares / q - (total / q) ** 2, 0.0))


@compiled
def _rescale(
    scaling: Floats, sums: Floats, share: np.float32, boost: np.float32, limit: np.float32
) -> None:
    for k in range(len(scaling)):
        exact = share / sums[k]
        extra = min(max(np.sqrt(exact / scaling[k]), ONE / boost), boost)
        scaling[k] = min(max(exact * extra, ONE / limit), share * limit)

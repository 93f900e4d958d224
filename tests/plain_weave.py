"""Weave as docs/fusion.md states it, step by step and without the product's code."""

from itertools import product

import numpy as np


def weave(views, subjects):
    """`subjects` has a code for each member; every subject here has two or more members."""
    cells = subjects[:, None] != subjects
    views = [unit_variance(v + v.T - (v + v.T)[cells].mean(), cells) for v in views]
    levelled = [without_main_effects(view, cells) for view in views]
    centred = [double_centred(view, subjects) for view in levelled]
    overall, weights = balanced_mean(levelled, cells, np.zeros_like(subjects))
    matched, _ = balanced_mean(centred, cells, subjects)

    rho = np.sum(np.square(centred)) / np.sum(np.square(levelled))
    network = rho * matched * overall[cells].mean() + (1 - rho) * overall

    partners = np.zeros_like(network)
    for row, (scores, used) in enumerate(zip(network, cells, strict=True)):
        deviations = scores[used] - scores[used].mean()
        partners[row, used] = deviations / np.linalg.norm(deviations)
    profiles = partners + np.eye(len(cells))
    fused = profiles @ profiles.T / 2 + 0.05 * np.average(views, axis=0, weights=weights)
    np.fill_diagonal(fused, max(1, fused.max()))
    return fused


def unit_variance(view, cells):
    return cells * view / np.sqrt(np.mean(view[cells] ** 2))


def without_main_effects(view, cells):
    rows, columns = np.nonzero(cells)
    design = np.eye(len(view))[rows] + np.eye(len(view))[columns]
    residuals = np.zeros_like(view)
    residuals[cells] = view[cells] - design @ np.linalg.lstsq(design, view[cells])[0]
    return residuals


def double_centred(view, subjects):
    centred = np.zeros_like(view)
    for a, b in product(set(subjects), repeat=2):
        block = view[place := np.ix_(subjects == a, subjects == b)]
        centred[place] = block - block.mean(0) - block.mean(1, keepdims=True) + block.mean()
    return centred


def balanced_mean(views, cells, sets):
    networks, weights = [], []
    for view in views:
        z = unit_variance(view, cells)
        direct, implied = z[cells], (z @ z)[cells]
        trust = max(direct @ implied / np.linalg.norm(direct) / np.linalg.norm(implied), 0.1)
        beta = 4 * trust**2
        networks.append(sinkhorn(cells * np.exp(beta * z.clip(-5, 5)), cells, sets))
        weights.append(beta**2)
    return np.average(networks, axis=0, weights=weights), weights


def sinkhorn(weights, cells, sets):
    for _ in range(20):
        means = np.ones_like(weights)
        for i, code in product(range(len(sets)), set(sets)):
            if (used := cells[i] & (sets == code)).any():
                means[i, used] = weights[i, used].mean()
        weights = weights / np.sqrt(means * means.T)
    return weights

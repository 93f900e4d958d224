from dataclasses import dataclass

import numpy as np

from repweave.fusion.base import Fusion
from repweave.matrices import Codes, Floats, Mask, SetMeans, comparable, encode, symmetrise
from repweave.references import PAPER

_SHARPNESS = 4.0  # of a fully trusted view, per standard deviation
_LEAST_TRUST = 0.1
_OUTLIER = 5.0  # standard deviations; duplicates among the members would overflow
_DIRECT_SHARE = 0.05
_BALANCING_STEPS = 20


@dataclass(frozen=True)
class Weave(Fusion):
    """Remove the members' main effects, match them softly, and compare whom they match.

    Views may have any scale. Scores within a kin are never read.
    """

    matching: bool = True  # whether the members of one kin compete for partners

    name = "weave"
    title = "Weave"
    references = (PAPER,)

    def __call__(self, views: Floats, kin: Codes) -> Floats:
        cells = comparable(kin)
        views = symmetrise(views)
        views = _standardise(views - views[:, cells].mean(axis=1)[:, None, None], cells, views)
        network, weights = _network(without_main_effects(views, cells), cells, np.zeros_like(kin))

        # Only members with company in their kin have blocks to be matched in.
        company = np.flatnonzero(np.bincount(kin)[kin] > 1)
        block = np.ix_(company, company)
        if self.matching and cells[block].any():
            own_views = views[:, company][:, :, company]
            matched, share = _match(own_views, cells[block], encode(kin[company]))
            scale = network[block][cells[block]].mean()
            network[block] += share * (matched * scale - network[block])

        # The network is flat among distant members; a little of the direct scores orders them.
        fused = _overlap(network, cells) + _DIRECT_SHARE * np.tensordot(weights, views, 1)
        np.fill_diagonal(fused, max(1, fused.max()))
        return symmetrise(fused)

    def describe(self, n_members: int) -> str:
        return (
            f"Weave, which is repweave's own method and not part of {PAPER.citation}. Without "
            "seeing group labels or the pairs that were left out, it removes each member's main "
            "effect from each matrix, turns the rest into a soft matching of members, averages "
            "these matchings with weights for each metric's self-consistency, and scores two "
            "members by the overlap of their matches"
        )


def without_main_effects(views: Floats, cells: Mask) -> Floats:
    """Less the least-squares fit of a_i + a_j: a clean member scores higher with everyone."""
    views = np.where(cells, views, 0.0)
    # Two kin leave one direction of a free; it cancels in a_i + a_j.
    normal = cells + np.diag(cells.sum(axis=1) + 1e-9)
    effects = np.linalg.solve(normal, views.sum(axis=2).T).T
    return np.where(cells, views - effects[:, :, None] - effects[:, None, :], 0.0)


def centre_blocks(views: Floats, cells: Mask, kin: Codes) -> Floats:
    """Centre the rows and the columns of every block of one kin against another."""
    means = SetMeans(cells, kin)
    centred = np.where(cells, views, 0.0)
    for _ in ("rows", "columns"):
        centred = np.swapaxes(centred - means(centred)[..., kin], -1, -2)
    return centred


def balance(weights: Floats, cells: Mask, sets: Codes) -> Floats:
    """Scale symmetric positive weights until each member's mean towards each set is about 1.

    This is Sinkhorn's scaling. With kin as the sets, an individual's members compete for each
    partner in another individual, so each block becomes a soft one-to-one matching.
    """
    means = SetMeans(cells, sets)
    weights = np.where(cells, weights, 0.0)
    for _ in range(_BALANCING_STEPS):
        factors = (np.maximum(means(weights), 1e-100) ** -0.5)[:, sets]
        weights *= factors
        weights *= factors.T
    return weights


def _match(views: Floats, cells: Mask, kin: Codes) -> tuple[Floats, float]:
    """The network of matchings between kin, and the share of the variance that it speaks for.

    The share is small where subjects differ more than their members do, as patients and controls
    may, and matching would erase that.
    """
    residuals = without_main_effects(views, cells)
    within = centre_blocks(residuals, cells, kin)
    share = (within**2).sum() / max((residuals**2).sum(), 1e-9)
    return _network(within, cells, kin)[0], float(share)


def _network(residuals: Floats, cells: Mask, sets: Codes) -> tuple[Floats, Floats]:
    """The weighted mean of the views' balanced networks, and the weights."""
    scores = _standardise(residuals, cells, np.ones_like(residuals))
    sharpness = _SHARPNESS * np.array([_trust(view, cells) for view in scores]) ** 2
    weights = sharpness**2 / (sharpness**2).sum()
    network = np.zeros(cells.shape)
    for view, beta, weight in zip(scores, sharpness, weights, strict=True):
        network += weight * balance(np.exp(beta * view.clip(-_OUTLIER, _OUTLIER)), cells, sets)
    return network, weights


def _trust(view: Floats, cells: Mask) -> float:
    """How well the scores agree with those that third members imply; about 0 for noise.

    Sharpening noise would turn differences in its variance, which go with size, into groups.
    """
    if not view.any():
        return _LEAST_TRUST
    implied = (view @ view)[cells]
    if not implied.any():  # two kin have no third to ask
        return 1.0
    direct = view[cells]
    cosine = implied @ direct / (np.linalg.norm(implied) * np.linalg.norm(direct))
    return max(float(cosine), _LEAST_TRUST)


def _overlap(network: Floats, cells: Mask) -> Floats:
    """The cosine between members' profiles: half their partners, and half themselves."""
    partners = np.where(cells, network - network.sum(1, keepdims=True) / cells.sum(1)[:, None], 0)
    lengths = np.linalg.norm(partners, axis=1, keepdims=True)
    profiles = partners / np.where(lengths > 1e-6, lengths, np.inf) + np.eye(len(network))
    overlap: Floats = profiles @ profiles.T / 2
    return overlap


def _standardise(centred: Floats, cells: Mask, origin: Floats) -> Floats:
    """Unit variance over the cells and 0 elsewhere; all 0 if only rounding is left of `origin`."""
    spread = np.sqrt((centred[:, cells] ** 2).mean(axis=1))
    spread[spread <= 1e-6 * np.abs(origin[:, cells]).max(axis=1)] = np.inf
    scores: Floats = np.where(cells, centred, 0.0) / spread[:, None, None]
    return scores

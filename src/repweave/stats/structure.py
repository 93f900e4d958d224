"""The shape of a similarity matrix: its clusters, and a map of its members."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from repweave.matrices import Codes, Floats, comparable, encode, excluded, symmetrise


@dataclass(frozen=True)
class Tree:
    linkage: Floats  # SciPy's Z
    leaf_order: Codes
    clusters: Codes  # 1, 2, ... along the leaves
    cophenetic: float  # NaN if all distances are equal


def cluster(fused: Floats, n_clusters: int, *, ordered: bool = True) -> Tree:
    """Average linkage, cut into at most that many clusters.

    `ordered=False` skips the optimal leaf order, which is slow and changes no cluster.
    """
    similarities = squareform(symmetrise(fused), checks=False)
    distances = similarities.max() - similarities
    linkage = hierarchy.linkage(distances, "average", optimal_ordering=ordered)
    leaves = hierarchy.leaves_list(linkage).astype(np.intp)
    clusters = np.empty_like(leaves)
    clusters[leaves] = encode(hierarchy.fcluster(linkage, n_clusters, "maxclust")[leaves]) + 1
    with np.errstate(invalid="ignore", divide="ignore"):
        cophenetic = float(hierarchy.cophenet(linkage, distances)[0])
    return Tree(np.asarray(linkage, dtype=float), leaves, clusters, cophenetic)


def stability(clusters: Codes, resamples: list[tuple[Codes, Codes]]) -> Floats:
    """Per member, the mean Jaccard overlap of its cluster with the one it joins in a resample.

    A resample is the members that stayed, and their clusters.
    """
    total, count = np.zeros(len(clusters)), np.zeros(len(clusters))
    for kept, found in resamples:
        before, after = clusters[kept, None] == clusters[kept], found[:, None] == found
        total[kept] += (before & after).sum(axis=1) / (before | after).sum(axis=1)
        count[kept] += 1
    return np.where(count > 0, total / np.maximum(count, 1), np.nan)


def adjusted_rand(first: Codes, second: Codes) -> float:
    """Agreement of two partitions: 1 if they are equal, 0 on average by chance."""

    def pairs_together(*labels: Codes) -> float:
        sizes = np.unique(np.stack(labels), axis=1, return_counts=True)[1]
        return float(sizes @ (sizes - 1) / 2)

    in_first, in_second = pairs_together(first), pairs_together(second)
    expected = in_first * in_second / pairs_together(np.zeros_like(first))
    most = (in_first + in_second) / 2
    if most == expected:
        return 1.0
    return (pairs_together(first, second) - expected) / (most - expected)


def principal_map(matrix: Floats, kin: Codes, *, network: bool) -> tuple[Floats, Floats]:
    """Positions (member, 2) on the rows' first principal components, and their shares of variance.

    Left as they are, a metric's excluded pairs would give a component to individuals. So would
    zeros among high scores, so they get what the two members' mean scores lead one to expect.
    A network's diagonal would drown the rest of it.
    """
    rows = symmetrise(matrix)
    if network:
        np.fill_diagonal(rows, -np.inf)
        np.fill_diagonal(rows, rows.max(axis=1))
    else:
        means = rows.mean(axis=1, where=comparable(kin))
        rows = np.where(excluded(kin), means[:, None] + means - means.mean(), rows)
    rows -= rows.mean(axis=0)
    variances, vectors = np.linalg.eigh(rows @ rows.T)
    leading, vectors = np.maximum(variances[[-1, -2]], 0), vectors[:, [-1, -2]]
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), [0, 1]])  # the same on every machine
    return vectors * signs * np.sqrt(leading), leading / (variances.sum() or 1)

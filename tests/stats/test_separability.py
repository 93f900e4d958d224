from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, silhouette_score
from studies import kin_of

from repweave.matrices import encode
from repweave.stats.separability import CRITERIA, Separation


def by_the_definitions(matrix, groups, subjects):
    matrix = (matrix + matrix.T) / 2
    members = range(len(matrix))
    pairs = [
        (i, j)
        for i in members
        for j in members
        if i != j and (subjects[i] != subjects[j] or subjects[i] < 0)
    ]
    low, high = min(matrix[p] for p in pairs), max(matrix[p] for p in pairs)

    def directed(a, b):
        within = [matrix[i, j] for i, j in pairs if groups[i] == groups[j] == a and i < j]
        between = [matrix[i, j] for i, j in pairs if groups[i] == a and groups[j] == b]
        if not within:
            return None
        gap = np.mean(within) - np.mean(between)
        return (
            gap / np.sqrt((np.var(within) + np.var(between)) / 2),
            roc_auc_score([1] * len(within) + [0] * len(between), within + between),
            (gap / (high - low)) / ((np.mean(within) + np.mean(between) - 2 * low) / (high - low)),
        )

    per_pair = {}
    for a, b in combinations(sorted(set(groups)), 2):
        if both := [d for d in (directed(a, b), directed(b, a)) if d]:
            per_pair[a, b] = np.mean(both, axis=0)
    hits = []
    for i in members:
        scores = {}
        for j in members:
            if (i, j) in pairs:
                scores.setdefault(groups[j], []).append(matrix[i, j])
        if groups[i] in scores:
            hits.append(max(scores, key=lambda g: np.mean(scores[g])) == groups[i])
    return per_pair, np.mean(hits)


@pytest.mark.parametrize("seed", range(6))
def test_criteria_follow_their_definitions_on_ragged_cohorts(seed):
    rng = np.random.default_rng(seed)
    groups = np.r_[np.repeat([0, 1, 2], [6, 5, 7]), 3, 4]
    subjects = np.r_[rng.integers(-1, 5, 18), -1, -1]
    matrix = rng.normal(size=(20, 20)) + (groups[:, None] == groups)
    per_pair, identified = by_the_definitions(matrix, groups, subjects)

    found = Separation(matrix, groups, kin_of(subjects))

    means = np.mean(list(per_pair.values()), axis=0)
    assert [found.dprime, found.auc, found.contrast] == pytest.approx(means)
    assert found.identified == pytest.approx(identified)
    for (a, b), (dprime, auc, _) in per_pair.items():
        assert found.pair_dprime[a, b] == found.pair_dprime[b, a] == pytest.approx(dprime)
        assert found.pair_auc[a, b] == found.pair_auc[b, a] == pytest.approx(auc)
    assert np.isnan(found.pair_auc[3, 4])


def test_tied_scores_count_half():
    groups, subjects = np.arange(12) % 3, np.arange(12) // 3
    matrix = np.random.default_rng(0).integers(0, 3, (12, 12)) * 0.1
    per_pair, _ = by_the_definitions(matrix.round(1) * 10, groups, subjects)
    expected = np.mean([auc for _, auc, _ in per_pair.values()])
    assert Separation(matrix, groups, subjects).auc == pytest.approx(expected)


def test_silhouette_equals_scikit_learns():
    groups = np.r_[np.arange(15) % 3, 3]
    matrix = np.random.default_rng(0).random((16, 16)) + 0.3 * (groups[:, None] == groups)
    matrix += matrix.T
    others = matrix[~np.eye(16, dtype=bool)]
    distances = 1 - (matrix - others.min()) / np.ptp(others)
    np.fill_diagonal(distances, 0)
    found = Separation(matrix, groups, np.arange(16)).silhouette
    assert found == pytest.approx(silhouette_score(distances, groups, metric="precomputed"))


def criteria(*arguments):
    return [getattr(Separation(*arguments), name) for name in CRITERIA]


def test_same_subject_pairs_the_diagonal_and_scale_do_not_count():
    groups, subjects = np.arange(12) % 4, np.arange(12) // 4
    matrix = np.random.default_rng(0).random((12, 12))
    changed = np.where(subjects[:, None] == subjects, 99, matrix * 1e-20)
    assert criteria(changed, groups, subjects) == pytest.approx(criteria(matrix, groups, subjects))


def test_a_single_subject_keeps_its_pairs():
    groups, matrix = np.arange(8) % 2, np.random.default_rng(0).random((8, 8))
    assert criteria(matrix, groups, kin_of(np.zeros(8, int))) == criteria(
        matrix, groups, np.arange(8)
    )


def test_members_without_a_group_are_ignored():
    groups, nobody = np.r_[np.arange(8) % 2, -1, -1], np.arange(10)
    matrix = np.random.default_rng(0).random((10, 10))
    expected = criteria(matrix[:8, :8], groups[:8], nobody[:8])
    assert criteria(matrix, groups, nobody) == pytest.approx(expected)


def test_identical_members_are_at_chance():
    assert criteria(np.ones((8, 8)), np.arange(8) % 4, np.arange(8)) == [0, 0.5, 0, 0, 0.25]


def test_groups_of_identical_members_are_infinitely_apart():
    groups = np.arange(6) % 2
    matrix = np.where(groups[:, None] == groups, 1, 0.3)
    assert criteria(matrix, groups, np.arange(6)) == [np.inf, 1, 1, 1, 1]


def test_labels_are_coded_in_order_of_appearance():
    assert encode(["b", None, "a", "", "b", np.nan]).tolist() == [0, -1, 1, -1, 0, -1]

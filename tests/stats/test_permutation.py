import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from studies import design_of, kin_of

from repweave.stats.permutation import aucs_under, permutation_test
from repweave.stats.separability import Separation

NOBODY = np.arange(8)


def similarity(points):
    return -np.linalg.norm(points[:, None] - points, axis=-1)


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_the_sweep_gives_the_auc_that_is_reported(decimals):
    groups = np.array([0, 1, 2, 0, 1, 2, 0, 1, 1, 3, 4, 5, 5])
    subjects = kin_of([0, 0, 0, 1, 1, 1, 2, 2, 2, -1, -1, -1, -1])
    matrix = np.random.default_rng(decimals).normal(size=(13, 13)).round(decimals)
    design = design_of(groups, subjects)
    labellings = design.permutations.labellings[:40].take(design.cells, axis=1)
    means, pairs = aucs_under(matrix, subjects, labellings)
    for labels, mean, of_pairs in zip(labellings, means, pairs, strict=True):
        expected = Separation(matrix, labels, subjects)
        assert mean == pytest.approx(expected.auc, abs=1e-12)
        np.testing.assert_allclose(of_pairs, expected.pair_auc[np.triu_indices(6, 1)], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_exact_p_is_scipys(seed):
    groups = np.repeat([0, 1], [5, 3])
    matrix = similarity(np.random.default_rng(seed).normal(size=(8, 3)) + groups[:, None] * 0.7)

    def auc(a, b):
        a, b, aucs = a.astype(int), b.astype(int), []
        for own in (a, b):
            within = matrix[np.ix_(own, own)][np.triu_indices(len(own), 1)]
            scores = np.r_[within, matrix[np.ix_(a, b)].ravel()]
            aucs.append(roc_auc_score(np.arange(len(scores)) < len(within), scores))
        return np.mean(aucs)

    expected = stats.permutation_test((np.arange(5), np.arange(5, 8)), auc, alternative="greater")
    found = permutation_test(matrix, NOBODY, design_of(groups).permutations)
    assert found.p == pytest.approx(expected.pvalue)
    assert found.pair_p[0, 1] == found.pair_p[1, 0] == pytest.approx(expected.pvalue)


def test_eight_unrelated_members_are_separated_at_no_more_than_the_nominal_rate():
    # Each of the 70 labellings takes its turn as the true one, so the rate is exact.
    matrix = similarity(np.random.default_rng(0).normal(size=(8, 3)))
    labellings = design_of(np.repeat([0, 1], 4)).permutations.labellings
    p = np.array(
        [permutation_test(matrix, NOBODY, design_of(one).permutations).p for one in labellings]
    )
    assert all(np.mean(p <= level) <= level + 1e-12 for level in p)
    assert p.min() < 0.06


def test_pairs_that_differ_are_found_and_equal_ones_seldom():
    random = np.random.default_rng(0)
    groups, subjects = np.tile(np.arange(5), 6), np.repeat(np.arange(6), 5)
    scheme, centres = (
        design_of(groups, subjects).permutations,
        np.array([0, 0, 0, 0, 3])[groups, None],
    )
    pair_p = np.array(
        [
            permutation_test(
                similarity(random.normal(size=(30, 4)) + centres), subjects, scheme
            ).pair_p
            for _ in range(150)
        ]
    )
    assert np.mean(pair_p[:, :4, 4] <= 0.05) > 0.9
    assert np.mean((pair_p[:, :4, :4] <= 0.05).any(axis=(1, 2))) <= 0.05


def test_equal_scores_give_p_1():
    found = permutation_test(np.ones((8, 8)), NOBODY, design_of(np.arange(8) % 3).permutations)
    assert found.p == found.pair_p[0, 1] == 1


def test_pairs_that_no_permutation_tests_have_no_p():
    groups, subjects = np.array([0, 1, 0, 1, 2, 2, 3, 4]), np.array([0, 0, 1, 1, -1, -1, -1, -1])
    matrix = similarity(np.random.default_rng(0).normal(size=(8, 3)))
    pair_p = permutation_test(
        matrix, kin_of(subjects), design_of(groups, subjects).permutations
    ).pair_p
    assert np.argwhere(np.triu(~np.isnan(pair_p))).tolist() == [[0, 1], [2, 3], [2, 4]]

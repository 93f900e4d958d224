from functools import partial

import numpy as np
import pytest
from scipy import stats
from studies import design_of

from repweave.stats.intervals import Halves, dprime_interval, jackknife_half_width, share_interval
from repweave.stats.structure import stability


def crossed(n_subjects, n_groups):
    return np.tile(np.arange(n_groups), n_subjects), np.repeat(np.arange(n_subjects), n_groups)


def test_each_subject_is_left_out_once():
    groups, subjects = crossed(5, 3)
    folds = design_of(groups, subjects).folds
    gone = [tuple(np.delete(subjects, kept)) for kept in folds]
    assert (folds.unit, sorted(gone)) == ("subjects", [(s, s, s) for s in range(5)])


@pytest.mark.parametrize("subject", [-1, 0])
def test_without_several_subjects_each_member_is_left_out_once(subject):
    folds = design_of(np.arange(6) % 2, np.full(6, subject)).folds
    assert (folds.unit, sorted(folds.of_member)) == ("members", list(range(6)))


def test_three_subjects_give_no_interval():
    folds = design_of(*crossed(3, 4)).folds
    assert (len(folds), list(folds)) == (0, [])
    assert np.isnan(jackknife_half_width(folds, np.empty((0, 2)))).all()


def test_hundreds_of_members_are_left_out_in_a_few_fair_slices():
    groups = np.random.default_rng(0).permutation(np.arange(400) % 40)
    folds = design_of(groups, np.full(400, -1)).folds
    assert len(folds) == 10
    assert all((np.bincount(groups[kept]) == 9).all() for kept in folds)


def test_models_are_dealt_among_the_subjects_folds():
    groups, subjects = crossed(4, 2)
    folds = design_of(np.r_[groups, [2, 3] * 4], np.r_[subjects, [-1] * 8]).folds
    assert len(folds) == 4
    assert all(len(kept) == 12 for kept in folds)


def test_the_jackknife_of_a_mean_is_students_interval_but_for_the_allowance():
    values = np.random.default_rng(0).normal(size=12)
    folds = design_of(*crossed(12, 1)).folds
    student = stats.ttest_1samp(values, 0).confidence_interval().high - values.mean()
    half_width = jackknife_half_width(folds, np.array([values[kept].mean() for kept in folds]))
    assert half_width == pytest.approx(student * (12 / 15) ** 0.5)


def test_a_perfect_score_still_has_an_interval():
    half_width = partial(jackknife_half_width, design_of(*crossed(4, 2)).folds)
    low, high = share_interval(np.ones(5), np.ones((4, 5)), half_width, 8)[:, 0]
    assert (low, high) == pytest.approx((np.cos(1.96 / 2 / 8**0.5) ** 2, 1), abs=1e-4)
    assert np.isnan(dprime_interval(np.full(5, np.inf), np.full((4, 5), np.inf), half_width)).all()


def test_a_dprime_that_explodes_in_one_resample_has_no_interval():
    half_width = partial(jackknife_half_width, design_of(*crossed(4, 2)).folds)
    resampled = np.ones((4, 5))
    resampled[0, 0] = 1e4
    bounds = dprime_interval(np.ones(5), resampled, half_width)
    assert np.isnan(bounds).any(axis=0).tolist() == [True, False, False, False, False]


def test_stability_is_the_mean_jaccard_overlap():
    resamples = [(np.arange(4), np.array([5, 5, 7, 7])), (np.arange(1, 5), np.array([1, 1, 2, 2]))]
    found = stability(np.array([1, 1, 1, 2, 2]), resamples)
    np.testing.assert_allclose(found, [2 / 3, (2 / 3 + 1) / 2, (1 / 4 + 1) / 2, (1 / 2 + 1) / 2, 1])


def test_halves_divide_the_rows_but_never_a_block():
    blocks = np.random.default_rng(0).integers(3, 30, 200)
    rows = Halves.of(200, blocks, time=False).rows()
    for first, second in zip(rows[::2], rows[1::2], strict=True):
        assert sorted([*first, *second]) == list(range(200))
        assert not set(blocks[first]) & set(blocks[second])
        assert abs(len(first) - 100) <= np.bincount(blocks).max() / 2


def test_halves_of_a_series_are_made_of_long_stretches():
    for half in Halves.of(200, None, time=True).rows():
        assert (np.diff(half) > 0).all()
        assert sorted(set(np.bincount(half // 20))) in ([0, 20], [20])


def test_halves_give_the_standard_error_of_a_mean():
    values, halves = (
        np.random.default_rng(0).normal(size=(400, 500)),
        Halves.of(400, None, time=False),
    )
    half_width = (
        halves.half_width(np.array([values[rows].mean(axis=0) for rows in halves.rows()])) / 2**0.5
    )
    assert np.mean(np.abs(values.mean(axis=0)) <= half_width) == pytest.approx(0.95, abs=0.025)

import numpy as np
import pytest
from studies import design_of

from repweave.matrices import encode


def scheme(groups, subjects):
    """One character per member; a space is no subject."""
    return design_of(groups, subjects).permutations


def partitions(labellings):
    return {tuple(encode(labelling)) for labelling in labellings}


@pytest.mark.parametrize(
    ("groups", "subjects", "name", "count", "smallest_p"),
    [
        ("aabb", "    ", "among members", 6, 1 / 3),
        ("aaabb", "     ", "among members", 10, 1 / 10),
        ("aaaabbbb", "11111111", "among members", 70, 1 / 35),
        ("abababab", "11223344", "within subjects", 16, 1 / 8),
        ("abcabcabcabc", "111222333444", "within subjects", 1296, 1 / 216),
        ("abcabab", "1112233", "within subjects", 24, 1 / 12),
        ("aaaaaabbbbbb", "112233445566", "among whole subjects", 20, 1 / 10),
        ("ababxxyy", "1122    ", "within subjects, and among members for the rest", 24, 1 / 6),
        ("ababab", "112234", "within subjects, and among whole subjects for the rest", 8, 1 / 4),
    ],
)
def test_small_designs_are_enumerated(groups, subjects, name, count, smallest_p):
    found = scheme(groups, subjects)
    assert (found.description, found.exact) == (name, True)
    assert len(found.labellings) == len(np.unique(found.labellings, axis=0)) == count
    assert list(found.labellings[0, design_of(groups, subjects).cells]) == list(encode(groups))
    assert found.smallest_p == pytest.approx(smallest_p)
    assert len(partitions(found.labellings)) == round(1 / smallest_p)


def test_labels_stay_within_a_subject_that_holds_several():
    found = scheme("abcde" * 4, "11111222223333344444")
    assert not found.exact
    assert found.smallest_p == 0.001
    assert (np.sort(found.labellings.reshape(1000, 4, 5)) == np.arange(5)).all()
    assert len(partitions(found.labellings)) > 990


def test_a_subject_with_one_group_changes_group_whole():
    subjects = np.repeat(np.arange(16), [1, 2, 3, 2] * 4)
    design = design_of(subjects // 8, subjects)
    labellings = design.permutations.labellings[:, design.cells]
    of_subject = labellings[:, np.unique(subjects, return_index=True)[1]]
    assert (labellings == of_subject[:, subjects]).all()
    assert (of_subject.sum(axis=1) == 8).all()
    assert np.abs(of_subject.mean(axis=0) - 0.5).max() < 0.06


def test_the_smallest_p_of_a_sampled_design_is_not_below_that_of_all_its_labellings():
    found = scheme("aabbccdd", " " * 8)
    assert not found.exact
    assert found.smallest_p == pytest.approx(1 / 105)  # 7 x 5 x 3 ways to pair eight members


def test_regions_and_families_are_never_exchanged():
    exchanged = scheme("ababxxyy", "1122    ").exchanged
    assert (exchanged == np.kron(np.eye(2), np.ones((2, 2)))).all()

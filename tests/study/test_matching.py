import numpy as np
import pytest
from scipy import stats
from studies import design_of

import repweave as rw
from repweave.analyses import matching

NAMES = list("abcdefgxy")
GROUPS = ["V1", "V4", "V1", "V4", "V1", "V1", "IT", "net", "net"]
SUBJECTS = ["s1", "s1", "s2", "s2", "s3", "s3", "s3", None, ""]
VIEWS = np.random.default_rng(0).random((2, 9, 9))


def match(views, metrics, names, groups, subjects):
    return matching.match(views, metrics, design_of(groups, subjects)).assign_coords(
        model=lambda found: np.array(names)[found.model]
    )


def test_a_brain_whose_subject_is_blank_is_no_model():
    found = match(VIEWS, ["one", "two"], NAMES, GROUPS, [None, *SUBJECTS[1:]])
    assert NAMES[0] not in found.model


def test_each_subject_counts_once_and_models_predict_brains():
    found = match(VIEWS, ["one", "two"], NAMES, GROUPS, SUBJECTS).sel(match_method="two")
    view = VIEWS[1]
    per_subject = [view[8, 0], view[8, 2], view[8, 4:6].mean()]
    interval = stats.ttest_1samp(per_subject, 0).confidence_interval()
    one = found.sel(model="y", region="V1")
    assert [one.match, one.match_low, one.match_high] == pytest.approx(
        [np.mean(per_subject), *interval]
    )
    assert found.yardstick.sel(region="V4") == pytest.approx((view[1, 3] + view[3, 1]) / 2)
    lone = found.sel(model="x", region="IT")
    assert lone.match == view[7, 6]
    assert np.isnan([lone.match_low, lone.match_high, lone.yardstick]).all()


def test_fusion_reads_no_score_between_models_and_heeds_no_metrics_scale():
    def fused(views):
        return match(views, ["one", "two"], NAMES, GROUPS, SUBJECTS).match.sel(match_method="fused")

    changed = VIEWS * np.array([1, 100])[:, None, None]
    changed[:, 7:, 7:] = 1
    ratios = (fused(changed) / fused(VIEWS)).values
    assert ratios == pytest.approx(np.full_like(ratios, ratios[0, 0]))


@pytest.mark.parametrize("subjects", [["s"] * 9, [None] * 9])
def test_without_both_halves_there_is_nothing_to_match(subjects):
    arrays = list(np.random.default_rng(0).normal(size=(9, 30, 3)))
    assert "match" not in rw.analyse(rw.Cohort(arrays, GROUPS, subjects), metrics="cka").dataset


def test_the_known_best_models_are_found_though_models_mostly_resemble_models():
    rng = np.random.default_rng(0)
    early, late, shared_by_models = rng.normal(size=(3, 80, 5))

    def units(features, noise):
        return features @ rng.normal(size=(features.shape[1], 20)) + noise * rng.normal(
            size=(80, 20)
        )

    regions = {"early": early, "late": late}
    brains = {f"{s}_{name}": units(x, 2) for s in "abcd" for name, x in regions.items()}
    shares = {"none": (0, 0), "both": (0.4, 0.4), "best early": (0.7, 0), "best late": (0, 0.7)}
    models = {
        name: units(np.c_[1.5 * shared_by_models, a * early, b * late], 0.5)
        for name, (a, b) in shares.items()
    }
    metrics = ["rsa", "cka", "procrustes"]
    views = rw.compare(brains | models, metrics).values
    assert views[:, 8:, 8:].min() > views[:, 8:, :8].max()

    groups, subjects = [*regions] * 4 + ["net"] * 4, [name[0] for name in brains] + [None] * 4
    found = match(views, metrics, [*brains, *models], groups, subjects).sel(match_method="fused")

    assert found.match.idxmax("model").values.tolist() == ["best early", "best late"]
    assert (found.match_low.max("model") > found.match_high.sel(model="none")).all()
    assert (found.yardstick > found.match.max("model")).all()

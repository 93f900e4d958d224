import numpy as np
import pytest

import repweave as rw
from repweave.design import near_copies


def copies_among(arrays):
    cohort = rw.Cohort(list(arrays))
    return [tuple(copy) for copy in near_copies(cohort.members, cohort.n_stimuli)]


def readouts(n, features, units, noise, count=6):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(n, features))
    return latent @ rng.normal(size=(count, features, units)) + noise * rng.normal(
        size=(count, n, units)
    )


@pytest.mark.parametrize("n", [30, 500])
@pytest.mark.parametrize(
    "again",
    [
        np.copy,
        np.float32,
        np.float16,
        lambda x: x.round(1),
        lambda x: 1e-200 * x,
        lambda x: 1000 - 3 * x,
        lambda x: (x - x.mean(axis=0)) / x.std(axis=0),
        lambda x: x[:, ::-1],
        lambda x: x + 0.05 * np.random.default_rng(1).normal(size=x.shape),
        lambda x: x @ np.linalg.qr(np.random.default_rng(1).normal(size=(60, 60)))[0],
        lambda x: x[:, 2:-1],
    ],
)
def test_a_copy_is_found_however_it_was_saved(n, again):
    arrays = readouts(n, 8, 60, 1)
    copy = again(arrays[2])
    assert copies_among([*arrays, copy]) == [(2, 6, copy.shape[1] == 60)]


RNG = np.random.default_rng(0)
STRANGERS = {
    "no noise": readouts(100, 8, 60, 0),
    "two features and no noise": readouts(100, 2, 60, 0, count=30),
    "one strong feature": readouts(100, 1, 60, 0.02),
    "two units": readouts(30, 2, 2, 0.5, count=60),
    "very wide noise": RNG.normal(size=(3, 30, 50_000)),
    "sparse spikes": RNG.poisson(0.005, size=(20, 1000, 100)),
    "one drift": np.arange(200)[:, None] + RNG.normal(size=(6, 200, 20)),
    "a code for a missing stimulus": np.where(
        np.arange(60)[:, None] == 3, -9999, readouts(60, 8, 20, 1)
    ),
    "one vast unit in common": readouts(60, 8, 20, 1)
    + 300 * np.eye(20)[0] * RNG.normal(size=(60, 1)),
    "the same tuning": RNG.normal(size=(100, 20)) + 0.1 * RNG.normal(size=(6, 100, 20)),
    "a region and its half": [readouts(100, 8, 60, 1)[0][:, :units] for units in (60, 30)],
}


@pytest.mark.parametrize("name", STRANGERS)
def test_members_that_are_merely_alike_are_no_copies(name):
    assert copies_among(STRANGERS[name]) == []


@pytest.mark.parametrize(
    "table",
    ["action_videos/members.csv", "film_twins/members.csv", "vision_models/stages.csv"],
)
def test_real_cohorts_hold_no_copies(real_data, table):
    cohort = rw.read(real_data / table)
    assert near_copies(cohort.members, cohort.n_stimuli) == []

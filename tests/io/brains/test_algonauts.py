import shutil

import miniature_nsd as mini
import numpy as np
import pytest
from PIL import Image

import repweave as rw


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return mini.write_algonauts(tmp_path_factory.mktemp("algonauts"))


@pytest.fixture
def root(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "algonauts")


def test_algonauts_and_nsd_give_the_same_ids_and_values(whole, tmp_path):
    nsd = mini.write_nsd(tmp_path / "nsd", space="fsaverage", suffix=".mgh", sessions=[1])
    from_nsd = rw.read(rw.import_nsd(nsd, tmp_path / "a").members)
    cohort = rw.read(rw.import_nsd(whole, tmp_path / "b", images=True).members)
    assert cohort.names == from_nsd.names
    assert cohort.stimuli == from_nsd.stimuli == mini.expected(1, "fsaverage", "streams", 5, [1])[0]
    for member, other in zip(cohort.members, from_nsd.members, strict=True):
        np.testing.assert_allclose(member.load(), other.load(), atol=1e-5)
    for name in cohort.stimuli:
        image = Image.open(tmp_path / f"b/images/{name}.png")
        np.testing.assert_array_equal(image, mini.picture(int(name[-5:])))


def test_one_subject_can_be_chosen_while_another_shows_what_is_shared(whole, tmp_path):
    imported = rw.import_nsd(whole, tmp_path, subjects=2, regions="V2d", hemisphere="lh")
    ids, wanted = mini.expected(2, "fsaverage", "prf-visualrois", 4, [1], only=["lh."])
    cohort = rw.read(imported.members)
    assert cohort.stimuli == ids
    np.testing.assert_allclose(cohort.members[0].load(), wanted, atol=1e-5)


def test_a_lone_subject_does_not_show_what_is_shared(root, tmp_path):
    shutil.rmtree(root / "subj02")
    with pytest.raises(rw.InputError, match="Add a second subject"):
        rw.import_nsd(root, tmp_path / "out")


def test_a_missing_image_never_shifts_the_rows(root, tmp_path):
    next(root.glob("subj02/training_split/training_images/train-0005_*")).unlink()
    with pytest.raises(rw.InputError, match=r"subj02.*only record of which image a row is"):
        rw.import_nsd(root, tmp_path / "out")


def test_a_pickle_is_never_loaded(root, tmp_path):
    np.save(root / "subj01/roi_masks/lh.streams_challenge_space.npy", np.array({1: "early"}))
    with pytest.raises(rw.InputError, match=r"lh\.streams_challenge_space\.npy cannot be read"):
        rw.import_nsd(root, tmp_path / "out")


@pytest.mark.parametrize(
    "options",
    [
        {"keep_repeats": True},
        {"zscore": False},
        {"space": "func1mm"},
        {"betas": "fithrf"},
        {"regions": "Kastner2015:LO1"},
        {"regions": "nsdgeneral"},
    ],
)
def test_what_algonauts_lacks_is_refused(whole, tmp_path, options):
    with pytest.raises(rw.InputError, match="NSD itself is needed"):
        rw.import_nsd(whole, tmp_path, **options)


def test_the_list_of_files_says_which_are_missing(whole):
    listed = rw.list_nsd_files(whole, subjects="1,5")
    assert listed.count("# here: subj01") == listed.count("# missing: subj05") == 7

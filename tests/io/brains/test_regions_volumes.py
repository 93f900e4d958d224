import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import repweave as rw
from repweave.output import OutputFolder

SHAPE = (6, 6, 6)  # a cube, so that swapped axes raise no error and must show in the values
AFFINE = np.array([[-1.8, 0, 0, 4.3], [0, 1.8, 0, -5.1], [0, 0, 1.8, -3.7], [0, 0, 0, 1]])
ATLAS = np.random.default_rng(0).choice([0, 1, 2, 7], SHAPE).astype(np.int16)
REGIONS = {"V1": 1, "V2": 2, "FFA": 7}
SUBJECTS = ("s1", "s2")
IDS = [f"img{n}" for n in range(1, 13)]


def betas(subject):
    return np.random.default_rng(int(subject[1:])).normal(size=(*SHAPE, 12)).astype(np.float32)


def save(name, values, affine=AFFINE, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    kind = nib.MGHImage if name.endswith((".mgh", ".mgz")) else nib.Nifti1Image
    nib.save(kind(values, affine, **options), name)


def table(name, ids):
    Path(name).write_text("\n".join(["stimulus", *ids]))


@pytest.fixture(autouse=True)
def _study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("atlas.nii.gz", ATLAS)
    Path("labels.csv").write_text("index,name\n0,Background\n1,V1\n2,V2\n7,FFA\n")
    table("stimuli.csv", IDS)
    for subject in SUBJECTS:
        save(f"{subject}/betas.nii.gz", betas(subject))


def run(pattern="{subject}/betas.nii.gz", **options):
    defaults = {} if "masks" in options else {"atlas": "atlas.nii.gz", "labels": "labels.csv"}
    return rw.import_regions(pattern, "out", **defaults | options)


def arrays():
    return {m.name: m.load() for m in rw.read("out/members.csv", rows="stimuli").members}


def assert_planted(rows=slice(None), atol=0, atlas=ATLAS):
    found = arrays()
    assert set(found) == {f"{subject}_{region}" for subject in SUBJECTS for region in REGIONS}
    for name, values in found.items():
        subject, region = name.split("_")
        wanted = betas(subject)[atlas == REGIONS[region]].T[rows]
        np.testing.assert_allclose(values, wanted, atol=atol)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".img", ".mgh", ".mgz"])
def test_one_file_for_each_subject(suffix):
    for subject in SUBJECTS:
        save(f"glm/{subject}/{subject}_b{suffix}", betas(subject))
    run("glm/{subject}/{subject}_b" + suffix)
    assert_planted()
    cohort = rw.read("out/members.csv", rows="stimuli")
    assert cohort.groups == ("V1", "V2", "FFA") * 2
    assert cohort.subjects == ("s1",) * 3 + ("s2",) * 3


def test_scaled_integers_and_a_fifth_axis():
    save("s1/betas.nii.gz", betas("s1"), dtype=np.uint16)
    assert nib.load("s1/betas.nii.gz").dataobj.inter != 0
    save("s2/betas.nii.gz", betas("s2")[:, :, :, None], header=nib.Nifti1Header(endianness=">"))
    run()
    assert_planted(atol=1e-3)


def test_each_subjects_own_order_of_stimuli_and_maps_to_skip():
    order = np.random.default_rng(0).permutation(12)
    save("s2/betas.nii.gz", np.insert(betas("s2")[..., order], 3, np.nan, axis=3))
    table("s1/trials.tsv", IDS)
    table("s2/trials.tsv", np.insert(np.array(IDS)[order], 3, "n/a"))
    run(stimuli="{subject}/trials.tsv")
    assert_planted()


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("{subject}/maps/beta_{stimulus}.nii", {}),
        ("{subject}/maps", {}),
        ("{subject}/maps/*", {"stimuli": "stimuli.csv"}),
    ],
)
def test_one_file_for_each_stimulus(pattern, options):
    for subject in SUBJECTS:
        for index, name in enumerate(IDS):
            save(f"{subject}/maps/beta_{name}.nii", betas(subject)[..., index])
        Path(f"{subject}/maps/._beta_img1.nii").write_text("left by macOS")
    run(pattern, **options)
    assert_planted()
    ids = [f"beta_{name}" for name in IDS] if pattern.endswith("maps") else IDS
    assert list(rw.read("out/members.csv").stimuli) == ids


def test_files_of_one_name_are_repeats_only_if_the_pattern_says_so():
    for index in range(12):
        save(f"s1/run{index // 6}/beta{index % 6}.nii", betas("s1")[..., index])
    with pytest.raises(rw.InputError, match="are named beta0"):
        run("{subject}/run*")
    assert "3 regions of" in str(run("{subject}/run*/{stimulus}.nii"))
    wanted = betas("s1")[ATLAS == 1].T.reshape(2, 6, -1).mean(0)
    np.testing.assert_allclose(arrays()["s1_V1"], wanted, atol=1e-6)


def test_runs_follow_each_other_with_2_before_10():
    for subject in SUBJECTS:
        save(f"{subject}/run2.nii", betas(subject)[..., :5])
        save(f"{subject}/run10.nii", betas(subject)[..., 5:])
    run("{subject}/run*.nii", stimuli="stimuli.csv")
    assert_planted()
    with pytest.raises(rw.InputError, match="as a shell sorts them"):
        run(["s1/run10.nii", "s1/run2.nii"], subject="s1", stimuli="stimuli.csv")


@pytest.mark.parametrize("keep_repeats", [False, True])
def test_repeats_are_averaged_by_id_or_kept(keep_repeats):
    Path("stimuli.csv").write_text("stimulus,block\n" + "b,x\na,y\na,y\nb,x\nc,x\nd,z\n" * 2)
    run(stimuli="stimuli.csv", keep_repeats=keep_repeats)
    assert len(np.load("out/subjects/s1/V1.npy")) == (12 if keep_repeats else 4)
    trials = betas("s1")[ATLAS == 1].T
    means = [trials[rows].mean(0) for rows in ([1, 2, 7, 8], [0, 3, 6, 9], [4, 10], [5, 11])]
    np.testing.assert_allclose(arrays()["s1_V1"], means, atol=1e-6)
    a, b, c, d = rw.read("out/members.csv").blocks
    assert b == c
    assert len({a, b, d}) == 3


def test_averaging_keeps_together_the_blocks_that_repeats_link():
    rows = [f"{name},{block}" for name, block in zip("aabcdefghijk", "xyyzabcdefgh", strict=True)]
    Path("stimuli.csv").write_text("\n".join(["stimulus,block", *rows]))
    run(stimuli="stimuli.csv")
    a, b, c, *_ = rw.read("out/members.csv").blocks
    assert a == b != c


def test_bids_events_are_told_which_column_to_rename():
    Path("events.tsv").write_text("onset\tduration\ttrial_type\n" + "0\t1\tdog\n" * 12)
    with pytest.raises(rw.InputError, match="Name the column of ids 'stimulus'"):
        run(stimuli="events.tsv")


def test_masks_which_may_overlap():
    for subject in SUBJECTS:
        for region, label in REGIONS.items():
            save(f"{subject}/rois/{region}.nii.gz", np.where(label == ATLAS, 255, np.nan))
    run(masks="{subject}/rois")
    assert_planted()
    save("s1/rois/all.nii", (ATLAS > 0).astype(np.uint8))
    imported = run(masks="{subject}/rois", regions="all,early=V1+V2+V1")
    found = arrays()
    np.testing.assert_array_equal(found["s1_all"], betas("s1")[ATLAS > 0].T)
    assert found["s2_early"].shape[1] == np.isin(ATLAS, [1, 2]).sum()
    assert "s2: left out for having under 2 usable units: all" in str(imported)


def test_subjects_imported_one_at_a_time_join_one_cohort():
    run("s2/betas.nii.gz", subject="s1", regions="old=V1")
    run("s2/betas.nii.gz", subject="s2")
    assert "imported earlier: s2" in str(run(subject="s1"))
    assert_planted()
    assert not Path("out/subjects/s1/old.npy").exists()


def test_a_pattern_adds_its_subjects_and_replaces_only_those_imported_again():
    run()
    for subject in ("s2", "s3"):
        save(f"new/{subject}/betas.nii.gz", -betas(subject))
    said = str(run("new/{subject}/betas.nii.gz"))
    assert "Replaced the earlier import of s2." in said
    assert "imported earlier: s1." in said
    for subject, sign in {"s1": 1, "s2": -1, "s3": -1}.items():
        wanted = sign * betas(subject)[ATLAS == 1].T
        np.testing.assert_array_equal(arrays()[f"{subject}_V1"], wanted)
    shutil.rmtree("out/subjects/s3")
    run()
    assert_planted()


def test_a_new_subject_cannot_take_an_earlier_ones_folder():
    run("s1/betas.nii.gz", subject="a b")
    with pytest.raises(rw.InputError, match="would share a file"):
        run("s2/betas.nii.gz", subject="a_b")


def test_labels_without_names_are_numbers_or_left_out():
    run(labels=None)
    assert list(arrays())[:3] == ["s1_1", "s1_2", "s1_7"]
    Path("labels.csv").write_text("index,name\n1,V1\n2,V1\n")
    assert "without a name were left out: 7" in str(run())
    assert arrays()["s1_V1"].shape[1] == np.isin(ATLAS, [1, 2]).sum()


def test_another_commands_cohort_is_not_replaced():
    with OutputFolder("out").writing() as staging:
        (staging / "members.csv").write_text("file,group\nresnet.npy,CNN\n")
    with pytest.raises(rw.InputError, match="another command wrote"):
        run()


def test_names_stay_text_and_files_stay_in_the_folder():
    Path("labels.csv").write_text("index,name\n1,../../up\n2,=SUM(A1)\n7,NA\n")
    run()
    assert rw.read("out/members.csv", rows="stimuli").groups[:3] == ("../../up", "=SUM(A1)", "NA")
    assert ",=" not in Path("out/members.csv").read_text()
    assert len(list(Path("out/subjects/s1").glob("*.npy"))) == 3


def test_units_outside_the_scan_are_dropped_and_counted():
    values, voxels = betas("s1"), [tuple(voxel) for voxel in np.argwhere(ATLAS == 1)]
    values[voxels[0]], values[voxels[1]], values[voxels[2]][4] = np.nan, 0, np.nan
    save("s1/betas.nii.gz", values)
    assert f"V1 (3 of {len(voxels)})" in str(run())
    np.testing.assert_array_equal(arrays()["s1_V1"], values[ATLAS == 1].T[:, 3:])


def regridded(kind):
    """The atlas on another grid, and what it is on the betas' grid."""
    if kind == "flipped":
        step = nib.affines.from_matvec(np.diag([-1, 1, 1]), [5, 0, 0])
        return ATLAS[::-1], step, ATLAS
    if kind == "transposed":
        return ATLAS.transpose(1, 0, 2), np.eye(4)[[1, 0, 2, 3]], ATLAS
    if kind == "finer":
        step = nib.affines.from_matvec(np.eye(3) / 3, [-1 / 3] * 3)
        return np.kron(ATLAS, np.ones((3, 3, 3), np.int16)), step, ATLAS
    if kind == "coarser":
        coarse, step = ATLAS[:3, :3, :3], nib.affines.from_matvec(np.eye(3) * 2, [0.5] * 3)
        return coarse, step, np.kron(coarse, np.ones((2, 2, 2)))
    step = nib.affines.from_matvec(np.eye(3), [0, 0, 1])
    return ATLAS, step, np.pad(ATLAS, [(0, 0), (0, 0), (1, 0)])[..., :6]


@pytest.mark.parametrize("kind", ["flipped", "transposed", "finer", "coarser", "shifted"])
def test_another_grid_is_refused_or_resampled(kind):
    stored, step, wanted = regridded(kind)
    save("atlas.nii.gz", stored, AFFINE @ step)
    with pytest.raises(rw.InputError, match=r"atlas.nii.gz has .* but s1.betas.* add --resample"):
        run()
    assert "resampled" in str(run(resample=True))
    assert_planted(atlas=wanted)


@pytest.mark.parametrize("shift", [-100, 100])
def test_an_atlas_that_misses_the_betas_is_refused(shift):
    save("atlas.nii.gz", ATLAS, AFFINE @ nib.affines.from_matvec(np.eye(3), [shift, 0, 0]))
    with pytest.raises(rw.InputError, match="No region lies within"):
        run(resample=True)


@pytest.mark.parametrize(
    ("file", "values", "affine", "options", "message"),
    [
        ("atlas.nii.gz", ATLAS, None, {"resample": True}, "does not say where its voxels lie"),
        ("atlas.nii.gz", ATLAS / 2, AFFINE, {}, "not whole numbers"),
        ("atlas.nii.gz", betas("s1"), AFFINE, {}, "holds 12 maps"),
        ("rois/V1.nii", ATLAS / 7, AFFINE, {"masks": "rois"}, "is not a mask"),
        ("s2/betas.nii.gz", betas("s2")[..., 1:], AFFINE, {}, "s1 has 12 maps and s2 has 11"),
        ("s2/betas.nii.gz", betas("s2")[..., 1:], AFFINE, {"stimuli": "stimuli.csv"}, "12 rows"),
        ("s2/betas.nii.gz", betas("s2") * np.nan, AFFINE, {}, "s2: no region"),
        ("s1/betas2.nii.gz", betas("s1"), np.eye(4), {}, "must be on one grid"),
        ("s1/betas_mask.nii.gz", ATLAS, AFFINE, {}, "is one map and"),
    ],
)
def test_bad_images_are_refused(file, values, affine, options, message):
    save(file, values, affine)
    with pytest.raises(rw.InputError, match=message):
        run("{subject}/betas*.nii.gz", **options)
    assert not Path("out/members.csv").exists()


@pytest.mark.parametrize(
    ("pattern", "options", "message"),
    [
        ("s1/betas.nii.gz", {}, "Say whose betas"),
        ("{subject}/other.nii", {}, "No NIfTI"),
        ("{subject}/{stimulus}.nii.gz", {}, "means one file for each"),
        ("{subject}/betas.nii.gz", {"atlas": None}, "either --atlas"),
        ("{subject}/betas.nii.gz", {"atlas": "labels.csv"}, "labels.csv cannot be read"),
        ("{subject}/betas.nii.gz", {"regions": "V3"}, "no region 'V3'"),
        (["s1/betas.nii.gz", "s1"], {"subject": "s1"}, "given twice"),
    ],
)
def test_bad_arguments_are_refused(pattern, options, message):
    with pytest.raises(rw.InputError, match=message):
        run(pattern, **options)


def test_names_that_count_from_0_and_ids_shifted_by_one_are_refused():
    table("s1/ids.csv", map(str, range(12)))
    table("s2/ids.csv", map(str, range(1, 13)))
    with pytest.raises(rw.InputError, match="shifted by one"):
        run(stimuli="{subject}/ids.csv")
    Path("labels.csv").write_text("index,name\n0,V1\n1,V2\n")
    with pytest.raises(rw.InputError, match="0 is the background"):
        run()


def test_an_spm_folder_needs_a_table():
    Path("s1/SPM.mat").touch()
    with pytest.raises(rw.InputError, match="SPM folder"):
        run("s1", subject="s1")


@pytest.mark.parametrize("damage", ["empty", "cut", "checksum", "huge header"])
def test_a_damaged_file_is_named(damage):
    file = Path("s2/betas.nii.gz")
    packed = file.read_bytes()
    plain = gzip.decompress(packed)
    huge = plain[:42] + np.array([500, 500, 500, 30_000], "<i2").tobytes() + plain[50:]
    file.write_bytes(
        {
            "empty": b"",
            "cut": packed[:-2000],
            "checksum": packed[:-8] + bytes(4) + packed[-4:],
            "huge header": gzip.compress(huge),
        }[damage]
    )
    with pytest.raises(rw.InputError, match=r"s2.betas\.nii\.gz cannot be read"):
        run()


def test_command_line():
    options = ["--atlas=atlas.nii.gz", "--labels=labels.csv", "--stimuli=stimuli.csv", "--out=out"]
    command = [sys.executable, "-m", "repweave", "regions", "{subject}/betas.nii.gz", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "s2: 3 regions" in done.stdout
    assert_planted()


def test_the_folder_has_the_released_layout():
    Path("labels.csv").write_text("index,name\n1,V1\n2,hMT+ (left).\n")
    run("s1/betas.nii.gz", subject="Ann B", stimuli="stimuli.csv")
    files = {file.as_posix() for file in Path("out").rglob("*") if file.is_file()}
    own = ["V1.npy", "hMT+__left__.npy", "stimuli.csv", "notes.txt"]
    assert files - {"out/.repweave/lock"} == {
        *("out/members.csv", "out/.repweave/written.json"),
        *(f"out/subjects/Ann_B/{name}" for name in own),
    }
    home = "subjects/Ann_B"
    assert Path("out/members.csv").read_text().splitlines() == [
        "name,file,group,subject,stimuli",
        f"Ann B_V1,{home}/V1.npy,V1,Ann B,{home}/stimuli.csv",
        f"Ann B_hMT+ (left).,{home}/hMT+__left__.npy,hMT+ (left).,Ann B,{home}/stimuli.csv",
    ]
    assert Path("out", home, "stimuli.csv").read_text().split() == ["stimulus", *IDS]
    assert Path("out", home, "notes.txt").read_text().startswith("Source: s1/betas.nii.gz\n")

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from repweave import InputError, read
from repweave.io import Listing, write_members

X = np.random.default_rng(0).normal(size=(40, 5))


@pytest.fixture
def table(tmp_path):
    for name in ("a", "b", "one/x", "two/x"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, X)
    np.savez(tmp_path / "net", early=X, late=-X)

    def write(*lines, name="members.csv"):
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    return write


def test_default_names(table):
    rows = ["a.npy,,V1,s1", "one/x.npy,,V1,s2", "two\\x.npy,,V1,s3", "net.npz,early,CNN,"]
    cohort = read(table("file,key,group,subject", *rows, "net.npz,late,CNN,"))
    assert cohort.names == ("a", "s2_V1", "s3_V1", "net_early", "net_late")
    assert read(table("file", "one/x.npy", "two/x.npy")).names == ("one_x", "two_x")


def test_brains_and_models_from_several_tables(table):
    table("stimulus", *map(str, range(40)), name="up.csv")
    table("stimulus", *(f"{i}.0" for i in range(39, -1, -1)), name="down.csv")
    brains = table("file,region,subject,stimuli", "a.npy,V1,s1,up.csv")
    models = table("file,family,stimuli,model,layer", "b.npy,CNN,down.csv,r18,fc", name="m.csv")
    for cohort in (read(brains, str(models)), read([brains, models])):
        assert (cohort.groups, cohort.subjects) == (("V1", "CNN"), ("s1", None))
        assert_array_equal(cohort.members[1].load(), X[::-1])


def test_every_column_of_every_table_is_kept(table):
    brains = table(";File;ROI;Scan Site;age;note;Note;unused", "0;a.npy;V1;Bonn;21,5;x;y;")
    models = table("file,family,Model Name,scan_site,age", "b.npy,CNN,18,NA,-", name="m.csv")
    assert read(brains, models).table.fillna(-1).to_dict("list") == {
        "group": ["V1", "CNN"],
        "subject": ["", ""],
        "file": ["a.npy", "b.npy"],
        "region": ["V1", ""],
        "Scan Site": ["Bonn", ""],
        "age": [21.5, -1],
        "note": ["x", ""],
        "Note_2": ["y", ""],
        "family": ["", "CNN"],
        "model": ["", "18"],
    }


def test_ordinary_columns_are_no_near_misses(table):
    names = (
        "age,sex,site,mode,layer,step,units,seed,household,subgroup,family_id,religion,"
        "n_stimuli,subject_age,subjective_rating,model_size,group2,kin,object,frame"
    )
    cohort = read(table(f"file,{names}", "a.npy" + ",1" * 20))
    assert list(cohort.table)[3:] == names.split(",")


def test_a_region_and_a_family_that_differ_give_no_default_group(table):
    cohort = read(table("file,group,region,family", "a.npy,,V1,CNN", "b.npy,early,V1,CNN"))
    assert cohort.groups == (None, "early")
    assert cohort.table.loc["a", ["region", "family"]].tolist() == ["V1", "CNN"]


def test_a_listing_has_the_table_even_if_the_arrays_are_unfit(table, tmp_path):
    members = table("file,region,subject,age", "a.npy,V1,01,20", "b.npy,v1,1,30")
    expected = read(members).table
    (tmp_path / "a.npy").unlink()
    assert Listing.of([members]).table.equals(expected)


def test_a_draft_keeps_the_columns_and_offers_one_for_models(table, tmp_path):
    members = table("file,region,Age", "a.npy,V1,007", "b.npy,V2,")
    write_members(Listing.of([members]).entries, tmp_path / "one" / "draft.csv")
    assert (tmp_path / "one" / "draft.csv").read_text().splitlines() == [
        "file,key,name,group,subject,model,stimuli,transpose,region,Age",
        "../a.npy,,a,V1,,,,no,V1,007",
        "../b.npy,,b,V2,,,,no,V2,",
    ]


def test_placeholders_are_no_subject(table):
    header = "file,region,family,Subject ID,key,stimuli"
    cohort = read(table(header, "a.npy,NA,,s1,NA,NA", "b.npy,NA,CNN,NA,-,n/a"))
    assert (cohort.groups, cohort.subjects) == (("NA", "CNN"), ("s1", None))


def test_members_stay_readable_from_another_working_folder(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = read(table("file", "a.npy").name)
    monkeypatch.chdir(tmp_path / "one")
    assert_array_equal(cohort.members[0].load(), X)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a.npy,V1", "b.npy,V2"], "no header that names a column 'file'"),
        (["group,subject", "V1,s1"], "no column 'file'"),
        (["file,group"], "lists no members"),
        (["file,group", ",V1"], "line 2 names no file"),
        (["file,group", "a.npy,V1", "b.npy,V2", "one/x.npy,V1,left"], "line 4 has 3 cells"),
        (["file,group,Group", "a.npy,V1,V2"], "two columns named group"),
        (["file,subjcet", "a.npy,s1"], "'subjcet'.*If it means 'subject'"),
        (["file,transpose", "a.npy,maybe"], "line 2: transpose is 'maybe'"),
        (["file,ubject", "a.npy,s1"], "If it means 'subject'"),
        (["file,modle", "a.npy,r18"], "'modle'.*If it means 'model'"),
        (["file,Subject No", "a.npy,1"], "If it means 'subject'"),
        (["file,kind", "a.npy,brain", "b.npy,brain"], "^[^\n]*'brain'.*now has a meaning.*rename"),
        (["file,group,subject", "a.npy,V1,JB", "b.npy,V1,NA"], "initials"),
        (["file,subject", "a.npy,s1", "b.npy,", "one/x.npy,s2", "two/x.npy,"], "Fill the column"),
        (["file,name", "a.npy,x", "b.npy,x"], "Duplicate member names: 'x'"),
        (["file", "a.npy", "a.npy"], "Duplicate member names"),
        (["file", "a"], r"does not exist\. Did you mean a\.npy"),
        (["file", "one"], "is a folder"),
        (["file,key", "a.npy,betas"], "Leave its key"),
        (["file,stimuli", "a.npy,gone.csv"], r"gone\.csv does not exist"),
        (["file,stimuli", "a.npy,members.csv"], "but 1 stimulus id"),
    ],
)
def test_a_bad_table_is_explained(table, lines, message):
    with pytest.raises(InputError, match=message):
        read(table(*lines))


def test_every_problem_is_reported_at_once(table, tmp_path):
    np.save(tmp_path / "gap", np.where(X > 2, np.nan, X))
    np.save(tmp_path / "short", X[:30])
    members = table("file", "a.npy", "gone.npy", "net.npz", "short.npy", "gap.npy")
    with pytest.raises(InputError, match=r"(?s)5 problems.*absent.*gone.*several.*30 rows.*NaN"):
        read(members, tmp_path / "absent.csv")


@pytest.mark.parametrize(
    "files",
    [
        ["sub1_V1.npy", "sub1_V2.npy", "sub2_V1.npy", "sub2_V2.npy"],
        ["sub1/V1.npy", "sub1/V2.npy", "sub2/V1.npy", "sub2/V2.npy"],
        ["sub1.npz", "sub2.npz"],
    ],
)
def test_a_folder_gives_the_subjects_and_groups_in_its_names(tmp_path, files):
    for file in files:
        (tmp_path / file).parent.mkdir(exist_ok=True)
        np.save(tmp_path / file, X) if file.endswith("npy") else np.savez(
            tmp_path / file, V1=X, V2=X
        )
    (tmp_path / "._sub1_V1.npy").write_text("left by macOS")
    (tmp_path / "voxels.csv").write_text("x,y\n1,2\n")
    (tmp_path / "stimuli.csv").write_text("\n".join(["stimulus", *map(str, range(40))]))
    cohort = read(tmp_path)
    assert cohort.names == ("sub1_V1", "sub1_V2", "sub2_V1", "sub2_V2")
    assert (cohort.groups, len(set(cohort.subjects))) == (("V1", "V2") * 2, 2)
    assert cohort.stimuli is not None
    assert "voxels.csv" in cohort.notes[1]


def test_a_folders_own_table_comes_first(table, tmp_path):
    assert read(tmp_path).names == ("a", "b", "net_early", "net_late")
    assert read(tmp_path).groups == (None,) * 4
    table("file,group", "b.npy,V1")
    assert read(tmp_path).names == ("b",)


def test_what_is_no_table_is_explained(tmp_path):
    for given, message in ((tmp_path, "no array files"), ("a.npy", "its folder"), (X, "Cohort")):
        with pytest.raises(InputError, match=message):
            read(given)


@pytest.mark.parametrize(
    "rows",
    [
        ["sub01_a.npy,", "sub01_b.npy,", "sub02_a.npy,"],
        ["sub9/sub01/a.npy,", "sub9/sub01/b.npy,", "sub9/sub02/a.npy,"],
        ["a.npy,sub01 left", "b.npy,sub01 right", "c.npy,sub02 left"],
    ],
)
def test_a_table_without_a_subject_column_gives_the_subjects_in_its_names(table, tmp_path, rows):
    for row in rows:
        (file := tmp_path / row.split(",")[0]).parent.mkdir(parents=True, exist_ok=True)
        np.save(file, X)
    cohort = read(table("file,name", *rows))
    assert cohort.subjects == ("sub01", "sub01", "sub02")
    assert "subjects were read from its members' names" in cohort.notes[0]
    assert read(table("file,name,subject", *rows)).subjects == (None,) * 3
    with pytest.raises(InputError, match="seem to share one"):
        read(table("file,name", *rows, "one/x.npy,resnet"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["sub-01/func/b.nii.gz", "participants.tsv", "qc.png"], "`repweave regions`"),
        (["s1/beta_0001.nii", "s1/SPM.mat", "s1/events.tsv"], "`repweave regions`"),
        (["cats/1.JPG", "labels.csv"], "`repweave extract`"),
        (["study.nc", "tables/clusters.csv", "figures/maps.png"], "is a finished study"),
    ],
)
def test_a_folder_of_another_kind_is_named_as_such(tmp_path, files, message):
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text("kind,colour\ncat,black\n")
    with pytest.raises(InputError, match=f"^[^\n]*{message}[^\n]*$"):
        read(tmp_path)


def test_tables_of_numbers_are_members_even_beside_images_and_a_study(tmp_path):
    for name in ("mask.nii", "plot.png", "study.nc"):
        (tmp_path / name).touch()
    for name in "ab":
        np.savetxt(tmp_path / f"{name}.csv", X, delimiter=",")
    assert read(tmp_path).names == ("a", "b")


def test_a_torch_file_without_torch_names_the_extra(table, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "m.pt").write_text("tensors")
    with pytest.raises(InputError, match=r'pip install "\.\[gpu\]"'):
        read(table("file", "m.pt"))


def test_real_cohorts(real_data):
    assert read(real_data / "action_videos").with_rows(None).summary == (
        "40 members, 10 groups, 4 subjects, 120 stimuli"
    )
    with pytest.raises(InputError, match=r"autocorrelation 0\.9"):
        read(real_data / "film").with_rows(None)


def test_brains_and_models_may_take_turns_in_a_table(tmp_path):
    for seed, name in enumerate("abcd"):
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(seed).normal(size=(40, 3)))
    table = tmp_path / "members.csv"
    table.write_text("file,subject,model\na.npy,,vit\nb.npy,s1,\nc.npy,,vgg\nd.npy,s2,\n")
    assert read(table).table["model"].tolist() == ["vit", "", "vgg", ""]
    table.write_text("file,model\na.npy,vit\nb.npy,\nc.npy,vgg\nd.npy,\n")
    with pytest.raises(InputError, match="gives each model once"):
        read(table)

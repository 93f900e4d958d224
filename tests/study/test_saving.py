import errno
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from studies import TWO, arrays_of, cohort

import repweave as rw
from repweave.io.tables import read_table
from repweave.study import study_files

NAMES = ["=1+1", "member", "007", "NA", 'a,"b"', "海馬", "<b>", "1e3"]


@pytest.fixture(scope="module")
def study():
    arrays = dict(zip(NAMES, arrays_of(cohort(4, (6, 12))).values(), strict=True))
    labelled = rw.Cohort(arrays, groups=["NA", "1"] * 4, stimuli=[f"é{i}" for i in range(64)])
    return rw.analyse(labelled, metrics=TWO, command="repweave run \udcff.csv")


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    return study.save(tmp_path_factory.mktemp("saved"))


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".repweave" not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_a_study_comes_back_whole(study, folder):
    for path in (folder, str(folder / "study.nc")):
        loaded = rw.load(path)
        xr.testing.assert_identical(loaded.dataset, study.dataset)
        assert repr(loaded) == repr(study)
    xr.testing.assert_identical(xr.load_dataset(folder / "study.nc"), study.dataset)
    assert study.verdict[0][:20] in loaded._repr_html_()


def test_saving_a_loaded_study_gives_the_same_tables(folder, tmp_path, no_report):
    again, first = contents(rw.load(folder).save(tmp_path)), contents(folder)
    assert all(again[name] == first[name] for name in first if name.startswith("tables/"))


def test_every_file_was_announced(folder):
    assert (
        {"study.nc", "report.html", "tables/fused.csv"}
        <= set(contents(folder))
        <= set(study_files())
    )


def test_the_tables_hold_every_digit_and_every_name(study, folder):
    similarity = read_table(folder / "tables/similarity.csv", ["metric"])
    assert list(similarity) == ["metric", "source", "target", "score", "chance", "corrected"]
    assert len(similarity) == 2 * 8 * 7
    for metric, source, target, *values in similarity.to_numpy()[::9]:
        cell = study.dataset.sel(metric=metric, source=source, target=target)
        assert list(map(float, values)) == [cell["score"], cell["chance"], cell["corrected"]]

    fused = pd.read_csv(folder / "tables/fused.csv", index_col=0, dtype=str)
    np.testing.assert_array_equal(fused.map(float), study.fused)
    assert list(read_table(folder / "tables/clusters.csv", ["member"])["member"]) == NAMES
    separability = pd.read_csv(folder / "tables/separability.csv")
    assert list(separability)[:6] == [
        "method",
        "dprime",
        "auc",
        "silhouette",
        "contrast",
        "identified",
    ]
    pairs = pd.read_csv(folder / "tables/group_pairs.csv")
    np.testing.assert_allclose(pairs[["dprime", "auc"]], separability[["dprime", "auc"]])


def test_a_stale_table_goes_and_a_users_file_stays(study, tmp_path, no_report):
    study.save(tmp_path)
    (tmp_path / "tables/mine.csv").write_text("mine")
    assert (tmp_path / "tables/fused.csv").exists()
    rw.analyse(cohort(), metrics="cka").save(tmp_path)
    assert not (tmp_path / "tables/fused.csv").exists()
    assert (tmp_path / "tables/mine.csv").read_text() == "mine"


def test_a_foreign_file_is_not_overwritten(study, tmp_path, no_report):
    (tmp_path / "study.nc").write_text("mine")
    with pytest.raises(rw.InputError, match="not written by repweave"):
        study.save(tmp_path)
    assert contents(tmp_path) == {"study.nc": b"mine"}


def test_a_full_disk_leaves_the_earlier_study(study, tmp_path, no_report, monkeypatch):
    before = contents(study.save(tmp_path))

    def half_written(file, data):
        with file.open("wb") as stream:
            stream.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(OSError, match="No space"):
        rw.Study(study.dataset.assign_attrs(command="another")).save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("damage", ["empty", "cut short", "text", "one bit"])
def test_a_damaged_file_is_named(study, folder, tmp_path, damage):
    data = bytearray((folder / "study.nc").read_bytes())
    whole = bytes(data)
    data[data.index(study.dataset["score"].to_numpy()[0, 0, 1].tobytes())] ^= 1
    damaged = {"empty": b"", "cut short": whole[:-999], "text": b"a,b\n", "one bit": data}[damage]
    (tmp_path / "study.nc").write_bytes(damaged)
    with pytest.raises(rw.InputError, match=r"study\.nc is damaged"):
        rw.load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.assign_attrs(format_version=3), "newer repweave, in format 3"),
        (lambda data: xr.Dataset({"rain": ("day", [1.0])}), "is not a study saved by repweave"),
        (lambda data: data.drop_vars("matrix"), "is damaged"),
        (lambda data: data.drop_vars("pair_p"), "is damaged"),
    ],
)
def test_a_file_that_cannot_be_read_as_a_study_says_why(study, tmp_path, change, message):
    change(study.dataset).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(rw.InputError, match=message):
        rw.load(tmp_path / "other.nc")


def test_a_folder_without_a_study(tmp_path):
    with pytest.raises(rw.InputError, match="cannot be opened: No such file"):
        rw.load(tmp_path)

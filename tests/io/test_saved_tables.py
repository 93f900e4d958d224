"""Members, stimuli and numeric tables, in the forms in which people save them."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from repweave import InputError, read
from repweave.io.tables import read_table, write_table

X = (np.random.default_rng(0).normal(size=(10, 3)) * [1, 50, 3000]).round(4)
IDS = ["NA", "café", *(f"old red dog {i}" for i in range(7, 15))]


def text(rows, delimiter=",", **dialect):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, **dialect).writerows(rows)
    return stream.getvalue()


def numbers(rows, spell):
    return [[spell(cell) if isinstance(cell, float) else cell for cell in row] for row in rows]


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def workbook(rows):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = "Notes on the pilot"
    sheet = book.create_sheet()
    for row in [["Pilot"], [], *rows]:
        sheet.append([None, *row])
    book.save(stream)
    return stream.getvalue()


FORMS = {
    "clean": text,
    "semicolons": lambda rows: text(rows, ";"),
    "tabs": lambda rows: text(rows, "\t"),
    "decimal commas": lambda rows: text(numbers(rows, lambda x: str(x).replace(".", ",")), ";"),
    "thousands points": lambda rows: text(numbers(rows, german), "\t"),
    "thousands commas": lambda rows: text(numbers(rows, "{:,}".format)),
    "true minus": lambda rows: text(numbers(rows, lambda x: str(x).replace("-", "−"))),
    "quoted": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "old Mac line ends": lambda rows: text(rows, lineterminator="\r"),
    "byte-order mark": lambda rows: text(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: text(rows, "\t").encode("utf-16"),
    "Windows-1252": lambda rows: text(rows, ";").encode("cp1252"),
    "upper-case header": lambda rows: text([[cell.upper() for cell in rows[0]], *rows[1:]]),
    "padding": lambda rows: text([[f" {cell}\xa0" for cell in row] for row in rows]),
    "empty rows": lambda rows: text([[], *rows[:3], [], [""] * len(rows[0]), *rows[3:], []]),
    "title": lambda rows: text([["Pilot study"] + [""] * (len(rows[0]) - 1), [], *rows]),
    "separator line": lambda rows: "sep=;\n" + text(rows, ";"),
    "trailing separators": lambda rows: text([[*row, "", ""] for row in rows]),
    "workbook": workbook,
}


@pytest.fixture(params=FORMS)
def save(request, tmp_path):
    def save_table(rows):
        saved = FORMS[request.param](rows)
        path = tmp_path / ("table.xlsx" if request.param == "workbook" else "table.csv")
        path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
        return path

    return save_table


def test_members_table(tmp_path, save):
    rows = [["file", "region", "subject", "transpose"]]
    for subject in ("Müller", 2):
        for region, flipped in (("V1", False), ("ventral stream", True)):
            np.save(tmp_path / f"{subject} {region}.npy", X.T if flipped else X)
            rows.append([f"{subject} {region}.npy", region, subject, flipped])
    cohort = read(save(rows))
    assert cohort.groups == ("V1", "ventral stream") * 2
    assert cohort.subjects == ("Müller", "Müller", "2", "2")
    assert_array_equal(cohort.members[3].load(), X)


@pytest.mark.parametrize("columns", [1, 2])
def test_stimuli_table(tmp_path, save, read_one, columns):
    np.save(tmp_path / "m.npy", X[::-1])
    rows = [["stimulus", "block"], *([name, f"run {at // 2}"] for at, name in enumerate(IDS[::-1]))]
    cohort = read_one("m.npy", stimuli=save([row[:columns] for row in rows]).name)
    assert cohort.stimuli == tuple(IDS)
    assert_array_equal(cohort.members[0].load(), X)
    assert_array_equal(cohort.blocks, np.arange(10) // 2 if columns == 2 else None)


@pytest.mark.parametrize("with_ids", [True, False])
def test_numeric_table(save, read_one, with_ids):
    rows = [["stimulus", "a", "b", "c"], *([n, *x] for n, x in zip(IDS, X.tolist(), strict=True))]
    cohort = read_one(save([row[not with_ids :] for row in rows]).name)
    assert cohort.stimuli == (tuple(IDS) if with_ids else None)
    assert_array_equal(cohort.members[0].load(), X)


@pytest.mark.parametrize("values", [X, np.abs(X).round() % 9], ids=["floats", "counts"])
@pytest.mark.parametrize(
    "write",
    [
        lambda x: pd.DataFrame(x).to_csv(),
        lambda x: pd.DataFrame(x, index=IDS).to_csv(),
        lambda x: pd.DataFrame(x, index=IDS).to_csv(header=False),
        lambda x: pd.DataFrame(x, index=np.arange(10) * 7).to_csv(index_label="stimulus"),
        lambda x: pd.DataFrame(x, range(1, 11), ["V1", "V2", "V3"]).to_csv(),
        lambda x: pd.DataFrame(x, range(1, 11), list("abc")).to_csv(sep=" ", index_label=False),
        lambda x: pd.DataFrame([*x, x.sum(0)], [*IDS, "Total"], list("abc")).to_csv(),
        lambda x: text(x.tolist()),
    ],
)
def test_an_index_or_header_that_can_be_told_is_not_data(tmp_path, read_one, write, values):
    (tmp_path / "m.csv").write_text(write(values), encoding="utf-8")
    assert_array_equal(read_one("m.csv").members[0].load(), values)


def test_stimuli_across_the_top(tmp_path, read_one):
    pd.DataFrame(X.T[:, ::-1], ["a", "b", "c"], IDS[::-1]).to_csv(tmp_path / "m.csv")
    cohort = read_one("m.csv", transpose="yes")
    assert cohort.stimuli == tuple(IDS)
    assert_array_equal(cohort.members[0].load(), X)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pd.DataFrame(X).to_csv(header=False), "first column.*read as data"),
        (pd.DataFrame(X.round(), range(1, 11)).to_csv(header=False), "first column.*read as data"),
        (pd.DataFrame(X, np.arange(10) * 7).to_csv(index_label="no"), "first column.*read as data"),
        (pd.DataFrame(X, columns=[17, 5, 90]).to_csv(index=False), "line 1.*looks like a header"),
        (pd.DataFrame(X.round()).to_csv(index=False), "line 1.*looks like a header"),
        ("a;b\n1,234;5,678\n2,345;1,000\n", "1,234.*decimals or thousands"),
        ("a;b\n1,5;2,5\n0.25;3,5\n", "line 3: '0.25' is not a number with ','"),
        ("#DIV/0!,0.5,1.5\n" + text(X.tolist()), "line 1: '#DIV/0!' is not a number"),
        (",0.5,1.5\n" + text(X.tolist()), "NaN at stimulus 0, unit 0"),
        ("nan,nan,nan\n" + text(X.tolist()), "NaN at stimulus 0"),
        ("stimulus,a,b\nx,,\ny,1.5,2\nz,2.5,3\n", "NaN at stimulus 'x'"),
        ("a,b\n1.5,2\n2.5\n", "line 3 does not fill"),
        ("a,b\n", "no rows of numbers"),
    ],
)
def test_a_doubtful_numeric_table_is_refused(tmp_path, read_one, content, message):
    (tmp_path / "m.csv").write_text(content)
    with pytest.raises(InputError, match=rf"m\.csv.*{message}"):
        read_one("m.csv")


def test_missing_rows_in_different_places_do_not_cancel_out(tmp_path):
    for row in (2, 6):
        frame = pd.DataFrame(X)
        frame.iloc[row] = np.nan
        frame.to_csv(tmp_path / f"{row}.csv", index=False)
    with pytest.raises(InputError, match="empty lines, in different places"):
        read(tmp_path)


def test_merged_cells_count_for_every_row(tmp_path):
    rows = pd.DataFrame({"subject": ["s1", "s1"], "region": ["V1", "V2"], "file": ["a", "b"]})
    rows.set_index(["subject", "region"]).to_excel(tmp_path / "t.xlsx", merge_cells=True)
    assert read_table(tmp_path / "t.xlsx", ["file"])["subject"].tolist() == ["s1", "s1"]


@pytest.mark.parametrize("columns", [1, 3])
def test_other_separators_inside_text_stay_text(tmp_path, columns):
    names = [f"dog;{i}|left;near" for i in range(9)]
    frame = pd.DataFrame(dict.fromkeys(["stimulus", "block", "remark"][:columns], names))
    write_table(frame, tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv", ["stimulus"])["stimulus"].tolist() == names


@pytest.mark.parametrize("name", ["x漢aay", "視覚野 é", "Ã©", "Мозг", "🙂"])
def test_what_is_valid_utf8_is_read_as_utf8(tmp_path, name):
    (tmp_path / "t.csv").write_text("stimulus\n" + f"{name}\n" * 8, encoding="utf-8")
    assert set(read_table(tmp_path / "t.csv")["stimulus"]) == {name}


def test_too_many_lines_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("repweave.io.cells.MAX_LINES", 5)
    (tmp_path / "t.csv").write_text("stimulus\n" + "a\n" * 5)
    with pytest.raises(InputError, match=r"t\.csv has more than 5 lines"):
        read_table(tmp_path / "t.csv")


def test_written_tables_run_nothing_and_read_back_unchanged(tmp_path):
    names = ["=SUM(A1)", "+x", "-x", "@x", "'=x", "'plain", "-1", 'a,"b";c', "NA", "007", "视觉"]
    frame = pd.DataFrame({"=name": names, "value": np.arange(11) / -7}, index=names)
    write_table(frame, tmp_path / "t.csv", index=True)
    cells = {
        cell for row in csv.reader((tmp_path / "t.csv").open(encoding="utf-8")) for cell in row
    }
    assert not cells & {"=name", *names[:4]}
    back = read_table(tmp_path / "t.csv", ["value"])
    assert back["=name"].tolist() == back[""].tolist() == names
    assert list(map(float, back["value"])) == frame["value"].tolist()


def test_labels_are_escaped_in_every_level_and_type_of_column(tmp_path):
    index = pd.MultiIndex.from_tuples([("=a", 1), ("b", "@c")], names=["+i", "j"])
    columns = {"kind": pd.Categorical(["=x", None]), "mixed": ["-y", 2.5], "plain": ["p", None]}
    frame = pd.DataFrame(columns, index)
    before = frame.copy()
    write_table(frame, tmp_path / "t.csv", index=True)
    assert (tmp_path / "t.csv").read_text().splitlines() == [
        "'+i,j,kind,mixed,plain",
        "'=a,1,'=x,'-y,p",
        "b,'@c,,2.5,",
    ]
    assert frame.equals(before)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("いぬ", "shift_jis"), ("视觉", "gbk"), ("кот", "cp1251"), ("시각", "cp949")],
)
def test_other_scripts_in_old_encodings_are_refused(tmp_path, name, encoding):
    (tmp_path / "t.csv").write_text(f"stimulus\ndog\n{name}\n", encoding=encoding)
    with pytest.raises(InputError, match=r"encoding.*save it as CSV UTF-8"):
        read_table(tmp_path / "t.csv")


def test_western_names_are_read_from_windows_1252(tmp_path):
    names = ["créée", "Hämäläinen", "coração", "±45°", "«\xa0Été\xa0»", "Größe", "5\xa0€"]
    (tmp_path / "t.csv").write_text("\n".join(["stimulus", *names]), encoding="cp1252")
    assert list(read_table(tmp_path / "t.csv")["stimulus"]) == names


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ",")])
@pytest.mark.parametrize("block_at", [0, 70])
def test_wide_tables_are_read_to_the_last_digit(tmp_path, read_one, sep, decimal, block_at):
    values = np.random.default_rng(0).normal(size=(10, 150)) * np.logspace(-20, 20, 150)
    table = pd.DataFrame(values).add_prefix("u").assign(empty=np.nan if block_at else 1.5)
    table.insert(block_at, "block", list("aabbccddee"))
    table.to_csv(tmp_path / "m.csv", sep=sep, decimal=decimal, index=False)
    cohort = read_one("m.csv")
    assert_array_equal(cohort.members[0].load(), values)
    assert_array_equal(cohort.blocks, np.arange(10) // 2)

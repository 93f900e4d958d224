import pytest

from repweave import read


@pytest.fixture
def read_one(tmp_path):
    """Read a file in the test's folder as a cohort's only member, with these table cells."""

    def read_file(file, **cells):
        row = {"file": file, "group": "g", **cells}
        (tmp_path / "one.csv").write_text(f"{','.join(row)}\n{','.join(row.values())}\n")
        return read(tmp_path / "one.csv")

    return read_file

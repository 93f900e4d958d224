import pytest


@pytest.fixture
def no_report(monkeypatch):
    """Saving writes study.nc and the tables, but draws nothing."""
    monkeypatch.setattr("repweave.study.study.write_report", lambda results, folder: None)

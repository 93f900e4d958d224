"""Metrics by name: built in, from other packages, two of a kind, and their records."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import formulas
import numpy as np
import pytest
from formulas import related_pair

import repweave as rw
from repweave.engine import choose_metrics
from repweave.metrics import (
    DEFAULT_METRICS,
    METRICS,
    SVCCA,
    FunctionMetric,
    MutualKNN,
    Procrustes,
    Rows,
    from_record,
    registry,
)
from repweave.metrics.registry import record_of
from repweave.references import Reference

ROWS = Rows(60)
WIDTHS = """
from dataclasses import dataclass
from repweave.metrics.base import Metric

@dataclass(frozen=True)
class Widths(Metric):
    power: int = 1
    name = "widths"

    def score(self, x, y):
        return (min(x.shape[1], y.shape[1]) / max(x.shape[1], y.shape[1])) ** self.power
"""
PLUGIN = f"""{WIDTHS}
class Scaled(Metric):
    name = "scaled"

    def __init__(self, factor):
        self.factor = factor

    def score(self, x, y):
        return self.factor

half = Scaled(0.5)
"""


@pytest.fixture
def pair():
    return related_pair(60, 5, 10)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a package that offers these entry points, as pip would leave it."""

    def install(package="lab_metrics", **offers):
        (tmp_path / f"{package}.py").write_text(PLUGIN)
        (info := tmp_path / f"{package}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        lines = "".join(f"{name} = {value}\n" for name, value in offers.items())
        (info / "entry_points.txt").write_text(f"[repweave.metrics]\n{lines}")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("lab_metrics", None)


def python(*arguments, path):
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(path), *sys.path])}
    done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_defaults_are_the_papers_seven_in_order():
    assert " ".join(DEFAULT_METRICS) == "rsa cka softmatch procrustes predictivity svcca pwcca"


def test_a_new_built_in_metric_is_one_file(tmp_path):
    shutil.copytree(Path(rw.__file__).parent, tmp_path / "repweave")
    (tmp_path / "repweave/metrics/widths.py").write_text(WIDTHS)
    script = (
        "import sys, numpy as np, repweave as rw; from repweave.metrics import Rows\n"
        "from repweave.metrics.registry import record_of\n"
        "from repweave.metrics.widths import Widths\n"
        "print(rw.compare([np.eye(40, 5), np.eye(40, 10)], 'widths').values.min())\n"
        "print(record_of(Widths(2), Rows(40))['code'], 'numba' in sys.modules)"
    )
    printed = python("-c", script, path=tmp_path).split()
    assert printed == ["0.5", "repweave.metrics.widths.Widths(power=2)", "False"]


def test_a_plugin_is_a_class_or_an_instance_and_works_by_name(install, pair, tmp_path):
    install(widths="lab_metrics:Widths", scaled="lab_metrics:half")
    assert rw.compare(pair, "Widths, scaled")[:, 0, 1].to_numpy().tolist() == [0.5, 0.5]
    assert list(METRICS)[-2:] == ["scaled", "widths"]
    assert "widths" in python("-m", "repweave", "metrics", path=tmp_path)


def test_built_in_names_and_functions_never_look_for_plugins(monkeypatch, pair):
    monkeypatch.setattr(registry, "entry_points", lambda **_: pytest.fail("looked for plugins"))
    chosen, _ = choose_metrics([*DEFAULT_METRICS, "CKA_RBF", formulas.mutual_knn], rw.Cohort(pair))
    assert sum(from_record(record_of(metric, ROWS)) is not None for metric in chosen) == 8


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ("not_installed:Metric", "raised ModuleNotFoundError"),
        ("lab_metrics:Scaled", "raised TypeError"),
        ("lab_metrics:dataclass", "neither a Metric subclass nor an instance"),
        ("lab_metrics:Widths", "its `name` is 'widths'"),
    ],
)
def test_a_broken_plugin_is_explained_and_breaks_nothing_else(install, pair, value, fault):
    install(broken=value, widths="lab_metrics:Widths")
    with pytest.raises(rw.InputError, match=f"broken of lab_metrics cannot be used: .*{fault}"):
        rw.compare(pair, "broken")
    assert len(rw.compare(pair, "widths,cka")) == 2
    assert list(dict(METRICS)) == [*METRICS.built_in, "widths"]
    assert [fault in problem for problem in METRICS.problems()] == [True]


def test_a_plugin_can_take_no_others_name(install, pair):
    install(cka="lab_metrics:Widths", widths="lab_metrics:Widths")
    install("rival", widths="rival:Widths")
    assert rw.compare(pair, "cka")[0, 0, 1] == pytest.approx(formulas.cka(*pair))
    assert any("cka of lab_metrics cannot be used: a built-in" in p for p in METRICS.problems())
    with pytest.raises(rw.InputError, match="more than one package"):
        rw.compare(pair, "widths")


def test_a_plugins_record_gives_it_back_only_if_its_settings_are_all_of_it(install):
    install(widths="lab_metrics:Widths", scaled="lab_metrics:half")
    import lab_metrics

    record = record_of(lab_metrics.Widths(3), ROWS)
    assert (record["kind"], record["code"]) == ("widths", "lab_metrics.Widths(power=3)")
    assert from_record(record) == lab_metrics.Widths(3)
    assert from_record(record_of(lab_metrics.Scaled(0.5), ROWS)) is lab_metrics.half
    assert from_record(record_of(lab_metrics.Scaled(0.9), ROWS)) is None
    with pytest.raises(rw.InputError, match="gone is not installed"):
        from_record(record | {"kind": "gone"})
    with pytest.raises(rw.InputError, match="no longer has the setting exponent"):
        from_record(record | {"settings": {"exponent": 3}})


@pytest.mark.parametrize("slots", [False, True])
def test_two_of_a_kind_are_named_computed_and_cached_by_their_settings(pair, tmp_path, slots):
    @dataclass(frozen=True, slots=slots)
    class Narrowed(Procrustes):
        units: int
        name = "narrowed"
        version = 1

        def prepare(self, x, rows):
            return Procrustes.prepare(self, x[:, : self.units], rows)

    metrics = [MutualKNN(5), MutualKNN(np.int64(20)), Narrowed(2), Narrowed(4), SVCCA(0.5), "svcca"]
    scores = rw.compare(pair, metrics, cache=tmp_path)
    assert scores.metric.to_numpy().tolist() == [
        *("mutual_knn(k=5)", "mutual_knn(k=20)", "narrowed(units=2)", "narrowed(units=4)"),
        *("svcca(variance=0.5)", "svcca(variance=0.99)"),
    ]
    plain = [formulas.procrustes(*(x[:, :units] for x in pair)) for units in (2, 4)]
    assert scores[2:4, 0, 1].to_numpy() == pytest.approx(plain, abs=1e-6)
    for metric, together in zip(metrics, scores, strict=True):
        cached, fresh = rw.compare(pair, metric, cache=tmp_path), rw.compare(pair, metric)
        assert cached.pairs_computed == 0
        assert "(" not in cached.metric.item()
        np.testing.assert_allclose([cached[0], together], [fresh[0], fresh[0]], atol=1e-6)


@pytest.mark.parametrize(
    "metrics", [[MutualKNN(10), "mutual_knn"], [MutualKNN(5), formulas.mutual_knn], [min, min]]
)
def test_true_duplicates_are_refused(pair, metrics):
    with pytest.raises(rw.InputError, match="given 2 times"):
        rw.compare(pair, metrics)


def test_a_record_describes_the_metric_without_its_class(pair):
    chosen, _ = choose_metrics([SVCCA(0.5), "svcca"], rw.Cohort(pair))
    record = record_of(chosen[0], ROWS)
    assert [Reference(**each).citation for each in record.pop("references")] == [
        "Raghu et al. (2017)"
    ]
    assert record == {
        "name": "svcca(variance=0.5)",
        "kind": "svcca",
        "title": "SVCCA (variance=0.5)",
        "facet": "linear readout",
        "settings": {"variance": 0.5},
        "description": "singular vector canonical correlation analysis (SVCCA, variance=0.5), "
        "after Raghu et al. (2017)",
        "details": [],
        "code": "repweave.metrics.SVCCA(variance=0.5)",
    }


@pytest.mark.parametrize("metrics", [list(METRICS.built_in), [MutualKNN(5), MutualKNN()]])
def test_a_record_and_its_code_give_the_metric_back(pair, metrics):
    chosen, _ = choose_metrics(metrics, cohort := rw.Cohort(pair))
    records = json.loads(json.dumps([record_of(metric, ROWS) for metric in chosen]))
    called = [eval(record["code"], {"repweave": rw}) for record in records]
    for again in (list(map(from_record, records)), choose_metrics(called, cohort)[0]):
        assert [(metric, metric.name) for metric in again] == [(m, m.name) for m in chosen]


def test_a_users_metric_borrows_nothing_from_a_built_in_one():
    class Mine(MutualKNN):
        pass

    function, subclass = record_of(FunctionMetric(formulas.cka), ROWS), record_of(Mine(3), ROWS)
    keys = "kind", "title", "description", "references", "code"
    assert [function[key] for key in keys] == [None, "cka", "cka (a custom metric)", [], "cka"]
    assert [subclass[key] for key in keys] == [
        *(None, "mutual_knn", "mutual_knn (a custom metric, k=3)", [], "Mine(k=3)")
    ]
    assert from_record(function) is from_record(subclass) is None


@pytest.mark.parametrize(
    ("name", "rows", "words"),
    [
        ("predictivity", Rows(60), ["5 random folds, with"]),
        ("predictivity", Rows(60, True, (0, 1, 2) * 20), ["3 contiguous folds that kept blocks"]),
        ("predictivity", Rows(6000), ["5 random", "Predictivity picked its penalty by general"]),
        ("rsa_kendall", Rows(10_000), ["RSA (Kendall) used one seeded sample of 16.7 million"]),
        ("rsa", Rows(7000), []),
    ],
)
def test_details_say_what_was_done_at_this_size(name, rows, words):
    details = record_of(METRICS[name], rows)["details"]
    assert all(part in sentence for part, sentence in zip(words, details, strict=True))

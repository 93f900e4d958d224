import os
import shutil
from itertools import product

import numpy as np
import pytest

import repweave as rw
from repweave.study.study import write_report

CHEAP = ["rsa", "cka"]
AWKWARD = [
    "$5 to $6",
    "_hidden",
    "</script><b>bold</b>",
    "视觉皮层",
    "left posterior superior temporal sulcus, anterior bank",
    "left posterior inferior temporal sulcus, anterior bank",
]
TIMM = [
    "vit_small_patch16_224.dino@blocks.11",
    "vit_base_patch16_clip_224.laion2b_ft_in12k_in1k@blocks.11",
    "convnext_base.fb_in22k_ft_in1k@stages.3",
]


def chain(groups, n_subjects, *, repeats=1, widths=(12,), simulated=True):
    """Each group's signal is a noisy copy of the one before."""
    random, signal = np.random.default_rng(0), 0
    arrays, labels = {}, []
    for g, group in enumerate(groups):
        signal = 0.8 * signal + 0.6 * random.normal(size=(60, max(widths)))
        for subject in range(n_subjects):
            shown = np.tile(signal[:, : widths[g % len(widths)]], (repeats, 1))
            arrays[f"s{subject} {group}"] = shown + random.normal(size=shown.shape)
            labels.append((group, f"s{subject}"))
    groups, subjects = zip(*labels, strict=True)
    stimuli = [str(i) for i in range(60)] * repeats
    return rw.Cohort(arrays, groups=groups, subjects=subjects, stimuli=stimuli, simulated=simulated)


@pytest.fixture(scope="session")
def tiny():
    """Six members under the paper's recipe: too few subjects for intervals."""
    return rw.analyse(chain(["V1", "IT"], 3, simulated=False), metrics=CHEAP, paper=True)


@pytest.fixture(scope="session")
def full():
    """Awkward names, a directed metric, and every optional part but models."""
    cohort = chain(AWKWARD, 4, repeats=2, widths=(8, 16))
    metrics = [*CHEAP, "predictivity"]
    return rw.analyse(cohort, metrics=metrics, stimulus_intervals=True, reliability=True)


@pytest.fixture(scope="session")
def families():
    """Models, in small groups with long names."""
    names = ["ConvNeXt", "supervised Transformer", "Swin", "self-supervised Transformer"]
    arrays = list(np.random.default_rng(0).normal(size=(6, 40, 5)))
    groups = np.repeat(names, [1, 2, 1, 2]).tolist()
    return rw.analyse(rw.Cohort(arrays, groups=groups), metrics=CHEAP)


@pytest.fixture(scope="session")
def crowded():
    return rw.analyse(chain([f"region {i}" for i in range(40)], 3), metrics=CHEAP)


@pytest.fixture(scope="session")
def mixed():
    brains = chain(["V1", "V4", "IT"], 4)
    random = np.random.default_rng(1)
    arrays = {
        f"net{copy} like {member.group}": member.load() + random.normal(size=(60, 12))
        for member in brains.members[::4]
        for copy in range(2)
    }
    families = [name.split()[0] for name in arrays]
    models = rw.Cohort(arrays, groups=families, stimuli=brains.stimuli, simulated=True)
    return rw.analyse(rw.Cohort.join(brains, models), metrics=CHEAP)


@pytest.fixture(scope="session")
def atlas():
    """Thirty groups whose long names differ only in the middle."""
    places = product(
        ["left", "right"],
        ["anterior", "middle", "posterior", "dorsal", "ventral"],
        ["superior", "inferior", "medial"],
    )
    names = ["{} hemisphere {} {} temporal sulcus, upper bank".format(*place) for place in places]
    return rw.analyse(chain(names, 2), metrics="cka", paper=True)


@pytest.fixture(scope="session")
def wide():
    """Twelve metrics, and long names for them, the regions and the models."""

    def metric(unit):
        def score(x, y):
            return float(x[:, unit] @ y[:, unit]) / len(x)

        score.__name__ = f"covariance_of_unit_number_{unit}"
        return score

    brains = chain(AWKWARD[-2:], 4)
    arrays = dict(zip(TIMM, np.random.default_rng(1).normal(size=(3, 60, 12)), strict=True))
    models = rw.Cohort(arrays, groups=["timm"] * 3, stimuli=brains.stimuli, simulated=True)
    return rw.analyse(rw.Cohort.join(brains, models), metrics=[*CHEAP, *map(metric, range(10))])


@pytest.fixture(scope="session")
def reported(request, tmp_path_factory):
    """The folder of a study's report, by the name of the study's fixture; written once."""
    folders = {}

    def folder(name):
        if name not in folders:
            folders[name] = tmp_path_factory.mktemp(name)
            write_report(request.getfixturevalue(name), folders[name])
        return folders[name]

    return folder


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("the page is tested in Chromium, which is not on PATH")
    assert chromium, "CI must install Chromium"
    from playwright.sync_api import sync_playwright

    flags = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--no-first-run", *(f"--disable-{f}" for f in flags)]
        )


@pytest.fixture
def visit(browser, reported, tmp_path):
    """Open a report, alone in a folder as if it had been mailed; it must run clean and offline."""
    context, trouble = browser.new_context(offline=True), []

    def opened(name, width=1280):
        url = shutil.copyfile(reported(name) / "report.html", tmp_path / "mailed.html").as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("request", lambda r: r.url.startswith((url, "data:")) or trouble.append(r.url))
        page.goto(url)
        return page

    yield opened
    context.close()
    assert trouble == []

"""Each page's examples run top to bottom in an empty folder, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Never edit these: they stand for the programs that users wrote from the docs of 0.1.0.
RELEASED = sorted(ROOT.glob("tests/released/examples/*.txt"))


def examples(page):
    """Blocks marked `notest` need the reader's own files, hardware or a large download."""
    text = page.read_text("utf-8")
    return tuple(re.findall(r"^```(python|bash)\n(.*?)^```", text, re.M | re.S))


DISTINCT = {examples(page): page for page in RELEASED + PAGES if examples(page)}


@pytest.mark.parametrize("page", DISTINCT.values(), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    script = [
        code if language == "python" else f"subprocess.run(['bash', '-ec', {code!r}], check=True)"
        for language, code in examples(page)
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(["import subprocess", *script])],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []

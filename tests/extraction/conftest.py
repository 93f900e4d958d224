import sys

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def make_images(tmp_path):
    """Write smooth random pictures of several sizes, named 1.png, 2.png and so on."""

    def make(count=5, name="images", seed=0):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        rng = np.random.default_rng(seed)
        for number in range(1, count + 1):
            small = Image.fromarray(rng.integers(0, 256, (5, 5, 3), dtype=np.uint8))
            small.resize(tuple(rng.integers(40, 90, 2))).save(folder / f"{number}.png")
        return folder

    return make


@pytest.fixture
def images(make_images):
    return make_images()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line; give its exit status and all that it printed."""
    from repweave.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["repweave", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run

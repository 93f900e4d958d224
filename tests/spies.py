"""A metric that counts its calls in files, so that they can be read from any process."""

from collections import Counter

import numpy as np

import repweave as rw


def spied_members(*widths):
    """The spy knows a member by its number of units."""
    return [np.random.default_rng(units).normal(size=(40, units)) for units in widths]


def make_spy(folder, *, directed=False):
    def log(step, *members):
        with (folder / step).open("a") as file:
            file.write(" ".join(str(x.shape[1]) for x in members) + "\n")

    class Spy(rw.Metric):  # local, so that Dask sends the class itself to its workers
        name = "spy"

        def prepare(self, x, rows):
            log("prepare", x)
            return x

        def score(self, x, y):
            log("score", x, y)
            return 0.5

        def prepared(self):
            return Counter(map(int, (folder / "prepare").read_text().split()))

        def scored(self):
            lines = (folder / "score").read_text().splitlines()
            return Counter(tuple(map(int, line.split())) for line in lines)

    Spy.directed = directed
    return Spy()

"""Clocks, peak memory and tables, for all benchmarks."""

import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np
import pandas as pd

# A child inherits its parent's peak memory, so a small process in between takes the reading.
WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - started, peak / 2 ** (30 if sys.platform == "darwin" else 20))
"""


class Usage(NamedTuple):
    seconds: float
    gib: float


def timed(function, *arguments, **options):
    """The seconds that a call takes, and its result."""
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def python(*arguments):
    """The time and peak resident memory of a new Python process."""
    command = [sys.executable, "-c", WATCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Usage(*map(float, done.stdout.split()))


def repweave(*arguments):
    return python("-m", "repweave", *arguments)


def header(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(_text, cells)) + " |", flush=True)


def rate_row(name, *columns):
    """Each column's mean as a percentage, with the standard error of its independent rates."""
    rates = [100 * np.array(column, dtype=float) for column in columns]
    row(name, *(f"{r.mean():.1f} ± {r.std(ddof=1) / np.sqrt(len(r)):.1f}" for r in rates))


def _text(cell):
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"


def write_members(folder, members):
    """Save (name, group, subject, matrix) as .npy files, and return their members table."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, group, subject, matrix in members:
        np.save(folder / f"{name}.npy", matrix)
        rows.append((f"{name}.npy", group, subject))
    table = folder / "members.csv"
    pd.DataFrame(rows, columns=["file", "group", "subject"]).to_csv(table, index=False)
    return table


def write_cohort(folder, cohort):
    return write_members(folder, ((m.name, m.group, m.subject, m.load()) for m in cohort.members))

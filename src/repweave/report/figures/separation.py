"""How well each method tells groups apart: pair by pair, and on average."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repweave.report.figures.keys import Floats, Scale, number_line, shades
from repweave.report.figures.placement import spaced
from repweave.report.figures.sheet import Box, Sheet, require_study
from repweave.report.figures.style import INK, MUTED, PAGE, RULE, fitted, journal_style, widest
from repweave.report.symbols import CIRCLE, Symbol
from repweave.report.wording import CRITERIA, LARGEST_DPRIME, method_title
from repweave.results import Results
from repweave.wording import number

_MOST_PAIRS = 66  # those of 12 groups
_MOST_NUMBERED_ROWS = 10
_IN_VIEW = {"auc": [0.5, 1], "identified": [0.0, 1]}  # a closer view would inflate differences
_ACCENT = "#0b5cad"
_BEYOND = {sign: ((1.3 * sign, 0), (-sign, 1.1), (-sign, -1.1)) for sign in (1, -1)}


@journal_style()
def separability(study: Results, ax: Axes | None = None) -> Figure:
    """d′ for every pair of groups under every method, beside each method's mean criteria.

    With more than 12 groups, a row is one group's mean d′ against all the others.
    """
    require_study(study)
    title, rows, dprime = _rows(study)
    table = study.separability
    methods = list(fitted(map(method_title, table.index), 50, 6).values())
    method_width, cell = widest(methods, 6), min(17, 150 / len(methods))
    columns = 2 if len(rows) > 28 else 3
    panel_rows = -(-len(CRITERIA) // columns)
    panels_height = panel_rows * (9 * len(methods) + 30)

    top = 20 + method_width
    height = np.clip(panels_height - top - 22, min(7 * len(rows), 500), 17 * len(rows))
    grid = Box(max(widest(rows, 6) + 7, 14), top, cell * len(methods), float(height))
    bottom = max(grid.bottom + 38, 16 + panels_height)
    sheet = Sheet(study, ax, PAGE, bottom)
    _heading(sheet, 2, "a", title)
    for x, method in zip(grid.columns(len(methods)), methods, strict=True):
        sheet.text(x, grid.top - 3, method, 6, upright=True)
    _heatmap(sheet, grid, rows, dprime)

    left = max(grid.right + 20, 170)
    bars = ", with 95% intervals" if study.settings["resamples"] else ""
    _heading(sheet, left, "b", f"Mean over groups{bars}")
    left += method_width + 4
    across, down = (PAGE - left) / columns, (bottom - 16) / panel_rows
    for i, criterion in enumerate(CRITERIA):
        row, column = divmod(i, columns)
        box = Box(left + column * across, 30 + row * down, across - 12, down - 30)
        _criterion(sheet, box, table, criterion, study.recommended)
        for y, method in zip(box.rows(len(methods)), methods * (column == 0), strict=False):
            sheet.text(box.left - 4, y, method, 6, ha="right")
    return sheet.finish()


def _rows(study: Results) -> tuple[str, list[str], Floats]:
    """The heatmap's title, its row labels and its values (row, method)."""
    pairs = study.dataset["pair_dprime"]
    groups = pairs["group_a"].to_numpy().tolist()
    first, second = np.triu_indices(len(groups), 1)
    if len(first) > _MOST_PAIRS:
        labels = list(fitted(groups, 120, 6).values())
        return "Mean d′ against the other groups", labels, pairs.mean("group_b").to_numpy().T
    names = list(fitted(groups, 76, 6).values())
    labels = [f"{names[a]} – {names[b]}" for a, b in zip(first, second, strict=True)]
    return "d′ for each pair of groups", labels, pairs.to_numpy()[:, first, second].T


def _heading(sheet: Sheet, left: float, letter: str, title: str) -> None:
    sheet.text(left, 7, letter, 8, bold=True)
    sheet.text(left + 9, 7.3, title)


def _heatmap(sheet: Sheet, grid: Box, rows: list[str], dprime: Floats) -> None:
    # Fusion can reach ten times a metric's d′, which on a linear scale would leave metrics blank.
    span = Scale.spanning(
        np.arcsinh(np.clip([0, 1, *dprime.flat], -LARGEST_DPRIME, LARGEST_DPRIME))
    )
    reach = max(-span.low, span.high)
    shares = Scale(-reach, reach)

    def coloured(stretched: Floats) -> np.ndarray:
        return shades(shares(stretched), colormaps["RdBu"])

    colours = coloured(np.arcsinh(dprime).clip(span.low, span.high))
    sheet.cells(grid, colours)
    sheet.frame(grid, RULE)
    ys, xs = grid.rows(len(rows)), grid.columns(dprime.shape[1]).tolist()
    for i in spaced(ys, -ys, 6.5):
        sheet.text(grid.left - 3, ys[i], rows[i], 6, ha="right")
    for (i, j), value in np.ndenumerate(dprime):
        if len(rows) <= _MOST_NUMBERED_ROWS:
            colour = "white" if colours[i, j, :3].mean() < 135 else INK
            sheet.text(xs[j], float(ys[i]), _brief(value), 5.5, ha="center", colour=colour)

    bar = Box(grid.left, grid.bottom + 8, max(grid.width, 80), 5)
    sheet.cells(bar, coloured(np.linspace(span.low, span.high, 128)[None]))
    sheet.text(bar.left - 3, bar.top + 2.5, "d′", 6, ha="right")
    steps = [step * 10.0**power for power in range(3) for step in (1, 2, 5)]
    ticks = [t for t in sorted([0, -1, -5, *steps]) if span.low <= np.arcsinh(t) <= span.high]
    number_line(sheet, bar, lambda tick: span(np.arcsinh(tick)), ticks)


def _brief(value: float) -> str:
    if abs(value) >= 9999.5 and np.isfinite(value):
        return f"{value:.0e}".replace("e+0", "e")
    return number(value, 1 if abs(value) < 9.95 else 0)


def _criterion(sheet: Sheet, box: Box, table: pd.DataFrame, criterion: str, accented: str) -> None:
    columns = [criterion, f"{criterion}_low", f"{criterion}_high"]
    values = table.reindex(columns=columns).to_numpy()
    # d′ and its interval can be vast. They then end in an arrow, so that the means stay apart.
    vast = np.abs(values[:, 0]) > LARGEST_DPRIME
    values = np.where(np.abs(values) > LARGEST_DPRIME, np.copysign(np.inf, values), values)
    in_view = _IN_VIEW.get(criterion, [0])
    limits = Scale.spanning([*values[:, 0], *in_view], margin=1)
    ends = np.clip([limits.low, limits.high], -LARGEST_DPRIME, LARGEST_DPRIME)
    scale = Scale.spanning([*values.clip(*ends).flat, *in_view], margin=0.05)
    xs, ys = box.left + box.width * scale(values), box.rows(len(table))
    sheet.text(box.left, box.top - 6, CRITERIA[criterion].title, bold=True)
    number_line(sheet, box, scale, scale.ticks(6 if box.width > 90 else 3))
    colours = np.where(table.index == accented, _ACCENT, MUTED)
    for (_, low, high), y, colour in zip(xs, ys, colours, strict=True):
        sheet.line([(box.left, y), (box.right, y)], "#e6e9ed", 0.4)
        if low < high:
            sheet.line([(low, y), (high, y)], colour, 1)
        for end, edge, back in (low, box.left, 2.5), (high, box.right, -2.5):
            if end == edge:
                sheet.line([(end + back, y - 2), (end, y), (end + back, y + 2)], colour, 0.8)
    known = ~np.isnan(xs[:, 0])
    dots = [
        Symbol(colours[i], _BEYOND[np.sign(values[i, 0])] if vast[i] else CIRCLE)
        for i in np.flatnonzero(known)
    ]
    sheet.markers(np.column_stack([xs[:, 0], ys])[known], dots, 2)

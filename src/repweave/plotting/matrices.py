"""Heat maps: alone, beside estimates with their intervals, or under a dendrogram.

A cell lies at x = its column and y = its row, with row 0 at the top.
"""

from collections.abc import Sequence
from itertools import groupby
from math import asinh
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import AsinhNorm, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.transforms import Affine2D, Bbox, TransformedBbox, offset_copy
from numpy.typing import ArrayLike

from repweave.plotting.layout import (
    COLUMN,
    COLUMN_AND_A_HALF,
    INK,
    MUTED,
    PAGE,
    RAMP,
    RULE,
    TITLE,
    X_AXIS,
    Box,
    Floats,
    GroupLegend,
    Layout,
    extent,
    few_ticks,
    journal_style,
)
from repweave.plotting.symbols import CIRCLE, Symbol, group_symbols
from repweave.plotting.text import fitted, spaced, text_width, widest
from repweave.wording import number

_MOST_PAIRS = 66  # those of 12 groups
_MOST_NAMED_LEAVES = 72
_MOST_NUMBERED_CELLS = 300
_BAR = 14 + 5 + X_AXIS  # under a heat map: room for an x label, then the colour bar with its own
_ACCENT = "#0b5cad"
_BEYOND = {sign: ((1.3 * sign, 0), (-sign, 1.1), (-sign, -1.1)) for sign in (1, -1)}


class Estimates(NamedTuple):
    """A panel of dots, one for each row, with their intervals. Any number may be NaN."""

    label: str
    values: Floats
    low: Floats
    high: Floats
    in_view: Sequence[float] = (0,)  # what the axis always shows, lest it inflate differences
    chance: float | None = None


@journal_style()
def heatmap(
    values: Floats,
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    label: str,
    title: str = "",
    margins: Floats | None = None,
    yardstick: tuple[str, Floats] | None = None,
    outline_best: bool = False,
    simulated: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Values (row, column), written in their cells, ± their `margins`, as far as there is room.

    `label` is the colour bar's. A `yardstick` is a named row above the others, which never counts
    as the best of its column.
    """
    best = np.nan_to_num(values, nan=-np.inf).argmax(axis=0)
    margins = np.full_like(values, np.nan) if margins is None else margins
    rows, columns = _labels(rows, 120), _labels(columns, 80)
    wins = np.bincount(best, minlength=len(rows)) * outline_best
    if yardstick:
        rows, wins, best = [yardstick[0], *rows], np.r_[len(columns) + 1, wins], best + 1
        values, margins = np.vstack([yardstick[1], values]), np.insert(margins, 0, np.nan, axis=0)

    left = widest(rows, 6) + 7
    width = COLUMN if left + 18 * len(columns) + 6 <= COLUMN else PAGE
    across = min(width - left - 6, 60 * len(columns) + 60)
    box = Box(left, TITLE, across, min(11 * len(rows), 500))
    bottom = box.bottom + _footer(columns, across)
    layout = Layout(width, bottom + _BAR, simulated, ax)
    image = _table(layout, box, values, rows, columns, title, wins)
    panel = layout.panels[0]
    _colour_bar(layout, image, box, bottom, label)

    digits = 3 if np.ptp(extent(values)) < 0.1 else 2
    if values.size <= _MOST_NUMBERED_CELLS:
        plain = [number(value, digits) for value in values.flat]
        spreads = ["" if np.isnan(one) else f" ± {number(one, digits)}" for one in margins.flat]
        _write_cells(layout, image, box, np.char.add(plain, spreads).tolist(), plain)
    if yardstick:
        panel.axhline(0.5, color="white", linewidth=2 * layout.scale, zorder=1)
    if outline_best:
        known = np.flatnonzero(np.isfinite(values[best, np.arange(len(best))]))
        _outline(layout, panel, [(column, best[column], 1) for column in known.tolist()], "#e76300")
    return layout.finish()


@journal_style()
def pairs_and_estimates(
    pairs: Floats,
    groups: Sequence[str],
    methods: Sequence[str],
    estimates: Sequence[Estimates],
    *,
    label: str,
    heading: str,
    cap: float,
    accented: int | None = None,
    simulated: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """(a) An effect size, called `label`, for `pairs` (method, group, group); above 12 groups, each
    group's mean. (b) Under `heading`, each method's `estimates`. No scale goes beyond ±`cap`.
    """
    methods = _labels(methods, 70)
    across = max(float(np.clip(17 * len(methods), 80, 150)), 7 * len(methods))
    spare = PAGE - across - widest(methods, 6) - 170
    title, rows, values = _pair_rows(pairs, groups, label, min(spare / 2, 76))
    left = max(widest(rows, 6) + 7, 36)
    start = left + across + 22
    first = start + max(widest(methods, 6) + 4, 10)
    columns = 2 if len(rows) > 28 or PAGE - first < 210 else 3
    panel_rows = -(-len(estimates) // columns)
    panels_height = panel_rows * (max(9 * len(methods), 18) + X_AXIS + 12)
    footer = _footer(methods, across)
    down = np.clip(panels_height - footer - _BAR, min(7 * len(rows), 500), 17 * len(rows))
    box = Box(left, TITLE, across, float(down))
    height = max(box.height + footer + _BAR, panels_height)
    pitch = min(height, 2 * panels_height) / panel_rows
    layout = Layout(PAGE, TITLE + height, simulated, ax)

    # Fusion can reach ten times a metric's d′, which on a linear scale would leave metrics blank.
    capped = values.clip(-cap, cap)
    low, high = extent([0, 1, *capped.flat])
    shares = 0.5 + np.linspace(asinh(low), asinh(high), 256) / (2 * asinh(max(-low, high)))
    image = _table(layout, box, capped, rows, methods, title)
    image.set_cmap(ListedColormap(colormaps["RdBu"](shares)).with_extremes(bad=RULE))
    image.set_norm(AsinhNorm(1, low, high))
    if len(rows) <= 10:
        _write_cells(layout, image, box, [_brief(value) for value in values.flat])

    step = (PAGE - first) / columns
    for i, one in enumerate(estimates):
        row, column = divmod(i, columns)
        place = Box(first + column * step, TITLE + 10 + row * pitch, step - 13, pitch - X_AXIS - 12)
        panel = _estimates(layout, place, one, cap, accented)
        _name(layout, panel.yaxis, methods if column == 0 else [], place.height)

    ticks = np.array([t for t in (0, 1, -1, 100, 10, -10, -100, 5, 20, 2, 50) if low <= t <= high])
    places = across * np.asarray(image.norm(ticks))
    ticks = ticks[spaced(places, [text_width(number(tick, 0), 6) + 5 for tick in ticks])]
    extend = ("neither", "min", "max", "both")[(values < -cap).any() + 2 * (values > cap).any()]
    scale = {"ticks": np.sort(ticks), "format": "{x:g}", "extend": extend}
    _colour_bar(layout, image, box, box.bottom + footer, label, **scale)
    layout.heading(2, "a")
    layout.heading(start - 6, "b", heading)
    return layout.finish()


@journal_style()
def clustermap(
    matrix: Floats,
    linkage: Floats,
    names: Sequence[str],
    groups: Sequence[str],
    clusters: ArrayLike,
    *,
    label: str,
    title: str = "",
    simulated: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """A square matrix in the leaf order of SciPy's `linkage`, with its `clusters` outlined.

    Every argument is in the members' own order, and NaN cells are blank. Above 72 members, runs of
    leaves are named by their group.
    """
    order, branches = _tree(linkage)
    count, named = len(order), len(order) <= _MOST_NAMED_LEAVES
    size = 5 if named and count > 50 else 6
    leaves = [(names if named else groups)[i] for i in order]
    labels = fitted(leaves, 130, size)
    margin = widest(labels.values(), size) + 19
    needed = (max(6.5 * count, 90) + margin) / 0.87
    width = next((width for width in (COLUMN, COLUMN_AND_A_HALF) if width >= needed), PAGE)
    tree_width = 0.13 * width
    side = width - tree_width - margin
    box = Box(tree_width + 6, TITLE, side, max(side, 1.1 * size * count * named))
    symbols = group_symbols(groups)
    legend = GroupLegend(symbols, width - box.left - 2)
    layout = Layout(width, box.bottom + 10 + _BAR + legend.height, simulated, ax)

    panel = layout.axes(box, title, "Members, in the order of the rows")
    image = _cells(panel, matrix[np.ix_(order, order)])
    in_order = np.asarray(clusters)[order]
    blocks = [(run[0], run[0], len(run)) for run in _runs(in_order.tolist()) if len(run) > 1]
    _outline(layout, panel, blocks, INK)
    _group_marks(layout, panel, [symbols[groups[i]] for i in order], side / count, named)
    panel.xaxis.set_ticks([])
    panel.xaxis.labelpad = 11 * layout.scale
    panel.yaxis.tick_right()
    panel.yaxis.set_label_position("right")
    panel.yaxis.set_tick_params(right=False, pad=10 * layout.scale)
    runs = _runs(leaves)
    texts, middles = [labels[leaves[run[0]]] for run in runs], [np.mean(run) for run in runs]
    _name(layout, panel.yaxis, texts, box.height, [len(run) for run in runs], middles, size)

    tree = layout.axes(box._replace(left=6, width=tree_width - 2), xlabel="Distance")
    tree.sharey(panel)
    tree.yaxis.set_visible(False)
    tree.spines[["left", "top", "right"]].set_visible(False)
    tree.set_xlim(1.03 * (linkage[:, 2].max() or 1), 0)
    tree.xaxis.set(major_locator=few_ticks(tree_width), major_formatter="{x:g}")
    within = [np.ptp(in_order[np.rint(ends[1:3, 1]).astype(int)]) == 0 for ends in branches]
    colours, thickness = np.where(within, INK, "#9aa2ad"), (0.7 if named else 0.4) * layout.scale
    tree.add_collection(LineCollection(branches, colors=colours, linewidths=thickness), False)

    _colour_bar(layout, image, box, box.bottom + 10, label)
    legend.draw(layout, box.left, box.bottom + 11 + _BAR)
    return layout.finish()


def _labels(names: Sequence[str], width: float) -> list[str]:
    labels = fitted(names, width, 6)
    return [labels[name] for name in names]


def _runs(items: Sequence[object]) -> list[list[int]]:
    return [list(run) for _, run in groupby(range(len(items)), items.__getitem__)]


class _Cells(AxesImage):
    """Enlarged in SVG and PDF, since some viewers blur an image of one pixel for each cell."""

    def make_image(self, renderer: Any, magnification: float = 1, unsampled: bool = False) -> Any:
        pixels, x, y, transform = super().make_image(renderer, magnification, unsampled)
        if unsampled and pixels is not None:
            across, down = np.ceil(np.divide(self.axes.bbox.size, pixels.shape[1::-1])).astype(int)
            pixels = pixels.repeat(down, axis=0).repeat(across, axis=1)
            return pixels, x, y, Affine2D().scale(1 / across, 1 / down) + transform
        return pixels, x, y, transform


def _cells(ax: Axes, values: Floats) -> AxesImage:
    image = _Cells(ax, cmap=RAMP, norm=Normalize(*extent(values)), interpolation="none")
    image.set_data(values)
    image.set_extent((-0.5, values.shape[1] - 0.5, len(values) - 0.5, -0.5))
    ax.add_image(image).set_clip_path(ax.patch)
    ax.set(xlim=image.get_extent()[:2], ylim=image.get_extent()[2:], aspect="auto")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, left=False, bottom=False)
    ax.grid(False)
    return image


def _footer(columns: Sequence[str], across: float) -> float:
    """The height of the columns' names, which lie flat if they fit and else stand upright."""
    longest = widest(columns, 6)
    return 8 if longest + 3 <= across / len(columns) else max(longest, 6) + 3


def _table(
    layout: Layout,
    box: Box,
    values: Floats,
    rows: Sequence[str],
    columns: Sequence[str],
    title: str,
    priorities: ArrayLike = 0,
) -> AxesImage:
    ax = layout.axes(box, title)
    image = _cells(ax, values)
    ax.xaxis.set_tick_params(labelrotation=90 * (_footer(columns, box.width) > 8))
    _name(layout, ax.xaxis, columns, box.width)
    _name(layout, ax.yaxis, rows, box.height, priorities)
    return image


def _name(
    layout: Layout,
    axis: Axis,
    labels: Sequence[str],
    length: float,
    priorities: ArrayLike = 0,
    positions: ArrayLike | None = None,
    size: float = 6,
) -> None:
    """Tick labels along an axis of that many points, less those that would touch."""
    places = np.arange(len(labels)) if positions is None else np.asarray(positions)
    kept = spaced(places * length / np.ptp(axis.get_view_interval()), 1.1 * size, priorities)
    texts = [labels[i] for i in kept]
    axis.set_ticks(places[kept], texts, **layout.type("".join(texts), size))


def _colour_bar(
    layout: Layout, image: AxesImage, above: Box, top: float, label: str, **scale: Any
) -> None:
    box = Box(above.left, top + 14, min(above.width, 150), 5)
    ax = layout.axes(box)
    scale = scale or {"ticks": few_ticks(box.width)}
    bar = ax.figure.colorbar(image, cax=ax, orientation="horizontal", **scale)
    bar.minorticks_off()
    ax.spines["outline"].set_visible(False)
    label = _labels([label], box.width + 30)[0]
    bar.set_label(label, **layout.type(label))


def _write_cells(layout: Layout, image: AxesImage, box: Box, *choices: list[str]) -> None:
    """The first of these lists of texts, row by row, that fits in the cells, if any does."""
    values: Any = np.ma.asarray(image.get_array())
    dark = (image.to_rgba(values)[..., :3] @ (0.3, 0.59, 0.11) < 0.5) & ~np.ma.getmaskarray(values)
    height, width = np.divide((box.height, box.width), values.shape)
    texts = next((one for one in choices if widest(one, 5.5) + 1.5 <= width and height >= 7), [])
    for (y, x), text in zip(np.ndindex(values.shape), texts, strict=False):
        style = layout.type(text, 5.5, color="white" if dark[y, x] else INK)
        image.axes.text(x, y, text, ha="center", va="center_baseline", clip_on=True, **style)


def _brief(value: float) -> str:
    if abs(value) >= 9999.5 and np.isfinite(value):
        return f"{value:.0e}".replace("e+0", "e").replace("-", "−")
    return number(value, 1 if abs(value) < 9.95 else 0)


def _outline(layout: Layout, ax: Axes, blocks: list[tuple[int, int, int]], colour: str) -> None:
    """Squares of cells, each given by its first column, its first row and its side."""
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0), (1, 0)])
    lines = [np.add((x - 0.5, y - 0.5), side * square) for x, y, side in blocks]
    ax.add_collection(LineCollection(lines, colors=colour, linewidths=0.9 * layout.scale), False)


def _pair_rows(
    pairs: Floats, groups: Sequence[str], label: str, name_width: float
) -> tuple[str, list[str], Floats]:
    """The heat map's title, its row labels and its values (row, method)."""
    first, second = np.triu_indices(len(groups), 1)
    if len(first) > _MOST_PAIRS:
        with np.errstate(invalid="ignore"):
            means = np.nansum(pairs, axis=2) / (~np.isnan(pairs)).sum(axis=2)
        return f"Mean {label} against the other groups", _labels(groups, 120), means.T
    names = _labels(groups, name_width)
    rows = [f"{names[a]} – {names[b]}" for a, b in zip(first, second, strict=True)]
    return f"{label} for each pair of groups", rows, pairs[:, first, second].T


def _estimates(layout: Layout, box: Box, one: Estimates, cap: float, accented: int | None) -> Axes:
    ax = layout.axes(box, xlabel=one.label)
    # A value and its interval can be vast. They then end in an arrow, so that the rest stay apart.
    table = np.column_stack([one.values, one.low, one.high])
    table = np.where(np.abs(table) > cap, np.copysign(np.inf, table), table)
    widest_view = np.clip(extent([*table[:, 0], *one.in_view], margin=1), -cap, cap)
    limits = extent([*table.clip(*widest_view).flat, *one.in_view], margin=0.06)
    ax.set(xlim=limits, ylim=(len(table) - 0.5, -0.5))
    ax.xaxis.set_major_locator(few_ticks(box.width))
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.tick_params("y", length=0, left=False)

    xs, ys = table.clip(*limits), np.arange(len(table))
    colours = np.where(ys == accented, _ACCENT, MUTED)
    guides = [[(0, y), (1, y)] for y in range(len(ys))]
    style: dict[str, Any] = {"colors": "#e6e9ed", "linewidths": 0.4 * layout.scale, "zorder": 1}
    ax.add_collection(LineCollection(guides, transform=ax.get_yaxis_transform(), **style), False)
    bars = [[(low, y), (high, y)] for y, (_, low, high) in enumerate(xs)]
    ax.add_collection(LineCollection(bars, colors=colours, linewidths=layout.scale), False)
    beyond = (xs == limits[1]).astype(int) - (xs == limits[0])
    for radius, wanted in (2, ~np.isnan(xs) & [True, False, False]), (1.3, beyond * [0, 1, 1]):
        rows, ends = np.nonzero(wanted)
        symbols = [
            Symbol(colours[row], _BEYOND.get(sign, CIRCLE))
            for row, sign in zip(rows, beyond[rows, ends], strict=True)
        ]
        points = np.column_stack([xs[rows, ends], rows])
        marks = layout.markers(points, symbols, radius, offset_transform=ax.transData, linewidths=0)
        marks.set_clip_on(not beyond.any())
        ax.add_collection(marks, False)
    if one.chance is not None:
        ax.axvline(one.chance, color=MUTED, linewidth=0.5 * layout.scale, dashes=(4, 3), zorder=1)
        above = offset_copy(ax.get_xaxis_transform(), layout.figure, y=2, units="points")
        ax.text(
            one.chance,
            1,
            "chance",
            ha="center",
            transform=above,
            **layout.type("", 5.5, color=MUTED),
        )
    return ax


def _tree(linkage: Floats) -> tuple[list[int], list[Floats]]:
    """The leaves in order, and for each merge the four corners (height, row) of its bracket."""
    merges = linkage[:, :2].astype(int)
    below = [[leaf] for leaf in range(len(linkage) + 1)]
    for a, b in merges:
        below.append(below[a] + below[b])
    nodes, branches = [(0.0, float(row)) for row in np.argsort(below[-1])], []
    for (a, b), height in zip(merges, linkage[:, 2], strict=True):
        branches.append(
            np.array([nodes[a], (height, nodes[a][1]), (height, nodes[b][1]), nodes[b]])
        )
        nodes.append((height, (nodes[a][1] + nodes[b][1]) / 2))
    return below[-1], branches


def _group_marks(layout: Layout, ax: Axes, marks: list[Symbol], cell: float, shaped: bool) -> None:
    """Each member's symbol beside its row and under its column; if crowded, a strip of colours."""
    along, radius = np.arange(len(marks)), min(2.3, 0.36 * cell) if shaped else 1
    strip = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (2.5, 0.55 * cell)
    for transform, points, outline, (dx, dy), view in (
        (ax.get_yaxis_transform(), (0 * along + 1, along), strip, (5, 0), [(0, 0), (2, 1)]),
        (ax.get_xaxis_transform(), (along, 0 * along), strip[:, ::-1], (0, -5), [(0, -1), (1, 1)]),
    ):
        symbols = marks if shaped else [Symbol(m.colour, tuple(map(tuple, outline))) for m in marks]
        beside = offset_copy(
            transform, layout.figure, dx * layout.scale, dy * layout.scale, "points"
        )
        drawn = layout.markers(np.transpose(points), symbols, radius, offset_transform=beside)
        ax.add_collection(drawn, False)
        drawn.set_clip_box(TransformedBbox(Bbox(view), ax.transAxes))
        drawn.set(in_layout=False, **({} if shaped else {"linewidth": 0}))

"""Maps: points marked by group, with each group's name beside its points."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from repweave.plotting.layout import (
    COLUMN,
    COLUMN_AND_A_HALF,
    PAGE,
    TITLE,
    X_AXIS,
    Box,
    Floats,
    GroupLegend,
    Layout,
    few_ticks,
    journal_style,
    room,
)
from repweave.plotting.symbols import Symbol, group_symbols
from repweave.plotting.text import fitted, widest, wrapped

_RIGHT = 5
_WIDTH_PER_LABEL = 9  # in a narrower panel, only the legend names the groups
_NEAR = 13  # a label that lies further from its own markers gets a long pointer
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.sin(_ANGLES), np.cos(_ANGLES)])
_GAPS = np.array([0, 3, 6, 9, 13, 18, 24, 32, 42])


class Map(NamedTuple):
    points: Floats  # (point, 2), with both axes in the same unit
    title: str
    xlabel: str
    ylabel: str


@journal_style()
def scatter_maps(
    maps: Sequence[Map], groups: Sequence[str], *, simulated: bool = False, ax: Axes | None = None
) -> Figure:
    """A panel for each map of the same points, whose `groups` one legend names."""
    columns = len(maps) if len(maps) < 3 else min((4, 3), key=lambda n: -len(maps) % n)
    columns = 4 if len(maps) > 9 else columns  # or the page would be too long
    width = {1: COLUMN, 2: COLUMN_AND_A_HALF}.get(columns, PAGE)
    ticked = columns == 1  # in a grid, each map has a scale of its own that nobody compares
    y_axis, x_axis = (41, X_AXIS) if ticked else (15, 13)
    lone = room(ax) if ax and columns == 1 else None
    across = (width - _RIGHT) / columns - y_axis if lone is None else lone[0]
    width = columns * (across + y_axis) + _RIGHT
    symbols = group_symbols(groups)
    legend = GroupLegend(symbols, width - y_axis - _RIGHT)
    down, inner = across * (0.85 if columns == 1 else 1), None
    if lone is not None:
        # As with any plot, the user's axes keeps its ticks and labels outside its place.
        down = max(lone[1] - legend.height - 10 * simulated, lone[1] / 2)
        inner = Box(y_axis, TITLE, across, down + legend.height)
    pitch = TITLE + down + x_axis
    bottom = pitch * -(-len(maps) // columns)
    layout = Layout(width, bottom + legend.height, simulated, ax, inner)

    titles = fitted((one.title for one in maps), across, 7)
    codes = np.array([list(symbols).index(group) for group in groups])
    for i, one in enumerate(maps):
        row, column = divmod(i, columns)
        box = Box(y_axis + column * (across + y_axis), TITLE + row * pitch, across, down)
        panel = layout.axes(box, titles[one.title], one.xlabel, one.ylabel)
        _draw(layout, panel, np.array([across, down]), one.points, codes, symbols)
        for axis in panel.xaxis, panel.yaxis:
            axis.set_major_locator(few_ticks(across) if ticked else NullLocator())
    legend.draw(layout, y_axis, bottom + 1)
    return layout.finish()


def _draw(
    layout: Layout,
    ax: Axes,
    size: Floats,
    points: Floats,
    codes: np.ndarray,
    symbols: dict[str, Symbol],
) -> None:
    # Both axes share a scale, so that distances on the map can be compared.
    spans = np.ptp(points, axis=0)
    unit = max(spans / size) / 0.84 if max(spans) > 1e-6 else 1 / size[0]  # per point of type
    corner = points.min(axis=0) + (spans - unit * size) / 2
    xlim, ylim = np.column_stack([corner, corner + unit * size])
    ax.set(xlim=xlim, ylim=ylim, aspect="equal", anchor="SW")

    spots = (points - corner) / unit
    radius = float(np.clip(0.09 * size[0] / np.sqrt(len(points)), 1.3, 2.8))
    radii = radius * _growth(spots, codes, radius)
    for code, (group, symbol) in enumerate(symbols.items()):
        own = points[codes == code]
        marks = layout.markers(own, [symbol], radii[code], offset_transform=ax.transData)
        marks.set_label(group.replace("$", r"\$"))
        ax.add_collection(marks, autolim=False)
    ax.update_datalim(points)
    if len(symbols) * _WIDTH_PER_LABEL > size[0]:
        return

    type_size = 7 if size[0] > 200 else 6
    labels = list(wrapped(symbols, 0.5 * size[0], type_size).values())
    sizes = np.array([(widest(one, type_size), 1.15 * type_size * len(one)) for one in labels])
    inks, pointers = [symbol.ink for symbol in symbols.values()], {}
    for code, middle, pointer in _place_labels(sizes, spots, codes, 1.2 * radii[codes], size):
        text = "\n".join(labels[code])
        x, y = corner + unit * middle
        style = layout.type(text, type_size, color=inks[code], ha="center", va="center")
        ax.text(x, y, text, clip_on=True, linespacing=1.1, **style)
        pointers[code] = corner + unit * pointer
    colours = [inks[code] for code in pointers]
    lines = LineCollection(list(pointers.values()), colors=colours, linewidths=0.35 * layout.scale)
    ax.add_collection(lines, autolim=False)


def _growth(spots: Floats, codes: np.ndarray, radius: float) -> Floats:
    """By group. One that later groups would hide altogether is larger, and shows around them."""
    covered = (np.linalg.norm(spots[:, None] - spots, axis=2) < 0.8 * radius) & (
        codes[:, None] < codes
    )
    layers = np.array([len(set(codes[covering])) for covering in covered])
    return np.array([1 + 0.6 * min(2, *layers[codes == code]) for code in np.unique(codes)])


def _place_labels(
    sizes: Floats, spots: Floats, owners: np.ndarray, radii: Floats, panel: Floats
) -> Iterator[tuple[int, Floats, Floats]]:
    """Each label that finds a free place near the medoid of its spots: its index, its middle, and
    the two ends of its pointer, or none if it needs none. All lengths are in points.
    """
    medoids = np.array([_medoid(spots[owners == i]) for i in range(len(sizes))])
    crowding = (np.linalg.norm(medoids[:, None] - spots, axis=2) < 15).sum(axis=1)
    halves, middles = sizes / 2 + 0.6, np.full_like(medoids, np.inf)
    pointer_dots = np.empty((0, 2))
    for i in np.argsort(-crowding, kind="stable"):
        half, own = halves[i], spots[owners == i]
        to_edge = _DIRECTIONS / np.abs(_DIRECTIONS / half).max(axis=1, keepdims=True)
        places = (medoids[i] + to_edge + _GAPS[:, None, None] * _DIRECTIONS).reshape(-1, 2)
        clearance = _gaps(places, spots, half) - radii
        free = ((places >= half) & (places <= panel - half)).all(axis=1)
        free &= (clearance > 0).all(axis=1) & _gaps(places, middles, half + halves).all(axis=1)
        free &= _gaps(places, pointer_dots, half).all(axis=1)
        if not free.any():
            continue
        places, to_own = places[free], clearance[free][:, owners == i]
        near, nearest = to_own.min(axis=1), own[to_own.argmin(axis=1)]
        rival = clearance[free][:, owners != i].min(axis=1, initial=np.inf)
        pointers = np.linspace(nearest, nearest.clip(places - half, places + half), 16, axis=1)
        far, pointed = near >= _NEAR, near > 2
        crossing = _gaps(pointers.reshape(-1, 2), middles, halves).reshape(len(places), -1) == 0

        # A label that lies about as near to other points as to its own invites a misreading.
        cost = np.linalg.norm(places - medoids[i], axis=1) + 0.5 * near + 100 * far
        cost += 4 * np.maximum(np.minimum(near + 4, 7) - rival, 0)
        cost[pointed & crossing.any(axis=1)] = np.inf
        if np.isfinite(cost[best := cost.argmin()]):
            middles[i] = places[best]
            pointer = pointers[best] if pointed[best] else pointers[best, :0]
            pointer_dots = np.concatenate([pointer_dots, pointer])
            yield int(i), places[best], pointer[::15]


def _medoid(spots: Floats) -> Floats:
    """The mean of a group that lies in several places may be far from all of them."""
    return np.asarray(spots[np.linalg.norm(spots[:, None] - spots, axis=2).sum(axis=1).argmin()])


def _gaps(middles: Floats, spots: Floats, halves: Floats) -> Floats:
    """(box, spot): how far each spot lies outside each box."""
    x, y = (
        np.maximum(np.abs(middles[:, axis, None] - spots[:, axis]) - halves[..., axis], 0)
        for axis in (0, 1)
    )
    gaps: Floats = np.sqrt(x * x + y * y)
    return gaps

"""Axes placed by measured text, in a figure of a journal's width or in the place of the user's.

A layout engine would draw each figure several times over to find the same places.
"""

import gc
import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import (
    Bbox,
    BboxTransform,
    BboxTransformTo,
    IdentityTransform,
    TransformedBbox,
)
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from repweave.plotting.symbols import Symbol
from repweave.plotting.text import FACES, fitted, font, widest

Floats = NDArray[np.float64]

COLUMN, COLUMN_AND_A_HALF, PAGE = 252.0, 385.0, 518.0  # 89, 136 and 183 mm, in points
TITLE, X_AXIS = 17, 24  # the room above a panel for its title, and below for ticks and a label
INK, MUTED, RULE = "#1c2430", "#5b6470", "#c9ced6"
# Pale, so that blank cells do not glare, but never so pale as to pass for one. Those are white,
# since PDF viewers give transparent cells a grey fringe.
RAMP = ListedColormap(mpl.colormaps["YlGnBu"](np.linspace(0.1, 1, 256))).with_extremes(bad="white")

_DPI, _STAMP_HEIGHT = 300, 10
_SETTINGS: dict[Any, Any] = {
    **{name: value for name, value in mpl.rcParamsDefault.items() if "backend" not in name},
    "font.sans-serif": ["Helvetica", *FACES],
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "repweave",
    "savefig.dpi": _DPI,
    "text.hinting": "no_hinting",
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_PNG: dict[str, Any] = {"dpi": (_DPI, _DPI), "compress_level": 1}
_SETTINGS_LOCK = threading.RLock()


@contextmanager
def journal_style() -> Iterator[None]:
    """matplotlib takes these settings only from its globals, so they are put back afterwards."""
    with _SETTINGS_LOCK, mpl.rc_context(), warnings.catch_warnings():
        mpl.rcParams.update({k: v for k, v in _SETTINGS.items() if mpl.rcParams[k] != v})
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        # Axes are thousands of small objects, which would set off searches of the whole heap.
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()


class JournalFigure(Figure):
    """A figure that saves with editable text, and shows itself in a notebook without pyplot."""

    @journal_style()
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """As matplotlib's, but the file grows if need be to hold what the user has added."""
        page = self.bbox_inches
        needed = Bbox.union([page, self.get_tightbbox()])
        if needed.width + needed.height > page.width + page.height + 0.01:
            kwargs.setdefault("bbox_inches", needed.padded(0.02))
        super().savefig(*args, **kwargs)

    @journal_style()
    def files(self) -> dict[str, bytes]:
        """The finished figure as PNG, SVG and PDF. The same figure always gives the same bytes."""
        for text in self.findobj(Text):
            _measure_once(text)
        rgba, streams = io.BytesIO(), {kind: io.BytesIO() for kind in ("png", *_UNDATED)}
        super().savefig(rgba, format="rgba")
        pixels = np.frombuffer(rgba.getbuffer(), np.uint8)
        picture = Image.fromarray(pixels.reshape(-1, int(self.get_figwidth() * _DPI), 4))
        with ThreadPoolExecutor(1) as pool:  # Pillow compresses while matplotlib draws
            png = pool.submit(picture.save, streams["png"], "png", **_PNG)
            for kind, metadata in _UNDATED.items():
                super().savefig(streams[kind], format=kind, metadata=metadata)
            png.result()
        return {kind: stream.getvalue() for kind, stream in streams.items()}

    def _repr_svg_(self) -> str:
        stream = io.StringIO()
        self.savefig(stream, format="svg")
        return stream.getvalue()


def _measure_once(text: Any) -> None:
    """matplotlib lays out each tick label three times for each file, and has no public way not to.

    Should it rename this method, drawing only gets slower.
    """
    lay_out, known = getattr(text, "_get_layout", None), {}

    def remembered(*arguments: Any) -> Any:
        if (key := (text.get_text(), text.get_fontsize(), text.figure.dpi)) not in known:
            known[key] = lay_out(*arguments)  # type: ignore[misc]
        return known[key]

    text._get_layout = remembered


class Box(NamedTuple):
    """In points, from the top left corner of the layout."""

    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def bbox(self) -> Bbox:
        return Bbox([[self.left, self.bottom], [self.right, self.top]])


def room(ax: Axes) -> Floats:
    """The width and height of the axes' place, in points."""
    place = _Locator(ax).place.transformed(ax.figure.transSubfigure)
    return np.array([72 * length / ax.figure.dpi for length in place.size])


class Layout:
    """Gives out axes in a new figure of this size, or in the place of `ax`.

    There, the first panel is `ax` itself and the others are its insets. The layout, or its `inner`
    part, is stretched to fill the place, and where that is too small its type shrinks too.
    """

    def __init__(
        self,
        width: float,
        height: float,
        simulated: bool,
        ax: Axes | None,
        inner: Box | None = None,
    ) -> None:
        stamp = _STAMP_HEIGHT * simulated
        whole = Box(0, 0, width, height + stamp)
        self.panels: list[Axes] = []
        self._given, self._stamp = ax, (width - 3, height + 7) if simulated else None
        if ax is None:
            self.figure: Figure = JournalFigure((width / 72, whole.height / 72))
            self.scale, place = 1.0, self.figure.bbox
        else:
            whole = inner._replace(height=inner.height + stamp) if inner else whole
            self.figure = cast(Figure, ax.get_figure(root=True))
            self.scale = min(1.0, *np.round(room(ax) / whole[2:], 3))
            self._locator = _Locator(ax)
            place = TransformedBbox(self._locator.place, ax.figure.transSubfigure)
        self._whole = whole.bbox
        self._place, self.transform = BboxTransformTo(place), BboxTransform(self._whole, place)

    def axes(self, box: Box, title: str = "", xlabel: str = "", ylabel: str = "") -> Axes:
        share = box.bbox.transformed(BboxTransform(self._whole, Bbox.unit()))
        if self._given is None:
            ax = self.figure.add_axes(share.bounds)
        elif self.panels:
            ax = self._given.inset_axes(share.bounds, transform=self._place)
        else:
            ax, self._locator.share = self._given, share
            ax.set_axes_locator(self._locator)
            ax.apply_aspect(self._locator(ax, None))
        self.panels.append(ax)

        thin, gap = 0.5 * self.scale, 2 * self.scale
        ax.spines[:].set(color=MUTED, linewidth=thin)
        ax.tick_params(length=gap, pad=gap, width=thin, color=MUTED, labelcolor=INK)
        ax.tick_params(labelsize=6 * self.scale, labelfontfamily=font("", 6).get_family())
        ax.set_title(title, y=1, pad=2 * gap, **self.type(title, 7))
        ax.set_xlabel(xlabel, labelpad=gap, **self.type(xlabel))
        ax.set_ylabel(ylabel, labelpad=gap, **self.type(ylabel))
        return ax

    def type(
        self, text: str, size: float = 6, bold: bool = False, **properties: Any
    ) -> dict[str, Any]:
        """The properties under which this text shows as it is written."""
        return {
            "fontproperties": font(text, size * self.scale, bold),
            "color": INK,
            "parse_math": "$" not in text,  # so a label that the user sets later can be maths
            "usetex": False,
            **properties,
        }

    def heading(self, left: float, letter: str, text: str = "") -> None:
        write = self.panels[0].text
        write(left, 11, letter, transform=self.transform, **self.type(letter, 8, bold=True))
        write(left + 10, 11, text, transform=self.transform, **self.type(text, 7))

    def markers(
        self, points: ArrayLike, symbols: Sequence[Symbol], radius: float, **properties: Any
    ) -> PathCollection:
        """As `scatter` makes them, but each with a shape of its own, and several times as fast."""
        paths = {s.outline: Path([*s.outline, s.outline[0]], closed=True) for s in set(symbols)}
        symbols = symbols[:1] if len(set(symbols)) == 1 else symbols
        return PathCollection(
            [paths[symbol.outline] for symbol in symbols],
            sizes=[(radius * self.scale) ** 2],
            offsets=np.reshape(points, (-1, 2)),
            transform=IdentityTransform(),
            facecolors=[symbol.colour for symbol in symbols],
            **{"edgecolors": INK, "linewidths": 0.1 * radius * self.scale, "zorder": 3}
            | properties,
        )

    def finish(self) -> Figure:
        if self._stamp:
            style = self.type("", color=MUTED, ha="right", transform=self.transform)
            self.panels[0].text(self._stamp[0], self._stamp[1], "Simulated data", **style)
        return self.figure


class _Locator:
    """Puts an axes in a share of its own place, wherever a layout engine moves that place."""

    def __init__(self, ax: Axes) -> None:
        outer = ax.get_axes_locator()  # an inset has one
        self._outer: Any = outer._outer if isinstance(outer, _Locator) else outer
        self.get_subplotspec = ax.get_subplotspec  # for tight_layout
        self.place, self.share = Bbox.unit(), Bbox.unit()
        self(ax, None)

    def __call__(self, ax: Any, renderer: Any) -> Bbox:
        self.place.set(self._outer(ax, renderer) if self._outer else ax.get_position(original=True))
        return self.share.transformed(BboxTransformTo(self.place))


class GroupLegend:
    """The groups' symbols and names, measured first, in as many columns as the width takes."""

    def __init__(self, symbols: dict[str, Symbol], width: float) -> None:
        self._symbols = symbols
        most = min(width - 12, 150) if len(symbols) <= 12 else min(width / 2 - 18, 105)
        self._labels = list(fitted(symbols, most, 6).values())
        step = widest(self._labels, 6) + 16
        rows = -(-len(symbols) // max(1, int((width + 6) // step)))
        self._columns = -(-len(symbols) // rows)
        self.height = 9.3 * rows + 2

    def draw(self, layout: Layout, left: float, top: float) -> None:
        legend = layout.panels[0].legend(
            [layout.markers((0, 0), [symbol], 2.3) for symbol in self._symbols.values()],
            [""] * len(self._labels),  # matplotlib would hide a name that starts with "_"
            loc="upper left",
            bbox_to_anchor=(left, top),
            bbox_transform=layout.transform,
            ncols=self._columns,
            fontsize=6 * layout.scale,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            handlelength=1,
            handletextpad=0.5,
            columnspacing=1,
            scatteryoffsets=[0.5],
        )
        for text, label in zip(legend.get_texts(), self._labels, strict=True):
            text.set(text=label, **layout.type(label))


def few_ticks(length: float) -> MaxNLocator:
    """Round ticks for an axis of that many points."""
    return MaxNLocator(int(np.clip(length // 22, 2, 5)), steps=(1, 2, 5, 10))


def extent(values: ArrayLike, margin: float = 0) -> tuple[float, float]:
    """The range of the finite values, widened by that share of itself, and never empty."""
    finite = np.asarray(values)[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    spare = margin * (high - low) if high - low > 1e-9 else 0.5
    return low - spare, high + spare

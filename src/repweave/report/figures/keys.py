"""What a reader needs to decode a panel: number lines, colour bars and the legend of groups."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from repweave.report.figures.sheet import Box, Sheet
from repweave.report.figures.style import MUTED, fitted, text_width, widest
from repweave.report.symbols import Symbol
from repweave.wording import number

Floats = NDArray[np.float64]
COLOUR_BAR_HEIGHT = 28
# Pale, so that blank cells do not glare, but never so pale as to pass for one.
_PALE_TO_DARK = ListedColormap(colormaps["YlGnBu"](np.linspace(0.1, 1, 256)))


@dataclass(frozen=True)
class Scale:
    """Values from low to high as shares from 0 to 1. Infinite values lie at the ends."""

    low: float
    high: float

    @classmethod
    def spanning(cls, values: ArrayLike, margin: float = 0) -> "Scale":
        finite = np.asarray(values)[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        spare = margin * (high - low) if high - low > 1e-9 else 0.5
        return cls(low - spare, high + spare)

    def __call__(self, values: ArrayLike) -> Floats:
        shares: Floats = np.clip((np.asarray(values) - self.low) / (self.high - self.low), 0, 1)
        return shares

    def ticks(self, most: int) -> list[float]:
        round_values = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        return [round(tick, 12) for tick in round_values if self.low <= tick <= self.high]


def shades(shares: Floats, colormap: Colormap = _PALE_TO_DARK) -> NDArray[np.uint8]:
    """RGBA for each share; NaN is white."""
    colours: NDArray[np.uint8] = colormap(shares, bytes=True)
    colours[np.isnan(shares)] = 255
    return colours


def number_line(
    sheet: Sheet, box: Box, share: Callable[[float], ArrayLike], ticks: list[float]
) -> None:
    """Ticks under the box, less any whose label would touch its neighbour's."""
    sheet.line([(box.left, box.bottom), (box.right, box.bottom)])
    taken = -np.inf
    digits = next(d for d in range(13) if all(round(tick, d) == tick for tick in ticks))
    for tick in ticks:
        label = number(tick, digits)
        x, half = box.left + box.width * float(np.asarray(share(tick))), text_width(label, 6) / 2
        if x - half > taken:
            sheet.line([(x, box.bottom), (x, box.bottom + 2)])
            sheet.text(x, box.bottom + 6.5, label, 6, ha="center", colour=MUTED)
            taken = x + half + 3


def colour_bar(sheet: Sheet, left: float, top: float, scale: Scale, title: str) -> None:
    bar = Box(left, top + 10, 100, 5)
    sheet.text(left, top + 4, title, 6)
    sheet.cells(bar, shades(np.linspace(0, 1, 128)[None]))
    number_line(sheet, bar, scale, scale.ticks(5))


class Legend:
    """The groups' symbols and names, in as many columns as the width takes."""

    def __init__(self, symbols: dict[str, Symbol], width: float) -> None:
        self._symbols = symbols
        self._labels = list(fitted(symbols, min(width - 20, 150), 6).values())
        self._step = widest(self._labels, 6) + 17
        rows = -(-len(symbols) // max(1, int(width // self._step)))
        self._columns = -(-len(symbols) // rows)
        self.height = 9 * rows + 2

    def draw(self, sheet: Sheet, left: float, top: float) -> None:
        rows, columns = np.divmod(np.arange(len(self._labels)), self._columns)
        points = np.column_stack([left + 3 + columns * self._step, top + 4.5 + 9 * rows])
        sheet.markers(points, list(self._symbols.values()), 2.3)
        for (x, y), label in zip(points, self._labels, strict=True):
            sheet.text(x + 5.5, y, label, 6)

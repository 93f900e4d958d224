"""The colour and the shape that stand for a group, in every figure and on the page."""

from collections.abc import Iterable
from math import cos, pi, sin
from typing import NamedTuple

Outline = tuple[tuple[float, float], ...]

# Petroff's ten colours for scatter plots (arXiv 2107.02270), chosen to survive colour blindness.
_COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)


def _polygon(corners: int, *radii: float, turn: float = 0) -> Outline:
    """Corners around a circle, taking the radii in turn; y points up."""
    polar = [(radii[i % len(radii)], 2 * pi * (i + turn) / corners) for i in range(corners)]
    return tuple((round(r * sin(angle), 2), round(r * cos(angle), 2)) for r, angle in polar)


CIRCLE = _polygon(16, 1)
# Seven shapes against ten colours: a combination first returns with the 71st group.
_SHAPES = (
    CIRCLE,
    _polygon(4, 1.25, turn=0.5),
    _polygon(3, 1.4),
    _polygon(4, 1.3),
    _polygon(3, 1.4, turn=0.5),
    _polygon(10, 1.5, 0.7),
    _polygon(8, 1.55, 0.65, turn=1),
)


class Symbol(NamedTuple):
    colour: str
    outline: Outline

    @property
    def ink(self) -> str:
        """The colour, darkened until small type in it reads well on white."""
        red, green, blue = channels = bytes.fromhex(self.colour[1:])
        darker = min(1, 100 / (0.3 * red + 0.59 * green + 0.11 * blue))
        return "#" + bytes(round(darker * channel) for channel in channels).hex()

    @property
    def svg_points(self) -> str:
        return " ".join(f"{x:zg},{-y:zg}" for x, y in self.outline)


def group_symbols(groups: Iterable[str]) -> dict[str, Symbol]:
    """By group, in order of first appearance."""
    return {
        group: Symbol(_COLOURS[i % len(_COLOURS)], _SHAPES[i % len(_SHAPES)])
        for i, group in enumerate(dict.fromkeys(map(str, groups)))
    }

"""Users' names as labels: in a font that has them, measured, shortened and thinned out."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from os.path import commonprefix
from typing import Any

import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from numpy.typing import ArrayLike

FACES = ["Arial", "Liberation Sans", "DejaVu Sans"]  # the last comes with matplotlib
_OTHER_SCRIPTS = [
    *("Arial Unicode MS", "Noto Sans CJK JP", "Noto Sans CJK SC", "Microsoft YaHei"),
    *("Malgun Gothic", "Nirmala UI", "WenQuanYi Micro Hei", "Droid Sans Fallback"),
]


def font(text: str, size: float, bold: bool = False) -> FontProperties:
    """Every font listed is looked up at every drawing, so plain text lists no fallbacks."""
    plain = re.fullmatch("[ -ÿ′–−…]*", text)
    faces = _installed_faces()[: 1 if plain else None]
    weight = "bold" if bold and plain else "normal"  # some fallbacks have no bold, and complain
    return FontProperties(family=[*faces, "sans-serif"], weight=weight, size=size)


@cache
def _installed_faces() -> list[str]:
    installed = {entry.name for entry in fontManager.ttflist}
    return [name for name in [*FACES, *_OTHER_SCRIPTS] if name in installed]


class _Ruler(RendererBase):
    """Measures text as every format draws it, since we use no hinting."""

    def __init__(self, dpi: float) -> None:
        self.dpi = dpi

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        return [length * self.dpi / 72 for length in _measured(s, prop)]


@contextmanager
def measuring_once(figure: Figure, layouts: dict[Any, Any]) -> Iterator[None]:
    """Meanwhile, the figure's plain labels are laid out once, and remembered in `layouts`.

    matplotlib does that three times for each tick in each file, in a quarter of the time it draws.
    It has no public hook for this. Should it rename the method, drawing only gets slower.
    """
    lay_out: Any = getattr(Text, "_get_layout", None)

    def remembered(text: Text, *arguments: Any) -> Any:
        words, turn = text.get_text(), (text.get_rotation(), text.get_rotation_mode())
        if text.figure is not figure or re.search("[$\n]", words) or text.get_wrap():
            return lay_out(text, *arguments)
        alignment = text.get_horizontalalignment(), text.get_verticalalignment()
        key = words, text.get_fontproperties().copy(), turn, alignment, figure.dpi
        if (layout := layouts.get(key)) is None:
            layout = layouts[key] = lay_out(text, _Ruler(figure.dpi), *arguments[1:])
        return layout

    Text._get_layout = remembered  # type: ignore[attr-defined]
    try:
        yield
    finally:
        Text._get_layout = lay_out  # type: ignore[attr-defined]


@lru_cache(maxsize=4096)
def _measured(text: str, properties: FontProperties) -> tuple[float, float, float]:
    return text_to_path.get_text_width_height_descent(text, properties, False)


@lru_cache(maxsize=4096)
def text_width(text: str, size: float) -> float:
    return float(_measured(text, font(text, size))[0])


def widest(texts: Iterable[str], size: float) -> float:
    return max((text_width(text, size) for text in texts), default=0)


def fitted(names: Iterable[str], width: float, size: float) -> dict[str, str]:
    """Each name on one line of at most about that width, and still unlike the others."""
    labels = {name: _shortened(name, width, size) for name in names}
    for alike in _clashes(labels):
        shared = commonprefix(alike)  # noqa: RUF071 (these are no paths)
        shared = re.sub(r"[^\W_]{0,8}\Z", "", shared)  # back to the start of a word
        labels |= {name: _shortened(f"…{name[len(shared) :]}", width, size) for name in alike}
    for alike in _clashes(labels):
        for count, name in enumerate(alike, 1):
            labels[name] = f"{_shortened(name, width - 2.2 * size, size)} ({count})"
    return labels


def wrapped(names: Iterable[str], width: float, size: float) -> dict[str, list[str]]:
    """Each name whole, on up to three lines of that width; failing that, as `fitted` gives it."""
    labels = {}
    for name, label in fitted(names, width, size).items():
        lines: list[str] = []
        for word in re.findall(r".+?(?:[ _/-]|$)", _one_line(name).strip()):
            if lines and text_width((lines[-1] + word).rstrip(), size) <= width:
                lines[-1] += word
            else:
                lines.append(word)
        lines = [line.rstrip() for line in lines]
        labels[name] = lines if 1 < len(lines) <= 3 and widest(lines, size) <= width else [label]
    return labels


def spaced(positions: ArrayLike, gap: ArrayLike, priorities: ArrayLike = 0) -> list[int]:
    """Which labels along a line to keep, by priority and then in order, to stay that far apart."""
    places, gaps, ranks = np.broadcast_arrays(positions, gap, priorities)
    kept: list[int] = []
    for i in np.argsort(-ranks, kind="stable"):
        if (np.abs(places[kept] - places[i]) >= (gaps[kept] + gaps[i]) / 2 - 1e-6).all():
            kept.append(int(i))
    return sorted(kept)


def _one_line(name: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f\ufffe\uffff]+", " ", name)


def _clashes(labels: dict[str, str]) -> list[list[str]]:
    by_label: dict[str, list[str]] = {}
    for name, label in labels.items():
        by_label.setdefault(label, []).append(name)
    return [names for names in by_label.values() if len(names) > 1]


def _shortened(name: str, width: float, size: float) -> str:
    """The middle goes, since names mostly differ at their ends."""
    label = line = _one_line(name)
    kept = len(line)
    while kept > 2 and (excess := text_width(label, size) / width) > 1:
        kept = max(2, min(kept - 1, int(kept / excess)))
        label = f"{line[: kept - kept // 2]}…{line[-(kept // 2) :]}"
    return label

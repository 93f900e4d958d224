"""Users' names as labels: in a font that has them, measured, shortened and thinned out."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import chain
from os.path import commonprefix

import numpy as np
from matplotlib.font_manager import FontProperties, fontManager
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


@lru_cache(maxsize=4096)
def text_width(text: str, size: float) -> float:
    return float(text_to_path.get_text_width_height_descent(text, font(text, size), False)[0])


def widest(texts: Iterable[str], size: float) -> float:
    return max((text_width(text, size) for text in texts), default=0)


def fitted(names: Iterable[str], width: float, size: float) -> dict[str, str]:
    """Each name on one line of at most about that width, and still unlike the others."""
    labels = {name: _shortened(name, width, size) for name in names}
    for alike in _clashes(labels):
        shared = commonprefix(alike)  # noqa: RUF071 (these are no paths)
        shared = re.sub(r"[^\W_]{0,8}\Z", "", shared)  # back to the start of a word
        labels |= {name: _shortened(f"…{name[len(shared) :]}", width, size) for name in alike}
    for count, name in enumerate(chain(*_clashes(labels)), 1):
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

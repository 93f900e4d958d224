"""Files named by a path that may hold `{subject}`, `{stimulus}`, `*` and `?`."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

from repweave.cohort.ids import natural_order
from repweave.errors import InputError

SUFFIX = re.compile(
    r"((\.(dscalar|dtseries|dlabel))?\.nii(\.gz)?|(\.(func|shape|time|label))?\.gii"
    r"|\.mg[hz]|\.img|\.annot|\.label)$",
    re.IGNORECASE,
)
SLASH = re.escape(os.sep)
# A stimulus takes all that it can, so that two stimuli never pass as repeats of one.
EXPRESSIONS = {
    "{subject}": f"(?P<subject>[^{SLASH}]+?)",
    "{stimulus}": f"(?P<stimulus>[^{SLASH}]+)",
    "*": f"[^{SLASH}]*?",
    "?": f"[^{SLASH}]",
}


@dataclass(frozen=True)
class Found:
    path: Path
    subject: str | None
    stimulus: str | None


def find_images(pattern: Path, subject: str | None = None) -> list[Found]:
    """The brain images that match, or lie in folders that match, with 2 before 10."""
    if pattern.is_file():
        return [Found(pattern, subject, None)]
    wildcards, expression = _translate(pattern, subject)
    found = []
    for text in glob.glob(wildcards):  # noqa: PTH207 (pathlib takes no absolute pattern)
        if match := expression.fullmatch(text):
            path, fields = Path(text), match.groupdict()
            found += [
                Found(file, fields.get("subject", subject), fields.get("stimulus"))
                for file in (path.glob("[!.]*") if path.is_dir() else [path])
                if SUFFIX.search(file.name)
            ]
    if not found:
        raise InputError(
            f"No NIfTI, MGH, GIFTI, CIFTI or FreeSurfer file matches "
            f"{for_subject(pattern, subject)}. A path may hold {{subject}}, {{stimulus}}, * and ?."
        )
    by_path = {str(file.path): file for file in found}
    return [by_path[path] for path in natural_order(by_path)]


def for_subject(pattern: Path, subject: str | None) -> Path:
    return Path(str(pattern).replace("{subject}", subject or "{subject}"))


def stem(path: Path) -> str:
    return SUFFIX.sub("", path.name)


def _translate(pattern: Path, subject: str | None) -> tuple[str, re.Pattern[str]]:
    wildcards, expression, named = "", "", set()
    for piece in re.split(r"(\{subject\}|\{stimulus\}|\*+|\?)", str(pattern)):
        if piece == "{subject}" and subject:
            wild, exact = glob.escape(subject), re.escape(subject)
        elif piece in ("{subject}", "{stimulus}"):
            wild, exact = "*", f"(?P={piece[1:-1]})" if piece in named else EXPRESSIONS[piece]
            named.add(piece)
        elif piece.startswith(("*", "?")):
            wild, exact = piece[0], EXPRESSIONS[piece[0]]
        else:
            wild, exact = glob.escape(piece), re.escape(piece)
        wildcards, expression = wildcards + wild, expression + exact
    return wildcards, re.compile(expression)

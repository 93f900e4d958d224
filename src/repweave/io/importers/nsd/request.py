"""What the user asked of NSD, checked, and the subjects that are there to answer it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from repweave.errors import InputError
from repweave.io.importers.nsd.download import SESSIONS, subject_name

PAPER_SUBJECTS = (1, 2, 5, 7)  # those who finished all 40 sessions


@dataclass(frozen=True)
class Request:
    root: Path
    subjects: list[int] | None
    regions: list[str]
    space: str | None
    betas: str
    hemisphere: str | None
    zscore: bool
    keep_repeats: bool
    images: bool

    @property
    def wanted_subjects(self) -> list[int]:
        return self.subjects or list(PAPER_SUBJECTS)

    def choose_subjects(self, on_disk: Collection[int], what: str) -> tuple[list[int], list[str]]:
        """The wanted subjects that have data, and a note on the others."""
        present = [subject for subject in self.wanted_subjects if subject in on_disk]
        absent = ", ".join(subject_name(s) for s in self.wanted_subjects if s not in on_disk)
        if not present:
            others = (
                f" It has them for --subjects {','.join(map(str, on_disk))}." if on_disk else ""
            )
            raise InputError(
                f"{self.root} has no {what} for {absent}.{others} Give the folder that holds "
                "nsddata and nsddata_betas (NSD), or subj01, subj02... (Algonauts 2023). "
                "--list-files names what is needed."
            )
        note = (
            f"Left out for having no {what} on disk: {absent}. The cohort has {len(present)} of "
            f"{len(self.wanted_subjects)} subjects; regions are compared across subjects, so "
            "fewer give a weaker test, and one alone gives none."
        )
        return present, [note] if absent else []


def subject_numbers(subjects: Iterable[str]) -> list[int]:
    """Takes "1", "01", "subj01" and "all"."""
    numbers = []
    for subject in subjects:
        if subject.lower() == "all":
            numbers += list(SESSIONS)
        elif match := re.fullmatch(r"(?:subj|sub-?|s)?0?([1-8])", subject, re.IGNORECASE):
            numbers.append(int(match[1]))
        else:
            raise InputError(f"NSD has no subject {subject!r}. Its subjects are 1 to 8, or 'all'.")
    return list(dict.fromkeys(numbers))


def one_of(value: str, choices: Collection[str], option: str) -> str:
    for choice in choices:
        if choice.lower() == value.lower():
            return choice
    raise InputError(f"{option} must be one of {', '.join(choices)}, not {value!r}.")

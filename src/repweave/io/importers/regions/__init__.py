"""Any study's betas, cut into regions by an atlas or by masks."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from repweave.errors import InputError
from repweave.io.importers.regions.plan import Planner, check_cohort, files_by_subject
from repweave.io.importers.selection import as_list, select_regions
from repweave.io.importers.writing import MEMBERS, Imported, writing_cohort
from repweave.output import OutputFolder
from repweave.progress import progress_bar

PathLike = str | os.PathLike[str]


def import_regions(
    betas: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    atlas: PathLike | None = None,
    labels: PathLike | None = None,
    masks: PathLike | None = None,
    stimuli: PathLike | None = None,
    subject: str | None = None,
    regions: Iterable[str] | None = None,
    resample: bool = False,
    keep_repeats: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> Imported:
    """Write each region's responses in each subject as a cohort.

    Every path may hold `{subject}`. The subjects join those already in `out`, and replace any
    of the same name. The other arguments are the options of `repweave regions`.
    """
    if (atlas is None) == (masks is None) or (masks and labels):
        raise InputError("Give either --atlas, perhaps with --labels, or --masks.")
    patterns = [betas] if isinstance(betas, str | os.PathLike) else list(betas)
    planner = Planner(_path(atlas), _path(labels), _path(masks), _path(stimuli), resample)
    files = files_by_subject([Path(p).expanduser() for p in patterns], subject, bool(stimuli))
    with progress_bar("Checking subjects", len(files), show=progress) as advance:
        plans = []
        for name, found in files.items():
            plans.append(planner.plan(name, found))
            advance(1)

    known = dict.fromkeys(name for plan in plans for name in plan.located.places)
    chosen = {name: [name] for name in known}
    if regions is not None:
        chosen = select_regions(as_list(regions, "--regions"), known)
    check_cohort(plans, chosen)

    folder = OutputFolder(out)
    maps = sum(series.n_maps for plan in plans for series in plan.series)
    with (
        writing_cohort(folder, files, chosen, keep_repeats=keep_repeats) as writer,
        progress_bar("Reading betas", maps, show=progress) as advance,
    ):
        for plan in plans:
            writer.add(plan.read(chosen, workers, advance))
    return Imported(folder.path / MEMBERS, tuple(writer.notes))


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()

"""NSD as its authors released it: single trials, a file for each session."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from repweave.devices import in_threads
from repweave.errors import InputError
from repweave.io.importers.grids import Indices
from repweave.io.importers.nsd import atlases
from repweave.io.importers.nsd.design import TRIALS, Design, stimulus_id
from repweave.io.importers.nsd.download import SESSIONS, SPACES, VERSIONS, Download, subject_name
from repweave.io.importers.nsd.images import images_of_nsd
from repweave.io.importers.nsd.request import Request
from repweave.io.importers.nsd.sessions import SessionFile
from repweave.io.importers.scans import READERS, Values
from repweave.io.importers.selection import pool
from repweave.io.importers.writing import Subject, writing_cohort
from repweave.output import OutputFolder
from repweave.progress import progress_bar
from repweave.wording import some

READING_BYTES = 2 << 30  # for the sessions being read at one time
MAX_REGION_UNITS = 130_000  # two copies of 3,000 trials then leave room within 4 GiB


@dataclass(frozen=True, eq=False)
class Side:
    """One of a subject's series of files: a hemisphere, or the whole volume."""

    files: list[SessionFile]
    columns: dict[str, Indices]  # of each region, among the units that are read


def import_trials(
    request: Request, out: OutputFolder, workers: int | None, progress: bool
) -> list[str]:
    download = locate(request)
    on_disk = [subject for subject in SESSIONS if download.sessions(subject)]
    if not on_disk:
        _point_to_other_betas(download)
    subjects, notes = request.choose_subjects(on_disk, f"{download.space} betas")
    _require(download, _name_files(request, download, subjects))
    regions = _regions(request, download, subjects)
    _require(download, _small_files(download, subjects, regions))

    design = Design.read(download.design)
    shown = {
        subject: np.concatenate(
            [design.shared_trials(subject, session)[1] for session in download.sessions(subject)]
        )
        for subject in subjects
    }
    seen = [set(images.tolist()) for images in shown.values()]
    images = images_of_nsd(download, design, set.union(*seen)) if request.images else None
    sides = {
        subject: [_plan(request, download, design, regions, subject, s) for s in download.sides]
        for subject in subjects
    }
    _check_sizes(sides, regions)

    cache = out.private / "sessions"
    files = [file for subject in subjects for side in sides[subject] for file in side.files]
    names, source = [subject_name(subject) for subject in subjects], _source(request, download)
    with writing_cohort(
        out, names, regions, keep_repeats=request.keep_repeats, source=source
    ) as writer:
        if images:
            images.write(out, writer.staging, progress)
        _keep_sessions(files, cache, workers, progress)
        for subject in subjects:
            order = np.argsort(shown[subject], kind="stable")
            ids = pd.DataFrame({"stimulus": [stimulus_id(i) for i in shown[subject][order]]})
            arrays = _assemble(sides[subject], np.argsort(order), cache)
            gaps = _missing_sessions(download, design, subject, shown[subject])
            writer.add(Subject(subject_name(subject), source, ids, arrays, gaps))
        theirs = {piece for name in names for piece in cache.glob(f"{name}_*.npy")}
        for stale in theirs - {cache / file.key for file in files}:
            stale.unlink()
    common = f"{len(set.intersection(*seen)):,} of the {len(design.shared):,} shared images"
    return [f"Read {source}.", *writer.notes, *notes, f"Those read now all saw {common}."]


def list_files(request: Request) -> list[str]:
    download, subjects = locate(request), request.wanted_subjects
    files = _name_files(request, download, subjects)
    if all(file.is_file() for file in files):
        files += _small_files(download, subjects, _regions(request, download, subjects))
    else:  # the names within these atlases can be checked only once they are here
        built_in = [item for item in request.regions if not atlases.named_atlases([item])]
        regions = atlases.find_regions(built_in, Path) if built_in else {}
        regions |= {f"{a}:": [(a, 1)] for a in atlases.named_atlases(request.regions)}
        files += _small_files(download, subjects, regions)
    if request.images:
        whole = download.all_images.is_file() and not download.shared_images.is_dir()
        files.append(download.all_images if whole else download.shared_images)
    files += [
        download.betas(subject, session, side)
        for subject in subjects
        for session in range(1, SESSIONS[subject] + 1)
        for side in download.sides
    ]
    present = [file for file in files if file.is_file()]
    missing = [file for file in files if not file.is_file()]  # a folder is always synced
    return [
        f"# Needed: {len(files)}, of which {len(present)} are here. Nothing has been downloaded.",
        "# NSD's terms ask for its data access form first: https://naturalscenesdataset.org",
        *(f"# here: {file.relative_to(download.root).as_posix()}" for file in present),
        *download.fetch_commands(missing),
    ]


def locate(request: Request) -> Download:
    """Without a chosen space, the one that has most of the wanted sessions on disk."""
    spaces = [request.space] if request.space else SPACES
    downloads = [Download(request.root, s, request.betas, request.hemisphere) for s in spaces]
    return max(downloads, key=lambda d: sum(len(d.sessions(s)) for s in request.wanted_subjects))


def _point_to_other_betas(download: Download) -> None:
    found = [
        f"--space {space} --betas {version}"
        for space in SPACES
        for version in VERSIONS
        if any(map(replace(download, space=space, version=version).sessions, SESSIONS))
    ]
    if found:
        raise InputError(
            f"{download.root} has no {download.space} betas_{download.version} for these "
            f"subjects. It has betas for: {'; '.join(found)}."
        )


def _name_files(request: Request, download: Download, subjects: list[int]) -> list[Path]:
    others = [a for a in atlases.named_atlases(request.regions) if a not in atlases.LABELS]
    return [download.label_names(subjects[0], atlas) for atlas in others]


def _regions(request: Request, download: Download, subjects: list[int]) -> atlases.Regions:
    return atlases.find_regions(request.regions, lambda a: download.label_names(subjects[0], a))


def _small_files(download: Download, subjects: list[int], regions: atlases.Regions) -> list[Path]:
    files = (
        file
        for subject in subjects
        for atlas in atlases.atlases_of(regions)
        for side in download.sides
        for file in download.atlas(subject, atlas, side)
    )
    return [download.design, *dict.fromkeys(files)]


def _require(download: Download, files: list[Path]) -> None:
    if missing := [file for file in files if not file.is_file()]:
        commands = "\n".join(download.fetch_commands(missing))
        raise InputError(f"{download.root} lacks small files that are needed. Run:\n{commands}")


def _plan(
    request: Request,
    download: Download,
    design: Design,
    regions: atlases.Regions,
    subject: int,
    side: str,
) -> Side:
    paths = {atlas: download.atlas(subject, atlas, side) for atlas in atlases.atlases_of(regions)}
    labels = {atlas: atlases.read_atlas(*files) for atlas, files in paths.items()}
    shape, *others = {values.shape for values in labels.values()}
    if others:
        raise InputError(f"These differ in shape: {some(files[0] for files in paths.values())}.")
    places = atlases.region_units(regions, {**labels})
    units = np.sort(pool(places.values()))
    files = [
        SessionFile(
            download.betas(subject, session, side),
            shape,
            units,
            design.shared_trials(subject, session)[0],
            request.zscore,
        )
        for session in download.sessions(subject)
    ]
    columns = {name: np.searchsorted(units, region) for name, region in places.items()}
    return Side(files if len(units) else [], columns)


def _check_sizes(sides: dict[int, list[Side]], regions: atlases.Regions) -> None:
    for subject, both in sides.items():
        for name in regions:
            if (units := sum(len(side.columns[name]) for side in both)) > MAX_REGION_UNITS:
                raise InputError(
                    f"{name} has {units:,} units in {subject_name(subject)}, and the limit is "
                    f"{MAX_REGION_UNITS:,}. Choose smaller regions, or --space func1pt8mm."
                )


def _keep_sessions(
    files: list[SessionFile], cache: Path, workers: int | None, progress: bool
) -> None:
    shutil.rmtree(cache / "unfinished", ignore_errors=True)
    (cache / "unfinished").mkdir(parents=True)
    waiting = [file for file in files if not file.is_kept(cache)]
    for file in waiting:
        file.check()
    largest = max((len(file.units) * TRIALS * 5 for file in waiting), default=1)
    workers = max(1, min(workers or READERS, READING_BYTES // largest))
    title = f"Reading {len(waiting)} of {len(files)} session files"
    with progress_bar(title, len(waiting), show=progress) as advance:

        def keep(file: SessionFile) -> None:
            file.keep(cache)
            advance(1)

        in_threads(keep, waiting, workers)


def _assemble(sides: list[Side], rows: Indices, cache: Path) -> Iterator[tuple[str, Values]]:
    """Each region, the left hemisphere first. `rows` says where each trial in turn belongs."""
    for name in sides[0].columns:
        edges = np.cumsum([0, *(len(side.columns[name]) for side in sides)])
        responses = np.empty((len(rows), edges[-1]), np.float32)
        for side, left, right in zip(sides, edges, edges[1:], strict=False):
            done = 0
            for file in side.files:
                piece = np.load(cache / file.key, mmap_mode="r")[:, side.columns[name]]
                responses[rows[done : done + len(piece)], left:right] = piece
                done += len(piece)
        yield name, responses


def _missing_sessions(
    download: Download, design: Design, subject: int, shown: Indices
) -> list[str]:
    held = range(1, SESSIONS[subject] + 1)
    missing = sorted(set(held) - set(download.sessions(subject)))
    if not missing:
        return []
    whole = np.concatenate([design.shared_trials(subject, session)[1] for session in held])
    return [
        f"{len(held) - len(missing)} of {len(held)} sessions are on disk (missing: "
        f"{some(missing)}). They give {len(set(shown)):,} of {len(set(whole)):,} shared images "
        f"and {len(shown):,} of their {len(whole):,} trials; fewer repeats mean more noise and "
        "lower scores. --list-files names the rest."
    ]


def _source(request: Request, download: Download) -> str:
    values = "z-scored within each session" if request.zscore else "in percent signal change"
    side = f", {download.hemisphere} only" if download.hemisphere else ""
    return f"NSD's {download.space} betas_{download.version}{side}, {values}"

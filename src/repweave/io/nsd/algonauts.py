"""Algonauts 2023: NSD on fsaverage, z-scored and averaged, without the last three sessions."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from repweave.cohort.rows import Index
from repweave.errors import InputError
from repweave.io.files import opening
from repweave.io.images import Values
from repweave.io.nsd.request import (
    LABELS,
    SESSIONS,
    VERSIONS,
    ImportPlan,
    Regions,
    Request,
    atlases_of,
    find_regions,
    named_atlases,
    region_units,
    stimulus_id,
    subject_name,
)
from repweave.io.writing import Subject
from repweave.progress import progress_bar
from repweave.wording import some

IMAGE_NAME = re.compile(r"train-(?P<row_from_1>\d+)_nsd-(?P<image_from_0>\d+)\.png")
SOURCE = "Algonauts 2023, whose regions are clipped to nsdgeneral and RSC"

Pictures = dict[int, tuple[int, Path]]  # each image's row of the responses, and its file
Hemisphere = tuple[NDArray[Any], dict[str, Index]]  # responses, and each region's columns


def is_algonauts(root: Path) -> bool:
    return any((root / subject_name(subject) / "training_split").is_dir() for subject in SESSIONS)


def plan(request: Request, progress: bool) -> ImportPlan:
    root, sides, regions = request.root, _sides(request), _regions(request)
    on_disk = [s for s in SESSIONS if all(_fmri(root, s, side).is_file() for side in sides)]
    subjects, notes = request.choose_subjects(on_disk, "training_fmri")
    if missing := [file for file in _needed(request, subjects) if not file.exists()]:
        raise InputError(f"Missing from the Algonauts 2023 download: {some(missing)}.")

    pictures = {subject: _pictures(root, subject) for subject in SESSIONS}
    times_shown = Counter(image for shown in pictures.values() for image in shown)
    shared = {image for image, subjects_shown in times_shown.items() if subjects_shown > 1}
    if not shared:
        raise InputError(
            f"Algonauts 2023 does not mark the shared images, and no image in {root} occurs in "
            "two subjects. Add a second subject's training_images."
        )
    seen = {subject: sorted(shared & pictures[subject].keys()) for subject in subjects}
    arrays = {
        subject: [_open(root, subject, side, regions, pictures[subject]) for side in sides]
        for subject in subjects
    }
    source = SOURCE + f", {request.hemisphere} only" * bool(request.hemisphere)

    def read() -> Iterator[Subject]:
        with progress_bar("Reading subjects", len(subjects), show=progress) as advance:
            for subject, images in seen.items():
                rows = [pictures[subject][image][0] for image in images]
                ids = pd.DataFrame({"stimulus": [stimulus_id(image) for image in images]})
                yield Subject(subject_name(subject), source, ids, _cut(arrays.pop(subject), rows))
                advance(1)

    files = {image: pictures[s][image][1] for s in subjects for image in seen[s]}
    common = len(shared.intersection(*seen.values()))
    notes.append(f"Those read now all saw {common:,} shared images.")
    return ImportPlan(source, subjects, regions, files, notes, read)


def list_files(request: Request) -> list[str]:
    return [
        "# Algonauts 2023 comes as one archive for each subject, so no command fetches one file.",
        *(
            f"# {'here' if file.exists() else 'missing'}: {file.relative_to(request.root)}"
            for file in _needed(request, request.subjects)
        ),
    ]


def _sides(request: Request) -> list[str]:
    return [request.hemisphere] if request.hemisphere else ["lh", "rh"]


def _regions(request: Request) -> Regions:
    impossible = {
        f"--space {request.space}": request.space not in (None, "fsaverage"),
        f"--betas {request.betas}": request.betas != VERSIONS[0],
        "--no-zscore": not request.zscore,
        "--keep-repeats": request.keep_repeats,
        **{f"the atlas {a}": a not in LABELS for a in named_atlases(request.regions)},
    }
    if not any(impossible.values()):
        regions = find_regions(request.regions, {})
        if "nsdgeneral" not in atlases_of(regions):
            return regions
        impossible["the atlas nsdgeneral"] = True
    raise InputError(
        f"{request.root} holds Algonauts 2023, which has z-scored averages on fsaverage and the "
        f"prf, floc and streams regions only. NSD itself is needed for "
        f"{some(what for what, asked in impossible.items() if asked)}."
    )


def _needed(request: Request, subjects: list[int]) -> Iterator[Path]:
    for subject in subjects:
        yield _picture_folder(request.root, subject)
        for side in _sides(request):
            yield _fmri(request.root, subject, side)
            for atlas in atlases_of(_regions(request)):
                yield _mask(request.root, subject, side, atlas)


def _picture_folder(root: Path, subject: int) -> Path:
    return root / subject_name(subject) / "training_split/training_images"


def _fmri(root: Path, subject: int, side: str) -> Path:
    return root / subject_name(subject) / f"training_split/training_fmri/{side}_training_fmri.npy"


def _mask(root: Path, subject: int, side: str, atlas: str) -> Path:
    return root / subject_name(subject) / f"roi_masks/{side}.{atlas}_challenge_space.npy"


def _pictures(root: Path, subject: int) -> Pictures:
    return {
        int(match["image_from_0"]): (int(match["row_from_1"]) - 1, file)
        for file in _picture_folder(root, subject).glob("train-*.png")
        if (match := IMAGE_NAME.fullmatch(file.name))
    }


def _open(root: Path, subject: int, side: str, regions: Regions, pictures: Pictures) -> Hemisphere:
    file = _fmri(root, subject, side)
    responses = _load(file)
    rows = sorted(row for row, _ in pictures.values())
    if responses.ndim != 2 or rows != list(range(len(responses))):
        raise InputError(
            f"{file} has the shape {responses.shape}, but {_picture_folder(root, subject)} names "
            f"{len(pictures):,} rows. Those names are the only record of which image a row is: "
            "unpack the whole folder again."
        )
    labels = {}
    for atlas in atlases_of(regions):
        labels[atlas] = _load(mask := _mask(root, subject, side, atlas))
        if labels[atlas].shape != responses.shape[1:]:
            raise InputError(
                f"{mask} has {labels[atlas].size:,} vertices and {file} has "
                f"{responses.shape[1]:,}. Are they the same subject's and hemisphere's?"
            )
    return responses, region_units(regions, labels)


def _load(file: Path) -> NDArray[Any]:
    with opening(file):
        return np.asarray(np.load(file, mmap_mode="r", allow_pickle=False))


def _cut(sides: list[Hemisphere], rows: list[int]) -> Iterator[tuple[str, Values]]:
    shared = [(responses[rows], units) for responses, units in sides]
    for name in sides[0][1]:
        yield name, np.hstack([part[:, units[name]] for part, units in shared], dtype=np.float32)

"""The Natural Scenes Dataset (Allen et al., 2022), and its Algonauts 2023 edition."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from repweave.errors import InputError
from repweave.io.importers.nsd import algonauts, trials
from repweave.io.importers.nsd.atlases import PAPER_REGIONS
from repweave.io.importers.nsd.download import SPACES, VERSIONS
from repweave.io.importers.nsd.request import Request, one_of, subject_numbers
from repweave.io.importers.selection import as_list
from repweave.io.importers.writing import MEMBERS, Imported
from repweave.output import OutputFolder


def import_nsd(
    root: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    subjects: Iterable[int | str] | int | None = None,
    regions: Iterable[str] | None = None,
    space: str | None = None,
    betas: str = VERSIONS[0],
    hemisphere: str | None = None,
    zscore: bool = True,
    keep_repeats: bool = False,
    images: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> Imported:
    """Write responses to the shared images as a cohort; by default, the paper's.

    `root` holds a download, whole or partial, of NSD or of Algonauts 2023. The other
    arguments are the options of `repweave nsd`. Sessions already read into `out` are reused.
    """
    request = _request(
        root, subjects, regions, space, betas, hemisphere, zscore, keep_repeats, images
    )
    if not request.root.is_dir():
        raise InputError(f"{request.root} is not a folder. --list-files says what to fetch.")
    folder = OutputFolder(out)
    if algonauts.is_algonauts(request.root):
        notes = algonauts.import_algonauts(request, folder, progress)
    else:
        notes = trials.import_trials(request, folder, workers, progress)
    return Imported(folder.path / MEMBERS, tuple(notes))


def list_nsd_files(
    root: str | os.PathLike[str],
    *,
    subjects: Iterable[int | str] | int | None = None,
    regions: Iterable[str] | None = None,
    space: str | None = None,
    betas: str = VERSIONS[0],
    hemisphere: str | None = None,
    images: bool = False,
) -> str:
    """A shell script, not run, that names the files `import_nsd` needs and fetches the missing."""
    request = _request(root, subjects, regions, space, betas, hemisphere, True, False, images)
    edition = algonauts if algonauts.is_algonauts(request.root) else trials
    return "\n".join(edition.list_files(request))


def _request(
    root: str | os.PathLike[str],
    subjects: Iterable[int | str] | int | None,
    regions: Iterable[str] | None,
    space: str | None,
    betas: str,
    hemisphere: str | None,
    zscore: bool,
    keep_repeats: bool,
    images: bool,
) -> Request:
    if space and space.upper() == "MNI":
        raise InputError("NSD has no regions in MNI space. Use `repweave regions` with an atlas.")
    return Request(
        Path(root).expanduser(),
        None if subjects is None else subject_numbers(as_list(subjects, "--subjects")),
        list(PAPER_REGIONS) if regions is None else as_list(regions, "--regions"),
        space and one_of(space, SPACES, "--space"),
        one_of(betas.removeprefix("betas_"), VERSIONS, "--betas"),
        hemisphere and one_of(hemisphere, ("lh", "rh"), "--hemisphere"),
        zscore,
        keep_repeats,
        images,
    )

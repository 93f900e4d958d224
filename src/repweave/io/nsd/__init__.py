"""The Natural Scenes Dataset (Allen et al., 2022), and its Algonauts 2023 edition."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import h5py

from repweave.errors import InputError
from repweave.io.files import PathLike, opening
from repweave.io.nsd import algonauts, trials
from repweave.io.nsd.request import VERSIONS, Request, stimulus_id, subject_name
from repweave.io.writing import Imported, SubjectWriter, adding_subjects
from repweave.output import OutputFolder
from repweave.progress import progress_bar


def import_nsd(
    root: PathLike,
    out: PathLike,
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
    request = Request(
        root, subjects, regions, space, betas, hemisphere, images, zscore, keep_repeats
    )
    if not request.root.is_dir():
        raise InputError(f"{request.root} is not a folder. --list-files says what to fetch.")
    if algonauts.is_algonauts(request.root):
        plan = algonauts.plan(request, progress)
    else:
        plan = trials.plan(request, OutputFolder(out).private / "sessions", workers, progress)
    names = [subject_name(subject) for subject in plan.subjects]
    with adding_subjects(
        out, names, plan.regions, keep_repeats=keep_repeats, source=plan.source
    ) as writer:
        if images:
            _write_pictures(plan.pictures, writer, progress)
        for subject in plan.read():
            writer.add(subject)
    return Imported(writer.folder.table, (f"Read {plan.source}.", *writer.notes, *plan.notes))


def list_nsd_files(
    root: PathLike,
    *,
    subjects: Iterable[int | str] | int | None = None,
    regions: Iterable[str] | None = None,
    space: str | None = None,
    betas: str = VERSIONS[0],
    hemisphere: str | None = None,
    images: bool = False,
) -> str:
    """A shell script, not run, that names the files `import_nsd` needs and fetches the missing."""
    request = Request(root, subjects, regions, space, betas, hemisphere, images)
    edition = algonauts if algonauts.is_algonauts(request.root) else trials
    return "\n".join(edition.list_files(request))


def _write_pictures(sources: dict[int, Path], writer: SubjectWriter, progress: bool) -> None:
    """Under their stimulus ids, so that `extract` gives the same ones."""
    names = {image: f"images/{stimulus_id(image)}.png" for image in sources}
    writer.folder.check(names.values())
    (writer.staging / "images").mkdir()
    with progress_bar("Writing images", len(names), show=progress) as advance:
        for image, source in sources.items():
            if source.suffix == ".png":
                shutil.copyfile(source, writer.staging / names[image])
            else:
                _save_from_brick(source, image, writer.staging / names[image])
            advance(1)


def _save_from_brick(brick: Path, image: int, png: Path) -> None:
    from PIL import Image

    with opening(brick), h5py.File(brick, "r") as file:
        picture = Image.fromarray(file["imgBrick"][image])
    picture.save(png, compress_level=1)  # photographs shrink little more at higher levels

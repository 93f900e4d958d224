"""A folder of images: which files, under which ids, and their pixels as a viewer shows them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from repweave.cohort.ids import as_id
from repweave.errors import InputError

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "PPM", "JPEG2000")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".avif", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2"),
}
# Pictures that cannot be decoded. Passing over them would lose stimuli without a word.
UNREADABLE_SUFFIXES = {".heic", ".heif", ".svg", ".jxl", ".dng"}
BACKGROUND = (128, 128, 128)  # neither black nor white drawings vanish on it
NAMED_AT_MOST = 10


@dataclass(frozen=True)
class ImageFolder:
    ids: tuple[str, ...]
    files: tuple[Path, ...]
    other_files: tuple[Path, ...]

    @classmethod
    def find(cls, folder: str | os.PathLike[str]) -> ImageFolder:
        root = Path(folder).expanduser()
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Name the folder that holds the images.")
        images: dict[str, Path] = {}
        others = []
        for file in _visible_files(root):
            if file.suffix.lower() not in SUFFIXES | UNREADABLE_SUFFIXES:
                others.append(file)
                continue
            # Spelt as a cohort will spell it, or two images could pass for repeats of one.
            stimulus = as_id(os.fsencode(file.relative_to(root).with_suffix("").as_posix()))
            if images.setdefault(stimulus, file) != file:
                raise InputError(
                    f"{images[stimulus]} and {file} would both be the stimulus {stimulus!r}. "
                    "Rename or remove one of them."
                )
        if not images:
            raise InputError(f"{root} holds no images ({', '.join(sorted(SUFFIXES))}).")
        return cls(tuple(images), tuple(images.values()), tuple(others))

    def digest(self, threads: Executor) -> str:
        """A hash of every image's id and content."""
        digest = hashlib.sha256()
        for stimulus, content in zip(self.ids, threads.map(_content, self.files), strict=True):
            digest.update(stimulus.encode() + b"\0" + content)
        return digest.hexdigest()

    def check(self, threads: Executor) -> None:
        """Name the images that cannot be read, all at once."""
        problems = list(filter(None, threads.map(_problem, self.files)))
        if problems:
            raise InputError(
                f"{len(problems)} of {len(self.files)} images cannot be read. Save them again "
                "as PNG or JPEG, or move them away:\n  " + "\n  ".join(problems[:NAMED_AT_MOST])
            )


def decode(file: Path) -> Image.Image:
    """The image upright and opaque, in 8-bit RGB."""
    try:
        with _open(file) as image:
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)
    except Exception as error:  # Pillow's decoders raise errors of many kinds
        raise InputError(f"{file} cannot be read: {error}") from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow's own conversion turns all above 255 white
        image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, BACKGROUND)
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")  # which would copy it


def _open(file: Path) -> Image.Image:
    image = Image.open(file, formats=FORMATS)
    # A camera's JPEG (MPO) carries previews as further frames; a 16-bit PGM opens as "I".
    if image.format != "MPO" and getattr(image, "is_animated", False):
        problem = "it holds several frames, so it is not one stimulus"
    elif image.mode in ("I", "F") and image.format != "PPM":
        problem = "its pixels are signed or 32-bit numbers, which do not say what is white"
    else:
        return image
    image.close()
    raise ValueError(problem)


def _problem(file: Path) -> str | None:
    try:
        with _open(file) as image:
            if image.format == "PNG":
                image.verify()  # its checksums cover every byte, so it need not be inflated
            else:
                image.draft(None, (1, 1))  # a JPEG is read to its end, at an eighth of its size
                image.load()
    except Exception as error:
        return f"{file}: {error}"
    return None


def _content(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from error


def _visible_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if folder.resolve() in above:  # a link that leads back up
        return
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _visible_files(entry, (*above, folder.resolve()))
        else:
            yield entry

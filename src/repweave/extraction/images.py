"""A folder of images: which files, under which ids, and their pixels as a viewer shows them."""

from __future__ import annotations

import hashlib
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageOps

from repweave.cohort.ids import as_id
from repweave.devices import cores, in_threads
from repweave.errors import InputError
from repweave.extraction.roster import Settings
from repweave.io.files import PathLike

if TYPE_CHECKING:
    from torch import Tensor

    from repweave.extraction.network import Batch, Preprocessing

    Versions = dict[str, Tensor | Exception]  # of one image, by the key of each preprocessing

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "PPM", "JPEG2000")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".avif", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2"),
}
# Pictures that cannot be decoded. Passing over them would lose stimuli without a word.
UNREADABLE_SUFFIXES = {".heic", ".heif", ".svg", ".jxl", ".dng"}
BACKGROUND = (128, 128, 128)  # neither black nor white drawings vanish on it
NAMED_AT_MOST = 10


class ImageFolder:
    """A feed that decodes its images in threads, ahead of the models."""

    def __init__(self, folder: PathLike, settings: Settings) -> None:
        root = Path(folder).expanduser()
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Name the folder that holds the images.")
        images: dict[str, Path] = {}
        self.other_files: list[Path] = []
        for file in _visible_files(root):
            if file.suffix.lower() not in SUFFIXES | UNREADABLE_SUFFIXES:
                self.other_files.append(file)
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
        self.stimuli: Sequence[str] = tuple(images)
        self.files = tuple(images.values())
        self._workers = settings.workers or cores()
        # A CPU is fastest on batches small enough to stay in its cache.
        usual = 64 if (settings.device or "").startswith("cuda") else min(4 * self._workers, 64)
        self._batch_size = settings.batch_size or usual
        self.n_batches = -(-len(images) // self._batch_size)

    def digest(self) -> str:
        contents = in_threads(_content, self.files, self._workers)
        named = (s.encode() + b"\0" + c for s, c in zip(self.stimuli, contents, strict=True))
        return hashlib.sha256(b"".join(named)).hexdigest()

    def check(self) -> None:
        """Name the images that cannot be read, all at once."""
        if problems := list(filter(None, in_threads(_problem, self.files, self._workers))):
            raise InputError(
                f"{len(problems)} of {len(self.files)} images cannot be read. Save them again "
                "as PNG or JPEG, or move them away:\n  " + "\n  ".join(problems[:NAMED_AT_MOST])
            )

    def batches(self, preprocessings: Iterable[Preprocessing]) -> Iterator[Batch]:
        """Each image is decoded once, and only a few batches exist at any time."""
        distinct = {preprocessing.key: preprocessing for preprocessing in preprocessings}
        files = iter(self.files)
        ahead: deque[Future[Versions]] = deque()
        window = 2 * max(self._batch_size, self._workers)
        with ThreadPoolExecutor(self._workers) as threads:
            for _ in range(self.n_batches):
                for file in islice(files, window - len(ahead)):
                    ahead.append(threads.submit(_prepare, file, distinct.values()))
                size = min(self._batch_size, len(ahead))
                yield partial(_stack, [ahead.popleft().result() for _ in range(size)])


def _prepare(file: Path, preprocessings: Iterable[Preprocessing]) -> Versions:
    image = decode(file)
    prepared: Versions = {}
    for preprocessing in preprocessings:
        try:
            prepared[preprocessing.key] = preprocessing.prepare(image)
        except Exception as error:  # only the models that need this one fail
            error.add_note(f"while preparing {file}")
            prepared[preprocessing.key] = error
    return prepared


def _stack(images: list[Versions], preprocessing: Preprocessing) -> Tensor:
    import torch

    tensors = []
    for image in images:
        if isinstance(tensor := image[preprocessing.key], Exception):
            raise tensor
        tensors.append(tensor)
    return torch.stack(tensors)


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

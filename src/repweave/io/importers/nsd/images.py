"""The shared images, saved under their stimulus ids so that `extract` gives the same ones."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import h5py

from repweave.errors import InputError
from repweave.io.files import opening
from repweave.io.importers.nsd.design import Design, stimulus_id
from repweave.io.importers.nsd.download import Download
from repweave.output import OutputFolder
from repweave.progress import progress_bar

IMAGES = "images"


@dataclass(frozen=True)
class Images:
    sources: dict[int, Path]  # a PNG, or the HDF5 file of all images

    def write(self, out: OutputFolder, staging: Path, progress: bool) -> None:
        names = {image: f"{IMAGES}/{stimulus_id(image)}.png" for image in self.sources}
        out.check(names.values())
        (staging / IMAGES).mkdir()
        with progress_bar("Writing images", len(names), show=progress) as advance:
            for image, source in self.sources.items():
                if source.suffix == ".png":
                    shutil.copyfile(source, staging / names[image])
                else:
                    _save_from_brick(source, image, staging / names[image])
                advance(1)


def images_of_nsd(download: Download, design: Design, images: Iterable[int]) -> Images:
    positions = {image: position for position, image in enumerate(design.shared.tolist(), 1)}
    sources = {}
    for image in sorted(images):
        png = download.shared_images / f"shared{positions[image]:04d}_nsd{image + 1:05d}.png"
        if not png.is_file() and not download.all_images.is_file():
            [command] = download.fetch_commands([download.shared_images])
            raise InputError(f"--images needs {png}, which is missing. Run:\n{command}")
        sources[image] = png if png.is_file() else download.all_images
    return Images(sources)


def _save_from_brick(brick: Path, image: int, png: Path) -> None:
    from PIL import Image

    with opening(brick), h5py.File(brick, "r") as file:
        picture = Image.fromarray(file["imgBrick"][image])
    picture.save(png, compress_level=1)  # photographs shrink little more at higher levels

"""Where the files of the Natural Scenes Dataset lie, and how to fetch them."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

BUCKET = "s3://natural-scenes-dataset"
SESSIONS = {1: 40, 2: 40, 3: 32, 4: 30, 5: 40, 6: 32, 7: 40, 8: 30}
VERSIONS = ("fithrf_GLMdenoise_RR", "fithrf", "assumehrf")

# The file types of each space, the fastest to read first and the smallest to fetch last.
SPACES = {
    "func1pt8mm": (".hdf5", ".nii", ".nii.gz"),
    "func1mm": (".hdf5", ".nii", ".nii.gz"),
    "fsaverage": (".mgh",),
    "nativesurface": (".hdf5",),
}
# The other atlases were drawn on each subject's own surface.
FSAVERAGE_ATLASES = {"streams", "nsdgeneral", "Kastner2015", "HCP_MMP1"}


def subject_name(subject: int) -> str:
    return f"subj{subject:02d}"


@dataclass(frozen=True)
class Download:
    root: Path
    space: str
    version: str
    hemisphere: str | None = None

    @property
    def is_volume(self) -> bool:
        return self.space.startswith("func")

    @property
    def sides(self) -> tuple[str, ...]:
        """The prefixes of the atlas files; a session has one file for each."""
        if self.hemisphere:
            return (f"{self.hemisphere}.",)
        return ("",) if self.is_volume else ("lh.", "rh.")

    @property
    def design(self) -> Path:
        return self.root / "nsddata/experiments/nsd/nsd_expdesign.mat"

    @property
    def shared_images(self) -> Path:
        return self.root / "nsddata/stimuli/nsd/shared1000"

    @property
    def all_images(self) -> Path:
        return self.root / "nsddata_stimuli/stimuli/nsd/nsd_stimuli.hdf5"

    def betas(self, subject: int, session: int, side: str) -> Path:
        """The file to read, or to fetch if there is none."""
        folder = self.root / "nsddata_betas/ppdata" / subject_name(subject) / self.space
        stem = f"betas_{self.version}/{'' if self.is_volume else side}betas_session{session:02d}"
        files = [folder / (stem + suffix) for suffix in SPACES[self.space]]
        return next((file for file in files if file.is_file()), files[-1])

    def sessions(self, subject: int) -> list[int]:
        """The sessions that are on disk."""
        return [
            session
            for session in range(1, SESSIONS[subject] + 1)
            if all(self.betas(subject, session, side).is_file() for side in self.sides)
        ]

    def atlas(self, subject: int, atlas: str, side: str) -> list[Path]:
        """The file of labels, then the mapping to fsaverage if the labels need one."""
        own = self.root / "nsddata/ppdata" / subject_name(subject)
        native = self._labels(subject_name(subject)) / f"{side}{atlas}.mgz"
        if self.is_volume:
            return [own / self.space / f"roi/{side}{atlas}.nii.gz"]
        if self.space == "nativesurface":
            return [native]
        if atlas in FSAVERAGE_ATLASES:
            return [self._labels("fsaverage") / native.name]
        return [native, own / f"transforms/{side}white-to-fsaverage.mgz"]

    def label_names(self, subject: int, atlas: str) -> Path:
        return self._labels(subject_name(subject)) / f"{atlas}.mgz.ctab"

    def fetch_commands(self, files: Iterable[Path]) -> list[str]:
        """One shell command for each file, which puts it where it belongs."""
        return [
            shlex.join(
                [
                    *("aws", "s3", "sync" if file == self.shared_images else "cp"),
                    "--no-sign-request",
                    f"{BUCKET}/{file.relative_to(self.root).as_posix()}",
                    str(file.absolute()),
                ]
            )
            for file in files
        ]

    def _labels(self, surface: str) -> Path:
        return self.root / "nsddata/freesurfer" / surface / "label"

"""Which image each trial showed. Inside this package, images are NSD's 0-based `nsdId`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from repweave.errors import InputError
from repweave.io.files import opening
from repweave.io.importers.grids import Indices

TRIALS = 750  # in a session


def stimulus_id(image: int) -> str:
    """NSD numbers its images from 0 in some files and from 1 in others, so the id states both."""
    return f"nsdId{image:05d}_73KID{image + 1:05d}"


@dataclass(frozen=True, eq=False)
class Design:
    shown: Indices  # subjects x trials
    shared: Indices

    @classmethod
    def read(cls, path: Path) -> Design:
        from scipy.io import loadmat

        with opening(path):
            stored = loadmat(path)
            images, order, shared = (
                stored[name].astype(np.intp) - 1
                for name in ("subjectim", "masterordering", "sharedix")
            )
            if min(images.min(), order.min(), shared.min()) < 0:
                raise InputError(f"{path} counts from 0, so it is not NSD's own. Fetch it again.")
            return cls(images[:, order.ravel()], shared.ravel())

    def shared_trials(self, subject: int, session: int) -> tuple[Indices, Indices]:
        """The positions in a session of the trials that showed a shared image, and the images."""
        images = self.shown[subject - 1, (session - 1) * TRIALS : session * TRIALS]
        positions = np.flatnonzero(np.isin(images, self.shared))
        return positions, images[positions]

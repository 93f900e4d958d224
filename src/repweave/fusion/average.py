import numpy as np

from repweave.fusion.base import Fusion
from repweave.matrices import Codes, Floats, rescale, symmetrise


class Average(Fusion):
    """The paper's baseline: the mean of the rescaled views, with a diagonal of 1."""

    name = "average"
    title = "Average"
    network = False

    def __call__(self, views: Floats, kin: Codes) -> Floats:
        off_diagonal = ~np.eye(len(kin), dtype=bool)
        mean = np.mean([rescale(view, off_diagonal) for view in symmetrise(views)], axis=0)
        return np.where(off_diagonal, mean, 1.0)

    def describe(self, n_members: int) -> str:
        return "the average of the matrices, each rescaled to [0, 1]"

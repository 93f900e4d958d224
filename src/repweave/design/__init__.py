"""Who is independent of whom. Nothing else reads subjects, models, relatives or sites."""

from repweave.design.clues import near_copies
from repweave.design.design import Design
from repweave.design.resampling import Folds, Permutations

__all__ = ["Design", "Folds", "Permutations", "near_copies"]

"""How methods, criteria and numbers are written, in the figures and on the page alike."""

from typing import NamedTuple

_METHODS = {
    "rsa": "RSA",
    "cka": "CKA",
    "softmatch": "Soft Matching",
    "procrustes": "Procrustes",
    "predictivity": "Predictivity",
    "svcca": "SVCCA",
    "pwcca": "PWCCA",
    "rsa_pearson": "RSA (Pearson)",
    "rsa_kendall": "RSA (Kendall)",
    "cka_debiased": "CKA (debiased)",
    "cka_rbf": "CKA (RBF)",
    "mutual_knn": "Mutual kNN",
    "average": "Average",
    "snf": "SNF",
    "weave": "Weave",
    "fused": "All metrics",
}
ROWS = {"stimuli": "stimuli", "time": "time points"}
LARGEST_DPRIME = 100  # more says only that scores hardly vary, as within a group of two


class Criterion(NamedTuple):
    title: str
    digits: int


CRITERIA = {
    "auc": Criterion("AUC", 3),
    "identified": Criterion("Identified", 2),
    "dprime": Criterion("d′", 2),
    "silhouette": Criterion("Silhouette", 2),
    "contrast": Criterion("Contrast", 2),
}


def method_title(name: str) -> str:
    """A user's own metric keeps the name that they gave it."""
    return _METHODS.get(name, str(name))

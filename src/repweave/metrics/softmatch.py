"""Soft Matching: optimal transport between two members' units."""

from dataclasses import dataclass

from repweave.metrics.arrays import Array, column_dots, namespace, strips
from repweave.metrics.base import Cost, Metric
from repweave.metrics.rows import Rows
from repweave.references import Reference

KEPT_BYTES = 6e8  # of correlations; beyond it, the solver computes them again on each pass

KHOSLA = Reference(
    "Khosla, M. and Williams, A. H.",
    2024,
    "Soft Matching Distance: A metric on neural representations that captures single-neuron tuning",
    "Proceedings of UniReps: the First Workshop on Unifying Representations in Neural Models",
    "https://proceedings.mlr.press/v243/khosla24a.html",
    {"series": "PMLR", "volume": "243", "pages": "326--341"},
    "inproceedings",
)


@dataclass(frozen=True)
class SoftMatching(Metric):
    """The largest Σ P_ij r_ij over transport plans P between the two sets of units."""

    name = "softmatch"
    title = "Soft Matching"
    description = "Soft Matching correlation, solved exactly"
    references = (KHOSLA,)
    facet = "tuning"
    measures = "Whether single units are tuned alike, under the best soft matching of units"
    ignores = "Order of units, each unit's scale"
    default_rank = 3
    on_device = True
    version = 1
    cost_model = Cost(
        pair=lambda n, p, q: (
            (1 if 4 * p * q <= KEPT_BYTES else 4) * (2 * n + 400) * p * q + 1.3e5 * (p + q)
        ),
        held=lambda n, p: 4 * n * p,
        scratch=lambda n, p: min(4 * p * p, KEPT_BYTES) + 5000 * p,
    )

    def prepare(self, x: Array, rows: Rows) -> Array:
        """One row of unit length per unit, so that products are correlations."""
        xp = namespace(x)
        n, p = x.shape
        factors = column_dots(x, x) ** -0.5
        units = xp.empty((p, n), dtype=xp.float32, device=x.device)
        for strip in strips(n, p):
            units[:, strip] = (x[strip] * factors).T
        return units

    def score(self, x: Array, y: Array) -> float:
        from repweave.metrics.transport import best_matching  # numba is slow to import

        return best_matching(x, y)

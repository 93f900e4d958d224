"""The one driver that scores all pairs of a cohort: on threads, a GPU or a cluster."""

from repweave.engine.choice import FEWEST_STIMULI, Metrics, choose_metrics, rows_of
from repweave.engine.costs import Estimate, estimate
from repweave.engine.execution import Execution, ExecutionOptions
from repweave.engine.scoring import compare, score_pairs

__all__ = [
    "FEWEST_STIMULI",
    "Estimate",
    "Execution",
    "ExecutionOptions",
    "Metrics",
    "choose_metrics",
    "compare",
    "estimate",
    "rows_of",
    "score_pairs",
]

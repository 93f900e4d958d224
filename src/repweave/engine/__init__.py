"""The one driver that scores sources against targets: on threads, a GPU or a cluster."""

from repweave.engine.choice import FEWEST_STIMULI, Estimate, Metrics, choose_metrics, estimate
from repweave.engine.plan import rows_of
from repweave.engine.scoring import compare, member_coords, score_pairs
from repweave.engine.workers import Execution, ExecutionOptions

__all__ = [
    "FEWEST_STIMULI",
    "Estimate",
    "Execution",
    "ExecutionOptions",
    "Metrics",
    "choose_metrics",
    "compare",
    "estimate",
    "member_coords",
    "rows_of",
    "score_pairs",
]

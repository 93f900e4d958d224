"""The members of one study, aligned on the same stimuli."""

from repweave.cohort.cohort import Cohort
from repweave.cohort.member import Member
from repweave.cohort.table import column_labels, find_column, per_member

__all__ = ["Cohort", "Member", "column_labels", "find_column", "per_member"]

"""Cohorts from the files on a user's disk."""

from repweave.io.folders import write_members
from repweave.io.reading import Listing, read

__all__ = ["Listing", "read", "write_members"]

"""Cohorts from the files on a user's disk."""

from repweave.io.members import Listing, read, write_members

__all__ = ["Listing", "read", "write_members"]

"""Cohorts from the files on a user's disk."""

from repweave.io.reading import read

__all__ = ["read"]

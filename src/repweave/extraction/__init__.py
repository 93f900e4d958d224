"""From images to members: the responses of vision models. Only this package needs torch."""

from repweave.extraction.api import extract, require_extra

__all__ = ["extract", "require_extra"]

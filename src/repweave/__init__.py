"""Which brain regions or models are alike, in what respect, and can you trust that?"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported on first use, so that `import repweave` and `--help` cost nothing.
_HOMES = {
    "Cohort": "cohort",
    "InputError": "errors",
    "Metric": "metrics",
    "Study": "study",
    "analyse": "study",
    "compare": "engine",
    "extract": "extraction",
    "fuse": "analysis",
    "import_nsd": "io.nsd",
    "import_regions": "io.regions",
    "list_nsd_files": "io.nsd",
    "load": "study",
    "place": "study",
    "read": "io",
    "separability": "analysis",
    "simulate": "simulation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "figures":
        return import_module("repweave.figures")
    if name in _HOMES:
        return getattr(import_module(f"repweave.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'repweave' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "figures"]

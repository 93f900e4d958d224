"""From brain data as it is stored to arrays and a members table."""

from repweave.io.importers.nsd import import_nsd, list_nsd_files
from repweave.io.importers.regions import import_regions
from repweave.io.importers.writing import Imported

__all__ = ["Imported", "import_nsd", "import_regions", "list_nsd_files"]

"""Which brain regions or models are alike, in what respect, and can you trust that?"""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi are imported on first use, so that `--help` costs nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

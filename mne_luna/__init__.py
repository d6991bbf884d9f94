"""The LUNA EEG foundation model for MNE-Python."""

import lazy_loader

__version__ = "0.2.0"

# Public names are listed in __init__.pyi and imported on first use, as torch is slow to
# import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

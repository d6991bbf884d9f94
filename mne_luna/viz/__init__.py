"""Figures, in MNE's manner: each function takes ``axes`` and ``show``, and returns the figure."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

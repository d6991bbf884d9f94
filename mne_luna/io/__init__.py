"""Finding and reading recordings, with their sidecars, events and tables."""

from .recording import Recording
from .search import Data
from .selection import Filter, Selection, read_first

"""The windows of many recordings: their cache, labels, splits and batches."""

from .augmentation import Augmentation
from .preparation import PerRoot
from .splits import Split, Splitter
from .subjects import GroupBy
from .targets import Targets
from .windowset import WindowSet

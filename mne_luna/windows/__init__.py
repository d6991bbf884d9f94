"""MNE objects in, batches for the model out. Nothing here imports torch."""

from .base import NoWindowError, Windows
from .batch import Batch
from .conditions import Conditions
from .windowing import DEFAULT_WINDOW, Instance, Windowing

"""Which channels the model sees, and where they are. Nothing here imports torch."""

from .montages import Montage
from .picking import Picks
from .placement import plan_channels
from .table import Channels

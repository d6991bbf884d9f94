"""Each channel's row in the decoder's table of channel names."""

from functools import cache

import numpy as np

from .montages import SYNONYMS, template
from .referencing import TCP

SIENA = (  # noqa: SIM905
    "FP1 FP2 F3 C3 P3 O1 F7 T3 T5 FC1 FC5 CP1 CP5 F9 FZ CZ PZ F4 C4 P4 O2 F8 T4 T6 FC2 FC6 "
    "CP2 CP6 F10"
).split()
NEVER_TRAINED = (  # noqa: SIM905
    "AF3 AF4 C1 C2 C5 C6 CB1 CB2 CP3 CP4 CPZ F1 F2 F5 F6 FC3 FC4 FCZ FPZ FT7 FT8 OZ P1 P2 P5 "
    "P6 P7 P8 PO3 PO4 PO5 PO6 PO7 PO8 POZ T7 T8 TP7 TP8"
).split()
ROW_NAMES = sorted([*TCP, *SIENA, *NEVER_TRAINED])


def decoder_rows(positions: np.ndarray, bipolar: np.ndarray) -> np.ndarray:
    """Return the row of the nearest pretrained channel of the same kind, for (..., 3) places."""
    rows, places, is_pair = _pretrained()
    distances = np.square(positions[..., None, :] - places).sum(-1)
    return rows[np.where(bipolar[..., None] == is_pair, distances, np.inf).argmin(-1)]


@cache
def _pretrained() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    names = [*TCP, *SIENA]
    ends = [[SYNONYMS.get(e, e) for e in name.split("-")] for name in names]
    places = [np.mean([template()[e] for e in pair], axis=0) for pair in ends]
    rows = [ROW_NAMES.index(name) for name in names]
    return np.array(rows), np.array(places, np.float32), np.isin(names, TCP)

"""Which channels are candidates for the model, by type, ``picks`` and bads."""

from collections import Counter
from collections.abc import Sequence

import mne
import numpy as np

from ..utils.checks import listing

Picks = str | slice | Sequence[str] | Sequence[int] | np.ndarray | None

# Amplifiers and converters give scalp EEG these types; no other type can be EEG.
_MAY_BE_EEG = {"eeg", "csd", "misc", "eog", "emg", "ecg", "bio"}


def pick_candidates(info: mne.Info, picks: Picks) -> tuple[list[str], dict[str, str]]:
    """Return the names to place, and why each other channel is left out."""
    types = dict(zip(info["ch_names"], info.get_channel_types(), strict=True))
    if picks is None:
        picked, explicit = {name for name in types if types[name] == "eeg"}, False
    else:
        picked, explicit = _picked(info, picks)
    left_out = {}
    for name, kind in types.items():
        if kind not in _MAY_BE_EEG or (picks is None and name not in picked):
            left_out[name] = f"type {kind}"
        elif name not in picked:
            left_out[name] = "not picked"
        elif name in info["bads"] and not explicit:
            left_out[name] = "marked bad"
    candidates = [name for name in types if name not in left_out]
    if candidates:
        return candidates, left_out
    if "marked bad" in left_out.values():
        raise ValueError("Every EEG channel is marked bad. Take some out of info['bads'].")
    counts = ", ".join(f"{n} {kind}" for kind, n in Counter(types.values()).items())
    which = "The data have" if picks is None else f"picks={picks!r} selects"
    raise ValueError(
        f"{which} no EEG channel (the types are: {counts}). LUNA is a model of scalp EEG, "
        "not of MEG, iEEG or fNIRS. If EEG channels have the wrong type, name them in "
        "picks= or correct them with inst.set_channel_types()."
    )


def _picked(info: mne.Info, picks: Picks) -> tuple[set[str], bool]:
    """Return the picked names, and whether they were given one by one, as MNE asks of bads."""
    items = [] if isinstance(picks, slice) else np.atleast_1d(np.asarray(picks)).tolist()
    words = [item for item in items if isinstance(item, str)]
    kinds = {*mne.io.get_channel_type_constants(), "all", "data", "meg", "fnirs"}
    by_type = bool(words) and set(words) <= kinds
    if not by_type and (absent := [w for w in words if w not in info["ch_names"]]):
        raise ValueError(
            f"picks names {listing(absent)}, which the data lack. Choose among "
            f"{listing(info['ch_names'])}."
        )
    groups = mne.channel_indices_by_type(info, picks).values()
    return {info["ch_names"][i] for group in groups for i in group}, not by_type

"""Tables of electrode positions: LUNA's template, and montages as users give them."""

from collections.abc import Collection, Mapping
from functools import cache

import mne
import numpy as np
from numpy.typing import ArrayLike

from ..utils.checks import listing

TEMPLATE = "colin27_1005"
# Names for one place, or for a place that the template calls otherwise.
SYNONYMS = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8", "T1": "FT9", "T2": "FT10"}
SYNONYMS |= {"CB1": "POO7", "CB2": "POO8", "O9": "I1", "O10": "I2"}

type Montage = mne.channels.DigMontage | str | Mapping[str, ArrayLike]
Positions = Mapping[str, np.ndarray]


@cache
def template() -> Positions:
    """Return the positions that LUNA was trained with, by upper-case name."""
    return {name.upper(): xyz for name, xyz in builtin_positions(TEMPLATE).items()}


def spelled(electrode: str) -> str:
    """Return an upper-case electrode or pair as it is usually written, such as Fp1-Fz."""
    usual = {name.upper(): name for name in builtin_positions(TEMPLATE)}
    return "-".join(usual.get(part, part) for part in electrode.split("-"))


@cache
def builtin_positions(name: str) -> Positions:
    """Return the head-frame positions of one of MNE's montages."""
    try:  # stored estimators and runs may have the name from before MNE changed it
        montage = mne.channels.make_standard_montage(name.replace("standard_", "colin27_"))
    except ValueError:
        raise ValueError(
            f"montage={name!r} is not one of MNE's montages: "
            f"{listing(mne.channels.get_builtin_montages(), 99)}. For a file of positions, "
            "pass mne.channels.read_custom_montage(fname)."
        ) from None
    return _in_head_frame(montage)


def montage_positions(montage: Montage) -> Positions:
    """Return the positions that a ``montage=`` argument holds."""
    if isinstance(montage, str):
        return builtin_positions(montage)
    if isinstance(montage, mne.channels.DigMontage):
        return _in_head_frame(montage)
    if not isinstance(montage, Mapping):
        raise TypeError(
            "montage must be a DigMontage, the name of one of MNE's montages, or a dict of "
            f"channel names to positions, got {type(montage).__name__}."
        )
    positions = {str(name): np.asarray(xyz) for name, xyz in montage.items()}
    for name, xyz in positions.items():
        if xyz.shape != (3,) or xyz.dtype.kind not in "iuf":
            raise ValueError(f"montage[{name!r}] must be (x, y, z) in metres, got {xyz}.")
    return present(positions)


def plain_montage(montage: Montage | None) -> str | dict[str, list[float]] | None:
    """Check a ``montage=`` argument, and return one like it that JSON can hold."""
    if montage is None:
        return None
    positions = montage_positions(montage)
    plain = {name: xyz.tolist() for name, xyz in positions.items()}
    return montage if isinstance(montage, str) else plain


def present(positions: Positions) -> Positions:
    """Drop the entries that stand for no position: NaN, or all zero."""
    table = np.array(list(positions.values()), float).reshape(-1, 3)
    known = np.isfinite(table).all(1) & table.any(1)
    return {name: xyz for name, xyz, ok in zip(positions, table, known, strict=True) if ok}


def matching_montages(names: Collection[str]) -> list[str]:
    """Return MNE's numbered montages that have these names, likeliest first."""
    misfits = {}
    for montage, electrodes in _numbered_montages().items():
        found = {name.strip().upper() for name in names}
        if "CZ" in electrodes:
            vertex = {name.upper() for name in _vertex_names(len(electrodes))}
            found = {"CZ" if name in vertex else name for name in found}
        if len(electrodes & found) >= 0.8 * max(len(electrodes), len(found)):
            misfits[montage] = len(electrodes ^ found)
    best = [name for name in misfits if misfits[name] == min(misfits.values())]
    return sorted(best, key=lambda name: name.startswith("EGI"))  # the older net last


def with_vertex_names(positions: Positions) -> Positions:
    """Add EGI's names for its reference, which MNE's montages call Cz."""
    if "Cz" not in positions or f"E{len(positions) - 1}" not in positions:
        return positions
    return {**dict.fromkeys(_vertex_names(len(positions)), positions["Cz"]), **positions}


def _vertex_names(n_electrodes: int) -> tuple[str, ...]:
    return f"E{n_electrodes}", "VREF", "Vertex Reference"


@cache
def _numbered_montages() -> dict[str, set[str]]:
    """Return the electrodes of each montage that can be told by its vendor's numbering."""
    found = {}
    for name in mne.channels.get_builtin_montages():
        if name.startswith(("biosemi", "GSN", "EGI")):
            electrodes = mne.channels.make_standard_montage(name).ch_names
            if "Pz" not in electrodes:
                found[name] = {electrode.upper() for electrode in electrodes}
    return found


def _in_head_frame(montage: mne.channels.DigMontage) -> Positions:
    names = list(present(montage.get_positions()["ch_pos"]))
    if not names:
        return {}
    info = mne.create_info(names, 1.0, "eeg").set_montage(montage, verbose="error")
    return {ch["ch_name"]: ch["loc"][:3] for ch in info["chs"]}

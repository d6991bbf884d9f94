"""Applying what the sidecars of a BIDS recording say.

mne-bids' reader is not used: it puts lock files into the dataset, takes EEG typed ``n/a`` for
``misc``, and replaces the file's own BAD annotations.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import mne
import numpy as np

from ..channels.montages import matching_montages
from ..channels.names import read_labels, squashed
from ..utils.checks import listing
from ..utils.logs import warn
from ..windows import Instance
from ..windows.edf_header import set_missing_units
from .tables import MISSING, Row, number, read_json, read_table

_BIDS_TYPES = {
    **dict.fromkeys(["EOG", "HEOG", "VEOG"], "eog"),
    **dict.fromkeys(["ECG", "EKG"], "ecg"),
    **dict.fromkeys(["TRIG", "STIM"], "stim"),
    **{kind: kind.lower() for kind in ("EEG", "EMG", "RESP", "ECOG", "SEEG", "DBS")},
}
_UNTYPED = {"", "UNKNOWN"}
# Frames whose x axis points to the nose, and y to the left.
_NOSE_FIRST = re.compile(r"\b(CTF|EEGLAB|4DBTI|KITYOKOGAWA|ALS)\b")
_RIGHT_FIRST = re.compile(r"CAPTRAK|NEUROMAG|ITAB|MNI|ACPC|TALAIRACH|FSAVERAGE|ICBM|\bRAS\b")


def of_kind(sidecars: Sequence[Path], kind: str) -> list[Path]:
    """Return those whose names end in this way, the most specific last."""
    return [path for path in sidecars if path.name.lower().endswith(kind)]


def apply_sidecars(raw: Instance, sidecars: Sequence[Path]) -> None:
    """Set the mains frequency, the channels' types, the bads and the positions."""
    paths = of_kind(sidecars, "eeg.json")
    about = {key: value for path in paths for key, value in read_json(path).items()}
    if str(about.get("recordingtype")).lower() == "epoched" and isinstance(raw, mne.io.BaseRaw):
        _mark_epochs(
            raw, number(paths[-1], {"EpochLength": str(about.get("epochlength"))}, "EpochLength")
        )
    mains = str(about.get("powerlinefrequency")).lower().removesuffix("hz").strip()
    if mains not in MISSING:
        column = "PowerLineFrequency"
        raw.info["line_freq"] = number(paths[-1], {column: mains}, column)
    for path in of_kind(sidecars, "channels.tsv")[-1:]:
        _apply_channels(raw, path)
    for path in of_kind(sidecars, "electrodes.tsv")[-1:]:
        _apply_electrodes(raw, path, of_kind(sidecars, "coordsystem.json"))


def _mark_epochs(raw: mne.io.BaseRaw, seconds: float) -> None:
    """Put joins between the epochs in a format that has none of its own."""
    if not seconds * raw.info["sfreq"] >= 1:
        raise ValueError("It is cut into epochs, but its eeg.json gives no EpochLength. Add that.")
    size = round(seconds * raw.info["sfreq"])
    size += bool(raw.n_times % size and not raw.n_times % (size + 1))  # MNE's closing sample
    joins = raw.first_time + np.arange(size, raw.n_times, size) / raw.info["sfreq"]
    raw.annotations.append(joins, np.zeros(len(joins)), ["EDGE boundary"] * len(joins))


def _may_be_one(name: str, other: str) -> bool:
    """Whether two names differ only as MNE and converters change them."""
    first, second = (read_labels((text,))[text].electrodes[:1] for text in (name, other))
    if first and second:
        return first == second
    return squashed(name) in squashed(other) or squashed(other) in squashed(name)


def _by_channel(raw: Instance, rows: list[Row]) -> dict[str, Row]:
    """Match rows to channels by name, exactly or else without case and punctuation."""
    exact, loose = {r["name"]: r for r in rows}, {squashed(r["name"]): r for r in rows}
    matches = {name: exact.get(name) or loose.get(squashed(name)) for name in raw.ch_names}
    return {name: row for name, row in matches.items() if row}


def _apply_channels(raw: Instance, path: Path) -> None:
    table = read_table(path, ["name", "type"])
    if not table:
        raise ValueError(f"{path} lists no channel. Fill it in, or delete it.")
    rows = _by_channel(raw, table)
    strangers = [row["name"] for row in table if row not in rows.values()]
    if strangers and len(rows) < len(raw.ch_names):
        # MNE adds suffixes to duplicates and strips prefixes; BIDS keeps the file's order.
        in_order = dict(zip(raw.ch_names, table, strict=False))
        agree = (
            rows[n] is r if n in rows else _may_be_one(n, r["name"]) for n, r in in_order.items()
        )
        if len(table) != len(raw.ch_names) or not all(agree):
            unlisted = [name for name in raw.ch_names if name not in rows]
            raise ValueError(
                f"{path.name} lists {listing(strangers, 4)}, but the file has "
                f"{listing(unlisted, 4)}. Make the names agree."
            )
        rows = in_order
    kinds = {name: squashed(row["type"]) for name, row in rows.items()}
    has_eeg = "EEG" in kinds.values()
    types = {}
    for name, kind in kinds.items():
        if not has_eeg and kind in {*_UNTYPED, "MISC", "OTHER"}:
            types[name] = "eeg"  # this is an EEG file: names will tell which channels are
        elif kind not in _UNTYPED:
            types[name] = _BIDS_TYPES.get(kind, "misc")
    current = dict(zip(raw.ch_names, raw.get_channel_types(), strict=True))
    if changed := {name: kind for name, kind in types.items() if kind != current[name]}:
        raw.set_channel_types(changed, on_unit_change="ignore")
    if isinstance(raw, mne.io.BaseRaw):
        scalp = [name for name, kind in (current | types).items() if kind == "eeg" and name in rows]
        set_missing_units(raw, {name: rows[name].get("units", "") for name in scalp})
    bads = [name for name, row in rows.items() if squashed(row.get("status", "")) == "BAD"]
    raw.info["bads"] = list(dict.fromkeys([*raw.info["bads"], *bads]))


def _apply_electrodes(raw: Instance, path: Path, frames: list[Path]) -> None:
    rows = _by_channel(raw, read_table(path, ["name", "x", "y", "z"]))
    positions = {name: [number(path, row, axis) for axis in "xyz"] for name, row in rows.items()}
    if not np.isfinite(list(positions.values())).any():
        return
    space = re.findall(r"space-[^_]+", path.name)
    frames = [f for f in frames if re.findall(r"space-[^_]+", f.name) in (space, [])]
    frame = read_json(frames[-1]) if frames else {}
    system = str(frame.get("eegcoordinatesystem")).upper()
    if system == "OTHER":
        system = str(frame.get("eegcoordinatesystemdescription")).upper()
    n_named = sum(bool(label.electrodes) for label in read_labels(tuple(rows)).values())
    is_known = _NOSE_FIRST.search(system) or _RIGHT_FIRST.search(system)
    if not (is_known or 2 * n_named > len(rows) or matching_montages(rows)):
        warn(
            f"Neither a coordsystem.json nor the names tell which way the positions in {path.name} "
            "face. They are taken as x to the right ear and y to the nose; check that."
        )
    unit = {"mm": 1e-3, "cm": 1e-2}.get(str(frame.get("eegcoordinateunits")).lower(), 1.0)
    for ch in raw.info["chs"]:
        x, y, z = unit * np.array(positions.get(ch["ch_name"], [np.nan] * 3))
        ch["loc"][:3] = (-y, x, z) if _NOSE_FIRST.search(system) else (x, y, z)

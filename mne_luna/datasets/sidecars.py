"""Opening a BIDS recording with what its sidecars say.

mne-bids' reader is not used: it puts lock files into the dataset, takes EEG typed ``n/a`` for
``misc``, and replaces the file's own BAD annotations.
"""

import re
from pathlib import Path

import mne
import numpy as np

from ..inputs.annotations import JOIN, is_bad
from ..inputs.names import squashed
from ..utils.checks import listing
from ..utils.tables import MISSING, Row, number, read_json, read_table
from .bids import EXTENSIONS, BidsFile, plain_label
from .events import row_names

_BIDS_TYPES = {
    **dict.fromkeys(["EOG", "HEOG", "VEOG"], "eog"),
    **dict.fromkeys(["ECG", "EKG"], "ecg"),
    **dict.fromkeys(["TRIG", "STIM"], "stim"),
    **{kind: kind.lower() for kind in ("EEG", "EMG", "RESP", "ECOG", "SEEG", "DBS")},
}
_UNTYPED = {"", "UNKNOWN"}
# Frames whose x axis points to the nose, and y to the left.
_NOSE_FIRST = re.compile(r"\b(CTF|EEGLAB|4DBTI|KITYOKOGAWA|ALS)\b")


def read_recording(file: BidsFile) -> mne.io.BaseRaw:
    """Return the Raw with channel types, bads, positions, mains frequency and BAD spans."""
    if plain_label(file.path.name.partition("_")[0]) != plain_label(file.subject):
        raise ValueError(f"It lies in the folder of sub-{file.subject}. Move or rename it.")
    if file.path.suffix.lower() not in EXTENSIONS:
        raise ValueError(f"It has no header or data file that MNE reads ({', '.join(EXTENSIONS)}).")
    for path in [*file.parts, *file.sidecars_of()]:
        if path.is_symlink() and not path.exists():
            raise FileNotFoundError(
                f"{path.name} is a link to content that is not here. Fetch it, for example "
                "with 'datalad get'."
            )
    about = {k: v for path in file.sidecars_of("eeg.json") for k, v in read_json(path).items()}
    if str(about.get("recordingtype")).lower() == "epoched":
        raise ValueError("The recording is cut into epochs; only continuous data are read.")
    raw = mne.io.read_raw(file.path)
    mains = str(about.get("powerlinefrequency")).lower().removesuffix("hz").strip()
    if mains not in MISSING:
        column = "PowerLineFrequency"
        raw.info["line_freq"] = number(file.sidecars_of("eeg.json")[-1], {column: mains}, column)
    for path in file.sidecars_of("channels.tsv")[-1:]:
        _apply_channels(raw, path)
    for path in file.sidecars_of("electrodes.tsv")[-1:]:
        _apply_electrodes(raw, path, file.sidecars_of("coordsystem.json"))
    for path in file.sidecars_of("events.tsv")[-1:]:
        _apply_damage(raw, path)
    return raw


def _by_channel(raw: mne.io.BaseRaw, rows: list[Row]) -> dict[str, Row]:
    """Match rows to channels by name, exactly or else without case and punctuation."""
    exact, loose = {r["name"]: r for r in rows}, {squashed(r["name"]): r for r in rows}
    matches = {name: exact.get(name) or loose.get(squashed(name)) for name in raw.ch_names}
    return {name: row for name, row in matches.items() if row}


def _apply_channels(raw: mne.io.BaseRaw, path: Path) -> None:
    table = read_table(path, ["name", "type"])
    if not table:
        raise ValueError(f"{path} lists no channel. Fill it in, or delete it.")
    rows = _by_channel(raw, table)
    strangers = [row["name"] for row in table if row not in rows.values()]
    if strangers and len(rows) < len(raw.ch_names):
        # MNE adds suffixes to duplicates and strips prefixes; BIDS keeps the file's order.
        in_order = dict(zip(raw.ch_names, table, strict=False))
        if len(table) != len(raw.ch_names) or any(in_order[n] is not rows[n] for n in rows):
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
    bads = [name for name, row in rows.items() if squashed(row.get("status", "")) == "BAD"]
    raw.info["bads"] = list(dict.fromkeys([*raw.info["bads"], *bads]))


def _apply_electrodes(raw: mne.io.BaseRaw, path: Path, frames: list[Path]) -> None:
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
    unit = {"mm": 1e-3, "cm": 1e-2}.get(str(frame.get("eegcoordinateunits")).lower(), 1.0)
    for ch in raw.info["chs"]:
        x, y, z = unit * np.array(positions.get(ch["ch_name"], [np.nan] * 3))
        ch["loc"][:3] = (-y, x, z) if _NOSE_FIRST.search(system) else (x, y, z)


def _apply_damage(raw: mne.io.BaseRaw, path: Path) -> None:
    """Annotate the events that mark bad spans and joins."""
    marks = [
        (number(path, row, "onset"), np.nan_to_num(number(path, row, "duration")), text)
        for row in read_table(path, ["onset"])
        for text in row_names(row)
        if is_bad(text) or JOIN.fullmatch(text)
    ]
    if marks:
        onsets, durations, texts = zip(*marks, strict=True)
        if np.isnan(onsets).any():
            raise ValueError(f"{path} marks a bad span that has no onset. Give it one.")
        raw.annotations.append(np.add(onsets, raw.first_time), durations, texts)

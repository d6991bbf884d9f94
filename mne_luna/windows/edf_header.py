"""What an EDF or BDF file says beyond MNE's ``info``: each channel's band and unit, and pauses.

Nothing public gives these, so this module looks at the header that MNE's reader keeps.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import mne
import numpy as np

Mark = tuple[float, float, str]  # an annotation's onset, duration and text

# A list of annotations: its onset, perhaps a duration, and texts that each end in byte 20.
_TAL = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d+\.?\d*))?\x14([^\0]*)")
_VOLTS = {"v": 1.0, "mv": 1e-3, "uv": 1e-6, "μv": 1e-6, "microv": 1e-6, "nv": 1e-9}


class Pauses(NamedTuple):
    """When each unbroken part of a recording starts, in its samples and on its clock."""

    stored: np.ndarray
    clock: np.ndarray
    marks: list[Mark]  # on the clock

    def to_stored(self, times: Any) -> np.ndarray:
        """Convert times on the clock; one during a pause comes to lie on the join."""
        part = (np.searchsorted(self.clock, times, "right") - 1).clip(0)
        ends = np.r_[self.stored[1:], np.inf]
        return np.minimum(times - self.clock[part] + self.stored[part], ends[part])


def read_pauses(header: Mapping[str, Any], path: Path | None) -> Pauses | None:
    """Return the pauses of a file, if it has any."""
    if not (len(header.get("tal_idx", ())) and path and path.is_file()):
        return None
    if np.fromfile(path, "S5", 1, offset=192)[0] not in (b"EDF+D", b"BDF+D"):
        return None
    edges = np.r_[0, np.cumsum(header["n_samps"])] * header["dtype_byte"]
    shape, length = (header["n_records"], edges[-1]), header["record_length"][0]
    starts, marks = [], []
    for record in np.memmap(path, np.uint8, "r", header["data_offset"], shape):
        own = (record[edges[i] : edges[i + 1]].tobytes() for i in header["tal_idx"])
        if not (found := _TAL.findall(b"\0".join(own))):
            raise ValueError(
                f"{path.name} is EDF+D, but one of its records has no timestamp. Export it again "
                "as EDF+C."
            )
        starts.append(float(found[0][0]))
        for onset, duration, texts in found:
            times = float(onset) - starts[0], float(duration or 0)
            marks += [(*times, _decoded(text)) for text in texts.split(b"\x14") if text]
    pauses = np.diff(starts) - length
    if pauses.min(initial=0) < -(sample := length / header["max_samp"]):
        raise ValueError(f"The records of {path.name} overlap in time. Export it again as EDF+C.")
    firsts = np.r_[0, np.flatnonzero(pauses > sample) + 1]
    clock = np.take(starts, firsts) - starts[0]
    return Pauses(firsts * length, clock, marks) if len(firsts) > 1 else None


def true_annotations(raw: mne.io.BaseRaw) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the starts, ends and texts of a Raw's annotations on the axis of ``raw.times``.

    MNE closes the pauses of an EDF+D file but leaves its annotations on the clock. Those are
    moved to their samples here, and each pause gets a join.
    """
    (starts, ends), texts = raw.get_annotation_spans(), list(raw.annotations.description)
    starts, ends, sfreq = np.array(starts, float), np.array(ends, float), raw.info["sfreq"]
    lengths = (raw._last_samps - raw._first_samps + 1) / sfreq
    begins = np.cumsum(lengths) - lengths
    files = zip(raw._raw_extras, raw.filenames, raw._first_samps, begins, lengths, strict=False)
    for header, path, first, begin, length in files:
        if (pauses := read_pauses(header or {}, path)) is None:
            continue
        shift, marks = begin - first / sfreq, pauses.marks
        # Cropping and MNE's reader cut annotations by their false times, so all are taken anew.
        own = {(round(max(begin, onset + shift), 3), text) for onset, _, text in marks}
        kept = [i for i, text in enumerate(texts) if (round(starts[i], 3), text) not in own]
        spans = pauses.to_stored(np.reshape([(a, a + b) for a, b, _ in marks], (-1, 2)))
        spans = np.vstack([spans, pauses.stored[1:, None].repeat(2, 1)]) + shift
        names = [text for *_, text in marks] + ["EDGE boundary"] * len(pauses.stored[1:])
        inside = np.flatnonzero((spans[:, 1] >= begin) & (spans[:, 0] < begin + length))
        spans = spans[inside].clip(begin, begin + length)
        starts, ends = np.r_[starts[kept], spans[:, 0]], np.r_[ends[kept], spans[:, 1]]
        texts = [texts[i] for i in kept] + [names[i] for i in inside]
    return starts, ends, texts


def recorded_band(inst: Any, picks: np.ndarray) -> tuple[float, float] | None:
    """Return the band of some channels, if their EDF header is at hand."""
    low, high = inst.info["highpass"] or 0.0, inst.info["lowpass"] or np.inf
    raw = inst if isinstance(inst, mne.io.BaseRaw) else getattr(inst, "_raw", None)
    if not (isinstance(raw, mne.io.BaseRaw) and {*inst.ch_names} <= {*raw.ch_names}):
        return None
    bands = []
    for header, rows in _headers(raw, [inst.ch_names[i] for i in picks]):
        signals = header["sel"][rows]
        lows, highs = (_edges(header, key) for key in ("highpass", "lowpass"))
        sfreq = header["n_samps"][signals].min() / header["record_length"][0]
        # An edge that no channel has in the header is from a filter that was applied since.
        own_low = max(lows[signals].max(), 0 if low in lows else low)
        own_highs = [*filter(None, highs[signals]), np.inf if high in highs else high]
        own_high = min(*own_highs, 0.95 * sfreq / 2)
        bands.append((own_low, own_high) if own_low < own_high else (0, 0.95 * sfreq / 2))
    return (max(b[0] for b in bands), min(b[1] for b in bands)) if bands else None


def set_missing_units(raw: mne.io.BaseRaw, units: Mapping[str, str]) -> None:
    """Scale the channels whose unit MNE could not read from the header, and so took for volts."""
    volts = {name: _VOLTS[u.casefold()] for name, u in units.items() if u.casefold() in _VOLTS}
    for header, rows in _headers(raw, list(volts)):
        for name, row in zip(volts, rows, strict=True):
            if header["units"][row] == 1 and raw._orig_units.get(name) != "V":
                header["units"][row] = volts[name]
                if raw.preload:
                    raw[[name], :] = raw.get_data([name]) * volts[name]


def _headers(raw: mne.io.BaseRaw, names: list[str]) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield the header of each EDF file behind a Raw, with the places of some channels in it."""
    index = {name: i for i, name in enumerate(raw.ch_names)}
    picks = [index[name] for name in names]
    for header, rows in zip(raw._raw_extras, raw._read_picks, strict=False):
        if header and "stored" in header:
            yield from _headers(header["stored"], names)
        elif header and "max_samp" in header and (rows[picks] < len(header["sel"])).all():
            yield header, rows[picks]


def _edges(header: Mapping[str, Any], key: str) -> np.ndarray:
    """Return a filter's edge for every signal in the file; 0 where there is none."""
    found = [re.fullmatch(r"\d*\.?\d+", str(text)) for text in header.get(key, ())]
    edges = [float(match[0]) if match else 0.0 for match in found]
    return np.pad(edges, (0, len(header["n_samps"]) - len(edges)))


def _decoded(text: bytes) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError:  # against the standard, but common
        return text.decode("latin-1")

"""Epochs and Evoked as windows: one each, at its own length."""

import copy
from typing import TYPE_CHECKING, Self

import mne
import numpy as np

from ..model.config import PATCH_SECONDS, SFREQ
from ..utils.helpers import chunks
from .base import Windows, find_flat, is_finite
from .batch import Batch
from .edf import slow_channels

if TYPE_CHECKING:
    from .windowing import Windowing

BLOCK_SAMPLES = 2**20


class ShortEpochsError(ValueError):
    """Epochs lack a high-pass whose filter is longer than they are."""

    def __init__(self, edge: float, passband: object) -> None:
        super().__init__(edge, passband)
        self.edge = edge

    def __str__(self) -> str:
        return (
            f"The other data, or the training data, have the passband {self.args[1]}, but these "
            "epochs lack that high-pass and are too short to filter. Call "
            f"raw.filter({self.edge:.3g}, None) on every recording before epoching."
        )


class EpochWindows(Windows[np.ndarray]):
    """The epochs that survive rejection, in their order; whole, or a ``window`` from ``tmin``."""

    def __init__(self, inst: mne.BaseEpochs | mne.Evoked, options: "Windowing") -> None:
        seconds, tmin = options.window or _length(inst), options.tmin
        super().__init__(inst, options, seconds, continuous=False)
        if self.filter.highpass and self.filter.band_seconds > seconds:
            raise ShortEpochsError(self.filter.highpass, options.passband)
        first = 0 if tmin is None else max(0, round((tmin - inst.times[0]) * self.sfreq))
        self._times = slice(first, first + round(seconds * self.sfreq))
        self.tmin = float(inst.times[first])
        self.inst = inst
        self.onsets = np.zeros(1)
        if isinstance(inst, mne.BaseEpochs):
            if _has_slow_channels(inst, self.derivation.inputs):
                raise ValueError(
                    "These Epochs come from an EDF file whose EEG is sampled more slowly than "
                    "its other channels, and MNE misreads pieces of such a file. Read it with "
                    "preload=True, or with include= naming only the EEG."
                )
            self.inst = epochs = surviving(inst)
            self.events, self.event_id = epochs.events.copy(), dict(epochs.event_id)
            self.metadata = None if epochs.metadata is None else epochs.metadata.copy()
            self.onsets = event_times(epochs)
        self._plan(np.arange(len(self)))

    def only(self, rows: np.ndarray) -> Self:
        """Return the same windows, with just some of them planned."""
        some = copy.copy(self)
        some._plan(rows)
        return some

    def identity(self) -> tuple[object, ...]:
        """Return all that is done to an epoch's samples, as plain values."""
        derivation = self.picks.tolist(), self.derivation.averaged, self.derivation.sums
        return self.describe(), derivation, self._times, len(self.inst.times)

    def prepare(self, block: np.ndarray) -> Batch:
        data = self._read(block)
        if (finite := is_finite(data)) is not None:
            epoch, channel, _ = np.argwhere(~finite)[0]
            raise ValueError(
                f"Epoch {block[epoch]} has NaN or infinite values in channel "
                f"{self.derivation.inputs[channel]!r}. Drop the epoch with epochs.drop(), or "
                "add the channel to info['bads']."
            )
        length = round(self.n_recorded * self.sfreq / SFREQ)
        data, flat = self._derive(data, lambda x: find_flat(x[..., :length]))
        if self.meter:
            self.meter.note_hum(block, data)
        signals = self.filter(data.reshape(-1, data.shape[-1]), 0, self.n_recorded, self.transform)
        return self._batch(block, signals.reshape(*flat.shape, -1), flat)

    def excerpt(self, picks: np.ndarray) -> np.ndarray:
        return np.hstack(list(self._read_channels(self.blocks[0][:4], picks)))

    def _plan(self, rows: np.ndarray) -> None:
        size = max(1, BLOCK_SAMPLES // (len(self.picks) * len(self.inst.times)))
        self.n_planned, self.blocks = len(rows), chunks(rows, size)

    def _read(self, block: np.ndarray) -> np.ndarray:
        return self._read_channels(block, self.picks)

    def _read_channels(self, block: np.ndarray, picks: np.ndarray) -> np.ndarray:
        if isinstance(self.inst, mne.Evoked):
            return self.inst.data[None, picks, self._times]
        if self.inst.preload:
            data = self.inst.get_data(copy=False, verbose=False)
            return data[block[:, None], picks, self._times]
        with self._reading:
            return self.inst.get_data(picks, block, copy=True, verbose=False)[..., self._times]


def event_times(epochs: mne.BaseEpochs) -> np.ndarray:
    """Return the time of each event in its Raw, with ``first_time``."""
    # Events count the Raw's samples, also after resampling; MNE has no public name for that rate.
    return epochs.events[:, 0] / float(np.squeeze(epochs._raw_sfreq))


def surviving(epochs: mne.BaseEpochs, *, load: bool = False) -> mne.BaseEpochs:
    """Return the epochs that rejection leaves, without touching those given."""
    if not epochs.preload and len(epochs.events):
        load = load and not _has_slow_channels(epochs, epochs.ch_names)
        epochs = epochs.copy().load_data() if load else epochs.copy().drop_bad()
    if not len(epochs.events):
        raise ValueError(
            "The Epochs are empty. If rejection dropped them all, epochs.drop_log says "
            "why: relax reject=, or mark bad channels."
        )
    return epochs


def _length(inst: mne.BaseEpochs | mne.Evoked) -> float:
    """Return the seconds in an epoch, without a closing sample that would open another patch."""
    seconds, period = len(inst.times) / inst.info["sfreq"], 1 / inst.info["sfreq"]
    rest = seconds % PATCH_SECONDS
    return round(seconds - rest, 9) if rest < min(1.5 * period, seconds) else seconds


def _has_slow_channels(epochs: mne.BaseEpochs, names: list[str]) -> bool:
    raw = None if epochs.preload else epochs._raw
    return isinstance(raw, mne.io.BaseRaw) and bool(slow_channels(raw, names))

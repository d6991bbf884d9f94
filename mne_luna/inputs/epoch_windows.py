"""Epochs and Evoked as windows: one each, at its own length."""

import mne
import numpy as np

from ..model.config import SFREQ
from .edf import slow_channels
from .referencing import Derivation
from .windows import Batch, Windows, find_flat, is_finite, standardise

BLOCK_SAMPLES = 2**20


class EpochWindows(Windows[range]):
    """The epochs that survive rejection, in their order."""

    def __init__(self, inst: mne.BaseEpochs | mne.Evoked, derivation: Derivation) -> None:
        n_samples = round(len(inst.times) * SFREQ / inst.info["sfreq"])
        super().__init__(inst.info, derivation, n_samples, continuous=False)
        self.tmin = float(inst.times[0])
        self.inst = inst
        self.onsets = np.zeros(1)
        if isinstance(inst, mne.BaseEpochs):
            self.inst = epochs = self._surviving(inst)
            self.events, self.event_id = epochs.events.copy(), dict(epochs.event_id)
            self.metadata = None if epochs.metadata is None else epochs.metadata.copy()
            # Events count the Raw's samples, also after resampling; MNE has no public name
            # for that rate.
            self.onsets = self.events[:, 0] / float(np.squeeze(epochs._raw_sfreq))
        self.n_planned = len(self)
        size = max(1, BLOCK_SAMPLES // (len(self.picks) * len(inst.times)))
        self.blocks = [range(len(self))[i : i + size] for i in range(0, len(self), size)]

    def prepare(self, block: range) -> Batch:
        data = self._read(block)
        if (finite := is_finite(data)) is not None:
            epoch, channel, _ = np.argwhere(~finite)[0]
            raise ValueError(
                f"Epoch {block[epoch]} has NaN or infinite values in channel "
                f"{self.derivation.inputs[channel]!r}. Drop the epoch with epochs.drop(), or "
                "add the channel to info['bads']."
            )
        length = round(self.n_samples * self.sfreq / SFREQ)
        data, flat = self._derive(data, lambda x: find_flat(x[..., :length]))
        signals = self.filter(data.reshape(-1, data.shape[-1]), 0, self.n_samples)
        signals = signals.reshape(*flat.shape, -1)
        return Batch(np.array(block), signals, standardise(signals, flat))

    def _read(self, block: range) -> np.ndarray:
        if isinstance(self.inst, mne.Evoked):
            return self.inst.data[None, self.picks]
        with self._reading:
            item = slice(block.start, block.stop)
            return self.inst.get_data(self.picks, item, copy=True, verbose=False)

    def _surviving(self, epochs: mne.BaseEpochs) -> mne.BaseEpochs:
        if not epochs.preload and len(epochs.events):
            if isinstance(epochs._raw, mne.io.BaseRaw) and slow_channels(
                epochs._raw, self.derivation.inputs
            ):
                raise ValueError(
                    "These Epochs come from an EDF file whose EEG is sampled more slowly than "
                    "its other channels, and MNE misreads pieces of such a file. Read it with "
                    "preload=True, or with include= naming only the EEG."
                )
            epochs = epochs.copy().drop_bad()
        if not len(epochs.events):
            raise ValueError(
                "The Epochs are empty. If rejection dropped them all, epochs.drop_log says "
                "why: relax reject=, or mark bad channels."
            )
        return epochs

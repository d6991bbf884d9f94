"""What the windows of continuous data and of epochs have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, Generic, TypeVar

import mne
import numpy as np
from mne.utils import logger

from ..model.config import PATCH_SAMPLES, PATCH_SECONDS, SFREQ
from ..utils.checks import listing
from .filtering import get_filter
from .passband import Band, plan_band
from .referencing import Derivation

MAX_SECONDS = 600
MAX_CHANNEL_SECONDS = 160_000
# Larger values are codes for missing data, and would overflow float32.
MAX_VALUE = 1e15

Block = TypeVar("Block")


class NoWindowError(ValueError):
    """A recording has no window that the model can take."""


@dataclass(frozen=True)
class Batch:
    """The usable windows of a block, ready for the model."""

    rows: np.ndarray  # their indices among the planned windows
    signals: np.ndarray  # (windows, channels, samples)
    scales: np.ndarray  # (windows, channels): what the z-score divided by; 0 if flat
    broken_channels: list[str] = field(default_factory=list)  # with non-finite samples

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> "Batch":
        """Concatenate the windows of one or more batches."""
        if len(batches) == 1:
            return batches[0]
        parts = zip(*((b.rows, b.signals, b.scales) for b in batches), strict=True)
        rows, signals, scales = map(np.concatenate, parts)
        return Batch(rows, signals, scales)


class Windows(ABC, Generic[Block]):
    """The windows of a recording, planned at once and prepared block by block.

    Blocks are small and independent: threads can prepare them in any order, and memory does
    not grow with the recording.
    """

    blocks: Sequence[Block]
    n_planned: int  # the windows in the blocks; annotations have ruled out the others
    onsets: np.ndarray
    events: np.ndarray | None = None
    event_id: dict[str, int] | None = None
    metadata: Any = None
    annotations: np.ndarray | None = None  # what covers the middle of each window
    tmin = 0.0

    def __init__(
        self,
        info: mne.Info,
        derivation: Derivation,
        seconds: float,
        passband: Band | None,
        *,
        continuous: bool,
    ) -> None:
        self.info, self.sfreq, self.seconds = info, float(info["sfreq"]), float(seconds)
        edges, self.passband = plan_band(info, passband, continuous=continuous)
        self.filter = get_filter(self.sfreq, info["line_freq"], edges, continuous=continuous)
        self.derivation = derivation
        index = {name: i for i, name in enumerate(info["ch_names"])}
        self.picks = np.array([index[name] for name in derivation.inputs])
        self.n_channels = len(derivation.sites)
        self.n_samples = _whole_patches(round(seconds * SFREQ), self.n_channels, continuous)
        self._reading = Lock()  # MNE's readers are not made for threads

    def __len__(self) -> int:
        return len(self.onsets)

    @abstractmethod
    def prepare(self, block: Block) -> Batch:
        """Read, filter, resample and standardise one of ``blocks``."""

    @abstractmethod
    def excerpt(self) -> np.ndarray:
        """Return a little of the recorded (channels, samples), to tell the reference by."""

    def describe(self) -> dict[str, Any]:
        """Return what is done to the signals, as plain values."""
        return {
            "sfreq": self.sfreq,
            "highpass": self.filter.highpass,
            "lowpass": self.filter.lowpass,
            "notches": list(self.filter.notches),
            "duration": self.n_samples / SFREQ,
        }

    def spans(self, edges: np.ndarray) -> np.ndarray:
        """Return the (n, 2) seconds from the onset between these patch indices."""
        return self.tmin + PATCH_SECONDS * np.column_stack([edges[:-1], edges[1:]])

    def close(self) -> None:
        """Free what reading needed."""

    def _derive(
        self, data: np.ndarray, flat_in: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's channels, and in which windows they are flat."""
        # Subtracting the average would bring a dead channel back to life.
        dead = self.derivation.averaged is not None and flat_in(data)
        data = self.derivation.apply(data)
        return data, flat_in(data) | dead


def is_finite(data: np.ndarray) -> np.ndarray | None:
    """Return which samples are usable numbers, or None if all are."""
    if np.iscomplexobj(data):
        raise ValueError("The data are complex. Pass the EEG from before apply_hilbert().")
    if data.min() > -MAX_VALUE and data.max() < MAX_VALUE:
        return None
    return np.abs(data) < MAX_VALUE


def find_flat(unfiltered: np.ndarray) -> np.ndarray:
    """Tell which of (..., channels, samples) vary by no more than rounding, in any unit."""
    high, low = unfiltered.max(-1), unfiltered.min(-1)
    level = np.maximum(high, -low)
    return high - low <= 1e-10 * np.maximum(level, np.median(level, -1, keepdims=True))


def standardise(signals: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """Z-score (windows, channels, samples) in place and return the scales; flat ones are 0."""
    signals -= signals.mean(-1, keepdims=True)
    std = np.sqrt(np.einsum("wcn,wcn->wc", signals, signals) / (signals.shape[-1] - 1))
    std[flat] = 0
    signals *= np.divide(1, std, out=np.zeros_like(std), where=std > 0)[..., None]
    return std


def why_skipped(broken_channels: Collection[str]) -> str:
    """Complete the sentence "The windows …"."""
    cause = f"hold NaN or infinity (in {listing(broken_channels)}) or " if broken_channels else ""
    return f"{cause}are flat in every channel"


def nothing_usable(broken_channels: Collection[str]) -> str:
    """Say why a recording gave no window."""
    return (
        f"No window is usable: they all {why_skipped(broken_channels)}. Check the data with "
        "raw.plot(), and add broken channels to raw.info['bads']."
    )


def check_length(n_samples: int, n_channels: int, what: str = "window") -> None:
    """Refuse a window that is shorter than a patch, or beyond the limits."""
    seconds = n_samples / SFREQ
    most = min(MAX_SECONDS, MAX_CHANNEL_SECONDS // n_channels)
    if n_samples < PATCH_SAMPLES:
        raise ValueError(
            f"Each {what} lasts {seconds:.3g} s, less than the model's patch of "
            f"{PATCH_SECONDS} s. Use a longer {what}."
        )
    if seconds >= most + PATCH_SECONDS:
        for_cap = f" for {n_channels} channels" * (most < MAX_SECONDS)
        raise ValueError(
            f"Each {what} lasts {seconds:g} s, but the limit{for_cap} is "
            f"{most} s. Use a shorter {what}: the model was trained on 5 s."
        )


def _whole_patches(n_samples: int, n_channels: int, continuous: bool) -> int:
    """Return how much of a window the model takes."""
    what = "window" if continuous else "epoch"
    check_length(n_samples, n_channels, what)
    if remainder := n_samples % PATCH_SAMPLES:
        logger.info(
            f"Dropping the last {1e3 * remainder / SFREQ:.0f} ms of each {what}, which is less "
            f"than a patch ({1e3 * PATCH_SECONDS:.0f} ms)"
        )
    return n_samples - remainder

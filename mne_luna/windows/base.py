"""What the windows of continuous data and of epochs have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from threading import Lock
from typing import TYPE_CHECKING, Any

import mne
import numpy as np
from mne.utils import logger

from ..channels import plan_channels
from ..model.config import PATCH_SAMPLES, PATCH_SECONDS, SFREQ, count_patches, remainder
from ..utils.checks import listing
from .batch import Batch, standardise
from .filtering import Transform, get_filter, through_spectrum
from .passband import held_band, plan_band
from .quality import Meter
from .timeline import Timeline

if TYPE_CHECKING:
    from .windowing import Windowing

MAX_SECONDS = 600
MAX_CHANNEL_SECONDS = 160_000
# Larger values are codes for missing data, and would overflow float32.
MAX_VALUE = 1e15
OTHER_UNIT = 400  # units differ by 1,000, and channels of one head by a few times


class NoWindowError(ValueError):
    """A recording has no window that the model can take."""


class UnitError(ValueError):
    """Signals are in another unit than a model relies on."""


class Windows[Block](ABC):
    """The windows of a recording, planned at once and prepared block by block.

    Blocks are small and independent: threads can prepare them in any order, and memory does
    not grow with the recording.
    """

    blocks: Sequence[Block]
    n_planned: int  # the windows in the blocks; annotations have ruled out the others
    onsets: np.ndarray
    events: Any = None  # MNE's, a row for each window
    event_id: dict[str, int] | None = None
    metadata: Any = None
    annotations: np.ndarray | None = None  # what covers the middle of each window
    tmin = 0.0
    meter: Meter | None = None  # which is shown each window, if anyone asks for their quality

    def __init__(
        self, inst: Any, options: "Windowing", seconds: float, *, continuous: bool
    ) -> None:
        info = inst.info
        self.info, self.sfreq, self.seconds = info, float(info["sfreq"]), float(seconds)
        self.channels, self.derivation = plan_channels(
            info, options.picks, options.montage, options.reference
        )
        index = {name: i for i, name in enumerate(info["ch_names"])}
        self.picks = np.array([index[name] for name in self.derivation.inputs])
        own = held_band(inst, self.picks)
        edges, self.passband = plan_band(self.sfreq, own, options.passband, continuous=continuous)
        self.filter = get_filter(self.sfreq, info["line_freq"], edges, continuous=continuous)
        self.transform: Transform = through_spectrum  # a runner may move that to its GPU
        what = "window" if continuous else "epoch"
        check_length(round(seconds * SFREQ), len(self.channels), what)
        self.n_recorded = round(seconds * SFREQ)  # the samples that are not filling
        if options.trim:
            self.n_recorded -= remainder(seconds)
        self.n_patches = count_patches(self.n_recorded / SFREQ)
        self._reading = Lock()  # MNE's readers are not made for threads
        self._broken: set[str] = set()  # channels in which samples were not finite

    def __len__(self) -> int:
        return len(self.onsets)

    @property
    def n_samples(self) -> int:
        """The length of a prepared window."""
        return self.n_patches * PATCH_SAMPLES

    @property
    def electrodes(self) -> Sequence[str]:
        """The electrode, or the pair, of each channel."""
        return self.derivation.electrodes

    def projection(self, given: mne.Info) -> np.ndarray:
        """Return the matrix from all given channels to the inputs, with any projectors they got."""
        identity = mne.EvokedArray(np.eye(given["nchan"]), given, verbose="error")
        if self.info["projs"] != given["projs"]:
            identity.apply_proj(verbose="error")
        return identity.data[self.picks]

    def batches(self, mapper: Callable[..., Iterable[Batch]] = map) -> Generator[Batch, None, None]:
        """Yield the usable windows of each block, of which there must be some; then close."""
        n_usable = 0
        with closing(self):
            for batch in mapper(self.prepare, self.blocks):
                n_usable += len(batch)
                yield batch
        broken = f"hold NaN or infinity (in {listing(sorted(self._broken))}) or "
        why = f"{broken * bool(self._broken)}are flat in every channel"
        if not n_usable:
            raise NoWindowError(
                f"No window is usable: they all {why}. Check the data with raw.plot(), and add "
                "broken channels to raw.info['bads']."
            )
        if n_usable < self.n_planned:
            logger.info(f"Skipped {self.n_planned - n_usable} windows that {why}")

    @abstractmethod
    def prepare(self, block: Block) -> Batch:
        """Read, filter, resample and standardise one of ``blocks``."""

    @abstractmethod
    def excerpt(self, picks: np.ndarray) -> np.ndarray:
        """Return some (channels, samples) as recorded, to tell the reference and the unit by."""

    def timeline(self, rows: np.ndarray) -> Timeline:
        """Return when some windows lie; unless they are of a Raw, each stands alone."""
        return Timeline(rows, self.onsets[rows], self.seconds)

    def describe(self) -> dict[str, Any]:
        """Return what is done to the signals, as plain values."""
        return {
            "sfreq": self.sfreq,
            "highpass": self.filter.highpass,
            "lowpass": self.filter.lowpass,
            "notches": list(self.filter.notches),
            "duration": self.n_recorded / SFREQ,
        }

    def setup(self) -> dict[str, list[str]]:
        """Return what could be told of the recording without looking at its signals."""
        info = self.info
        return {
            "sampling rate": [f"{self.sfreq:g}"],
            "filters": [
                f"{key} {info[key] or 0:g}" for key in ("highpass", "lowpass", "line_freq")
            ],
            "channels": [*info["ch_names"], *(f"bad {name}" for name in info["bads"])],
        }

    def spans(self, edges: np.ndarray) -> np.ndarray:
        """Return the (n, 2) seconds from the onset between these patch indices."""
        times = self.tmin + np.minimum(PATCH_SECONDS * edges, self.n_recorded / SFREQ)
        return np.column_stack([times[:-1], times[1:]])

    def check_units(self) -> None:
        """Refuse to subtract a channel from others if it is a thousand times their size."""
        if self.derivation.averaged is None and not self.derivation.sums:
            return
        with np.errstate(invalid="ignore"):
            sizes = np.median(np.abs(np.diff(self.excerpt(self.picks))), axis=1)
        usual = np.sort(sizes[sizes > 0])[(np.sum(sizes > 0) - 1) // 2 :][:1]
        if len(usual) and (odd := np.flatnonzero(sizes > OTHER_UNIT * usual)).size:
            self.close()
            raise ValueError(
                f"{self.derivation.inputs[odd[0]]!r} is {sizes[odd[0]] / usual[0]:.0e} times as "
                "large as the other channels, and re-referencing would spread it to them. "
                "Convert it to their unit, or mark it as bad."
            )

    def close(self) -> None:  # noqa: B027
        """Free what reading needed."""

    def _derive(
        self, data: np.ndarray, flat_in: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's channels, and in which windows they are flat."""
        # Subtracting the average would bring a dead channel back to life.
        dead = self.derivation.averaged is not None and flat_in(data)
        data = self.derivation.apply(data)
        return data, flat_in(data) | dead

    def _batch(self, rows: np.ndarray, signals: np.ndarray, flat: np.ndarray | None) -> Batch:
        """Fill the last patch with a mirror image, z-score, and give each window the layout."""
        if lacking := self.n_samples - signals.shape[-1]:
            signals = np.pad(signals, ((0, 0), (0, 0), (0, lacking)), "reflect")
        layout = self.channels.positions, self.derivation.bipolar
        positions, bipolar = (np.repeat(x[None], len(rows), 0) for x in layout)
        batch = Batch(rows, signals, standardise(signals, flat), positions, bipolar)
        if self.meter:
            self.meter.note_prepared(batch)
        return batch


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
        for_many = f" for {n_channels} channels" * (most < MAX_SECONDS)
        raise ValueError(
            f"Each {what} lasts {seconds:g} s, but the limit{for_many} is "
            f"{most} s. Use a shorter {what}: the model was trained on 5 s."
        )

"""The fixed columns that standard features have, whatever montage a recording comes in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...channels.montages import template
from ...dataset import WindowSet
from ...utils.checks import listing
from ...utils.logs import warn
from ...windows import Batch
from ...windows.base import UnitError

# Neighbours in a denser montage are averaged, which bounds the number of features.
MAX_COLUMNS, MAX_COVARIANCE_COLUMNS = 64, 32
SAME_PLACE = 0.03  # in metres; E7 of one montage is not E7 of another
OTHER_UNIT = 100  # units differ by 1,000, and heads by a few times
OTHER_GAIN = 4  # times beyond the range of training, where linear models answer only one way
_LEVEL_WINDOWS = 1024


@dataclass(frozen=True, eq=False)
class Layout:
    """The electrodes of the training data, and the size of their signals."""

    electrodes: list[str]
    positions: np.ndarray
    levels: tuple[float, float, float]  # a low, the usual and a high amplitude
    trained: frozenset[int] = frozenset()  # the electrodes that were fitted on, and not only tested
    n_usual: int = 1  # how many of them a training recording had

    @classmethod
    def of(cls, windows: WindowSet, *, is_used: bool) -> tuple["Layout", list[np.ndarray]]:
        """Return the layout of some windows, and where each recording's channels are in it."""
        places: dict[str, np.ndarray] = {}
        scales, each = [], max(3, _LEVEL_WINDOWS // len(windows.entries))
        for entry in windows.entries:
            rows = np.unique(np.linspace(0, entry.shape[0], each + 2)[1:-1].astype(int))
            scales.append(np.array([entry.read(row)[1] for row in rows]))
            own = zip(entry.conditions.electrodes, np.array(entry.read(0)[2]), strict=True)
            places = dict(own) | places
        levels = [_median(some, 1) for some in scales]
        medians = np.array([_median(some, 0) for some in levels])
        usual = np.quantile(medians[medians > 0], 0.5, method="lower") if any(medians) else 1.0
        alike = (levels[i] for i in np.flatnonzero(~_differ(medians, usual, usual)))
        known = np.concatenate([[usual], *alike])
        low, high = np.quantile(known[known > 0], [0.05, 0.95]).tolist()
        names = sorted(places)
        layout = cls(names, np.array([places[k] for k in names]), (low, float(usual), high))
        found = [layout.find(e.conditions.electrodes, e.read(0)[2]) for e in windows.entries]
        odd = [layout.in_another_unit(_median(some, 0)) for some in scales]
        if is_used and (n_odd := sum(map(any, odd))):
            warn(
                f"{n_odd} recordings have channels that are over {OTHER_UNIT} times as large or as "
                "small as usual. Those are left out of the standard features; check their unit."
            )
        return layout, [np.where(bad, -1, own) for own, bad in zip(found, odd, strict=True)]

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Layout":
        """Undo :meth:`to_dict`."""
        positions = np.array(stored["positions"], np.float32)
        known = frozenset(stored["trained"]), stored["n_usual"]
        return cls(stored["electrodes"], positions, tuple(stored["levels"]), *known)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that files store."""
        stored = {"electrodes": self.electrodes, "positions": self.positions.tolist()}
        return stored | {
            "levels": self.levels,
            "trained": sorted(self.trained),
            "n_usual": self.n_usual,
        }

    def find(self, electrodes: Sequence[str], positions: np.ndarray) -> np.ndarray:
        """Return the index of each of a recording's channels among ours, or -1."""
        own = {name: index for index, name in enumerate(self.electrodes)}
        found = np.array([own.get(name, -1) for name in electrodes])
        is_standard = np.array([name.partition("-")[0] in template() for name in electrodes])
        is_near = np.linalg.norm(self.positions[found] - positions, axis=1) < SAME_PLACE
        return np.where(is_standard | is_near, found, -1)

    def trained_on(self, each: Sequence[np.ndarray]) -> "Layout":
        """Return the layout of a fit to recordings whose channels have these places."""
        own = [set(places.tolist()) - {-1} for places in each]
        n_usual = max(1, int(np.median([len(some) for some in own])))
        return replace(self, trained=frozenset().union(*own), n_usual=n_usual)

    def coverage(self, places: np.ndarray) -> float:
        """Return how many of our electrodes a recording has, over how many was usual."""
        return len(self.trained.intersection(places.tolist())) / self.n_usual

    def columns(self, most: int) -> np.ndarray:
        """Return each electrode's column: its own, or that of the nearest of some spread ones."""
        if len(self.electrodes) <= most:
            return np.arange(len(self.electrodes))
        distances = np.linalg.norm(self.positions[:, None] - self.positions, axis=-1)
        centres = [0]
        while len(centres) < most:
            centres.append(int(distances[centres].min(0).argmax()))
        return np.unique(distances[centres].argmin(0), return_inverse=True)[1]

    def in_another_unit[Values: (np.ndarray, Tensor)](self, amplitudes: Values) -> Values:
        """Tell which amplitudes are too far from those of training to be in their unit."""
        low, usual, high = self.levels
        slack = OTHER_UNIT / 3  # a class may be much larger than the rest, as artifacts are
        return _differ(amplitudes, min(usual, low * slack), max(usual, high / slack))

    def odd_channels(self, scales: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Name the channels of (windows, channels) that are in another unit; refuse it of most."""
        amplitudes, n_windows = _median(scales, 0), len(scales)
        odd, far = self.in_another_unit(amplitudes), f"over {OTHER_UNIT} times as large or as small"
        if 2 * odd.sum() > np.sum(amplitudes > 0):
            raise UnitError(
                f"These signals are {np.median(amplitudes[odd]) / self.levels[1]:.1g} times as "
                "large as those of training, so they are probably in another unit. Scale them to "
                "that of the training data (MNE expects volts), or fit a model with "
                "features='luna', which takes any unit. If a huge artifact is the cause, leave it "
                "out, since the filter spreads it."
            )
        (low, usual, high), level = self.levels, float(_median(amplitudes, 0))
        if not low / OTHER_GAIN <= level <= high * OTHER_GAIN:
            warn(
                f"These signals are {level / usual:.2g} times as large as those of training, so "
                "the answers may be far off. Check their gain, or fit with features='luna'."
            )
        if odd.any():
            warn(
                f"The standard features leave out {listing(compress(names, odd))}, whose signals "
                f"are {far} as in training. Check their unit."
            )
        elif n_odd := self.in_another_unit(_median(scales, 1)).sum():
            warn(f"{n_odd} of {n_windows} windows are {far} as in training. Check their unit.")
        return odd


def lined_up(batch: Batch, columns: Tensor, n_columns: int, unit: float) -> tuple[Tensor, Tensor]:
    """Return (B, columns, T) signals in ``unit``, and which columns have any.

    ``columns`` has that of each of the batch's (B, C) channels, or -1.
    """
    members = columns[:, None] == torch.arange(n_columns, device=columns.device)[:, None]
    members = members & (batch.scales > 0)[:, None]
    counts = members.sum(-1, keepdim=True)
    weights = members * (batch.scales / unit)[:, None] / counts.clamp(min=1)
    return weights.clamp(max=1e6) @ batch.signals, counts[..., 0] > 0


def _median(scales: np.ndarray, axis: int) -> np.ndarray:
    """Return the median of what is not flat, or 0."""
    ordered, n_flat = np.sort(scales, axis), np.sum(scales == 0, axis, keepdims=True)
    middle = np.minimum((n_flat + scales.shape[axis]) // 2, scales.shape[axis] - 1)
    return np.take_along_axis(ordered, middle, axis).squeeze(axis)


def _differ(levels: Any, low: float, high: float) -> Any:
    return (levels > 0) & ((levels < low / OTHER_UNIT) | (levels > high * OTHER_UNIT))

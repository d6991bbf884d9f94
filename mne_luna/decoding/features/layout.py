"""The fixed columns that standard features have, whatever montage a recording comes in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...channels.montages import template
from ...dataset import WindowSet
from ...utils.logs import warn
from ...windows import Batch

# Neighbours in a denser montage are averaged, which bounds the number of features.
MAX_COLUMNS, MAX_COVARIANCE_COLUMNS = 64, 32
SAME_PLACE = 0.03  # in metres; E7 of one montage is not E7 of another
OTHER_UNIT = 100  # units differ by 1,000, and heads by a few times
_LEVEL_WINDOWS = 1024


@dataclass(frozen=True, eq=False)
class Layout:
    """The electrodes of the training data, and the size of their signals."""

    electrodes: list[str]
    positions: np.ndarray
    n_usual: int  # how many of them a training recording had
    levels: tuple[float, float, float]  # the least, the usual and the greatest amplitude

    @classmethod
    def of(cls, windows: WindowSet, *, is_used: bool) -> tuple["Layout", list[np.ndarray]]:
        """Return the layout of some windows, and where each recording's channels are in it."""
        places: dict[str, np.ndarray] = {}
        levels, each = [], max(3, _LEVEL_WINDOWS // len(windows.entries))
        for entry in windows.entries:
            rows = np.unique(np.linspace(0, entry.shape[0] - 1, each).astype(int))
            levels.append(window_levels(np.array([entry.read(row)[1] for row in rows])))
            own = zip(entry.conditions.electrodes, np.array(entry.read(0)[2]), strict=True)
            places = dict(own) | places
        medians = np.array([_median(some) for some in levels])
        usual = float(np.quantile(medians[medians > 0], 0.5, method="lower")) if any(medians) else 1
        is_odd = _differ(medians, usual, usual)
        if is_used and is_odd.any():
            warn(
                f"{is_odd.sum()} recordings are over {OTHER_UNIT} times as large or as small "
                "as the others, so they are left out of the standard features. Check their unit."
            )
        known = np.concatenate([[usual], *(levels[i] for i in np.flatnonzero(~is_odd))])
        names = sorted(places)
        n_usual = int(np.median([len(set(e.conditions.electrodes)) for e in windows.entries]))
        bounds = float(known[known > 0].min()), usual, float(known.max())
        layout = cls(names, np.array([places[name] for name in names]), n_usual, bounds)
        indices = [layout.find(e.conditions.electrodes, e.read(0)[2]) for e in windows.entries]
        return layout, [np.where(odd, -1, own) for own, odd in zip(indices, is_odd, strict=True)]

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Layout":
        """Undo :meth:`to_dict`."""
        positions = np.array(stored["positions"], np.float32)
        return cls(stored["electrodes"], positions, stored["n_usual"], tuple(stored["levels"]))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that files store."""
        stored = {"electrodes": self.electrodes, "positions": self.positions.tolist()}
        return stored | {"n_usual": self.n_usual, "levels": self.levels}

    def find(self, electrodes: Sequence[str], positions: np.ndarray) -> np.ndarray:
        """Return the index of each of a recording's channels among ours, or -1."""
        own = {name: index for index, name in enumerate(self.electrodes)}
        found = np.array([own.get(name, -1) for name in electrodes])
        is_standard = np.array([name.partition("-")[0] in template() for name in electrodes])
        is_near = np.linalg.norm(self.positions[found] - positions, axis=1) < SAME_PLACE
        return np.where(is_standard | is_near, found, -1)

    def columns(self, most: int) -> np.ndarray:
        """Return each electrode's column: its own, or that of the nearest of some spread ones."""
        if len(self.electrodes) <= most:
            return np.arange(len(self.electrodes))
        distances = np.linalg.norm(self.positions[:, None] - self.positions, axis=-1)
        centres = [0]
        while len(centres) < most:
            centres.append(int(distances[centres].min(0).argmax()))
        return np.unique(distances[centres].argmin(0), return_inverse=True)[1]

    def check_unit(self, levels: np.ndarray) -> None:
        """Refuse windows whose amplitudes are in another unit than those of training."""
        least, usual, greatest = self.levels
        low, high = min(usual, least * OTHER_UNIT / 3), max(usual, greatest * 3 / OTHER_UNIT)
        if _differ(median := _median(levels), low, high):
            raise ValueError(
                f"These signals are {median / usual:.1g} times as large as those of training, so "
                "they are probably in another unit. Scale them to that of the training data (MNE "
                "expects volts), or fit a model with features='luna', which takes any unit."
            )
        if n_odd := _differ(levels, low, high).sum():
            warn(
                f"{n_odd} of {len(levels)} windows are over {OTHER_UNIT} times as large or as "
                "small as those of training. Check their unit, or mark them as bad."
            )


def window_levels(scales: np.ndarray) -> np.ndarray:
    """Return the median amplitude of the channels that are not flat, in each window."""
    return np.ma.median(np.ma.masked_equal(scales, 0), axis=1).filled(0)


def lined_up(batch: Batch, columns: Tensor, n_columns: int, unit: float) -> tuple[Tensor, Tensor]:
    """Return (B, columns, T) signals in ``unit``, and which columns have any.

    ``columns`` has that of each of the batch's (B, C) channels, or -1.
    """
    members = columns[:, None] == torch.arange(n_columns, device=columns.device)[:, None]
    members = members & (batch.scales > 0)[:, None]
    counts = members.sum(-1, keepdim=True)
    weights = members * (batch.scales / unit)[:, None] / counts.clamp(min=1)
    return weights.clamp(max=1e6) @ batch.signals, counts[..., 0] > 0


def _median(levels: np.ndarray) -> float:
    return float(np.median(levels[levels > 0])) if levels.any() else 0.0


def _differ(levels: Any, low: float, high: float) -> Any:
    return (levels > 0) & ((levels < low / OTHER_UNIT) | (levels > high * OTHER_UNIT))

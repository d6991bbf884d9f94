"""Loading a batch from the cache, if asked as if from other caps and at other lengths."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..inputs.windows import standardise
from ..model.config import PATCH_SAMPLES, PATCH_SECONDS
from ..utils.checks import check_count, check_fraction, check_positive
from .cache import Store

# Clinical pairs run from front to back, and from left to right.
_ANODE_SIDE = np.array([-0.4, 1.0, 0.0], np.float32)


class Examples(NamedTuple):
    """Windows of one shape, each with its own layout."""

    signals: np.ndarray  # (B, C, T)
    positions: np.ndarray  # (B, C, 3)
    bipolar: np.ndarray  # (B, C)


@dataclass(frozen=True)
class Augmentation:
    """Random changes to the windows; the defaults change nothing."""

    min_channels: int | None = None
    min_seconds: float | None = None
    bipolar: float = 0.0

    def __post_init__(self) -> None:
        if self.min_channels is not None:
            check_count("min_channels", self.min_channels)
        if self.min_seconds is not None:
            check_positive("min_seconds", self.min_seconds)
        check_fraction("bipolar", self.bipolar)

    def draw_shape(self, entry: Store, rng: np.random.Generator) -> tuple[int, int]:
        """Draw a batch's numbers of channels and of samples."""
        n_channels, n_patches = entry.n_channels, entry.n_samples // PATCH_SAMPLES
        if self.min_channels is not None and self.min_channels < n_channels:
            # The square favours small subsets a little: they are cheap, and the harder case.
            low, high = np.sqrt([self.min_channels, n_channels + 1])
            n_channels = max(self.min_channels, int(rng.uniform(low, high) ** 2))
        if self.min_seconds is not None:
            least = min(n_patches, max(1, round(self.min_seconds / PATCH_SECONDS)))
            # Uniform in 1/length, so that every octave of lengths costs the same time.
            n_patches = max(least, int(1 / rng.uniform(1 / (n_patches + 1), 1 / least)))
        return n_channels, n_patches * PATCH_SAMPLES


def load_examples(
    windows: Sequence[tuple[Store, int]],
    size: tuple[int, int],
    bipolar: float,
    rng: np.random.Generator,
) -> Examples:
    """Read (channels, samples) at random from each window; make a share of them bipolar."""
    n_channels, n_samples = size
    shape = len(windows), n_channels
    examples = Examples(
        np.empty((*shape, n_samples), np.float32),
        np.empty((*shape, 3), np.float32),
        np.empty(shape, bool),
    )
    for row, (entry, index) in enumerate(windows):
        layout, window = entry.read(index)
        chosen = np.sort(rng.permutation(entry.n_channels)[:n_channels])
        start = rng.integers(entry.n_samples - n_samples + 1)
        signals = window["signals"][:, start : start + n_samples]
        one = Examples(*(array[row] for array in examples))
        one.signals[:] = signals[chosen]
        one.positions[:], one.bipolar[:] = (
            layout["position"][chosen],
            layout["bipolar"][chosen],
        )
        if rng.random() < bipolar:
            _pair_up(one, chosen, layout, signals, window["scales"], rng)
    standardise(examples.signals, flat=np.zeros(shape, bool))
    return examples


def _pair_up(
    one: Examples,
    chosen: np.ndarray,
    layout: np.ndarray,
    signals: np.ndarray,
    scales: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Turn a window's unipolar channels into differences with neighbours, mostly near ones."""
    unipolar, rows = np.flatnonzero(layout["bipolar"] == 0), np.flatnonzero(~one.bipolar)
    if len(unipolar) < 2:
        return
    places, own = layout["position"], chosen[rows]
    nearest = np.square(places[own, None] - places[unipolar]).sum(-1).argsort(1)
    ranks = rng.geometric(min(0.5, 8 / len(unipolar)), len(own)).clip(max=len(unipolar) - 1)
    other = unipolar[nearest[np.arange(len(own)), ranks]]
    signs = np.where((places[own] - places[other]) @ _ANODE_SIDE >= 0, 1, -1)[:, None]
    difference = one.signals[rows] * scales[own, None] - signals[other] * scales[other, None]
    one.signals[rows] = np.where(signs > 0, difference, -difference)
    one.positions[rows], one.bipolar[rows] = (places[own] + places[other]) / 2, True

"""Random changes to windows, as if they were from other montages and of other lengths."""

from dataclasses import dataclass, replace

import numpy as np

from ..model.config import PATCH_SAMPLES, PATCH_SECONDS
from ..utils.checks import check_count, check_fraction, check_positive
from ..windows.batch import Batch, standardise

# Clinical pairs run from front to back, and from left to right.
_ANODE_SIDE = np.array([-0.4, 1.0, 0.0], np.float32)

Window = tuple[np.ndarray, ...]  # signals, scales, positions and bipolar, as in a batch


@dataclass(frozen=True)
class Augmentation:
    """The options of ``pretrain`` with these names, and two of fine-tuning; by default, nothing."""

    min_channels: int | None = None
    min_seconds: float | None = None
    bipolar: float = 0.0
    shift: float = 0.0  # the most that a window is moved in time, as a share of its length
    noise: float = 0.0  # the usual size of another window that is added, against its own

    def __post_init__(self) -> None:
        check_count("min_channels", self.min_channels, optional=True)
        check_positive("min_seconds", self.min_seconds, optional=True)
        check_fraction("bipolar", self.bipolar)

    def draw_shape(
        self, n_channels: int, n_samples: int, rng: np.random.Generator
    ) -> tuple[int, int]:
        """Draw a batch's numbers of channels and of samples, from those of its windows."""
        n_patches = n_samples // PATCH_SAMPLES
        if self.min_channels is not None and self.min_channels < n_channels:
            # The square favours small subsets a little: they are cheap, and the harder case.
            low, high = np.sqrt([self.min_channels, n_channels + 1])
            n_channels = max(self.min_channels, int(rng.uniform(low, high) ** 2))
        if self.min_seconds is not None:
            least = min(n_patches, max(1, round(self.min_seconds / PATCH_SECONDS)))
            # Uniform in 1/length, so that every octave of lengths costs the same time.
            n_patches = max(least, int(1 / rng.uniform(1 / (n_patches + 1), 1 / least)))
        return n_channels, n_patches * PATCH_SAMPLES

    def apply(self, window: Window, shape: tuple[int, int], rng: np.random.Generator) -> Window:
        """Take a random part of this shape from a window, and perhaps make it bipolar."""
        signals, *rest = window
        chosen = np.sort(rng.permutation(len(signals))[: shape[0]])
        start = rng.integers(signals.shape[1] - shape[1] + 1)
        window = signals[:, start : start + shape[1]], *rest
        if rng.random() < self.bipolar and np.sum(window[3] == 0) > 1:
            return _paired(window, chosen, rng)
        return tuple(x[chosen] for x in window)

    def disturbed(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Move each window a little, and add the background of another."""
        if not (self.shift or self.noise):
            return batch
        n_windows, _, n_samples = batch.signals.shape
        most = round(self.shift * n_samples)
        sizes = batch.scales / np.sqrt(np.square(batch.scales).mean(1, keepdims=True) + 1e-36)
        own = batch.signals * sizes[..., None]
        others = np.roll(own, (1, rng.integers(n_samples)), (0, 2))  # so that no response lines up
        signals = np.array([np.roll(x, rng.integers(-most, most + 1), -1) for x in own])
        signals += others * (self.noise * rng.standard_normal((n_windows, 1, 1), np.float32))
        standardise(signals, batch.scales == 0)
        return replace(batch, signals=signals)


def _paired(window: Window, chosen: np.ndarray, rng: np.random.Generator) -> Window:
    """Turn the chosen unipolar channels into differences with neighbours, mostly near ones."""
    signals, scales, places, bipolar = window
    unipolar, rows = np.flatnonzero(bipolar == 0), np.flatnonzero(bipolar[chosen] == 0)
    own = chosen[rows]
    nearest = np.square(places[own, None] - places[unipolar]).sum(-1).argsort(1)
    ranks = rng.geometric(min(0.5, 8 / len(unipolar)), len(own)).clip(max=len(unipolar) - 1)
    other = unipolar[nearest[np.arange(len(own)), ranks]]
    is_anode = ((places[own] - places[other]) @ _ANODE_SIDE >= 0)[:, None]
    difference = signals[own] * scales[own, None] - signals[other] * scales[other, None]
    signals, scales, positions = (x[chosen].astype(np.float32) for x in (signals, scales, places))
    signals[rows], scales[rows] = np.where(is_anode, difference, -difference), 1
    positions[rows] = (places[own] + places[other]) / 2
    return signals, scales, positions, np.ones(len(chosen), bool)

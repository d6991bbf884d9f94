"""Sets of features: LUNA's, and two simple kinds that a foundation model should beat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..dataset import WindowSet
from ..model.config import PATCH_SAMPLES, SFREQ
from ..model.pooling import count_segments, pool_latent, segment_edges
from ..runtime.passes import inference_batch_size
from ..runtime.runner import Function, Runner
from ..utils.helpers import chunks
from ..windows import Batch

LUNA = "LUNA"
BANDS = ((1, 4), (4, 8), (8, 13), (13, 30), (30, 45))
N_BINS = 4


@dataclass
class FeatureSet:
    """A named function from a batch to its (windows, features), with NaN where one is unknown."""

    name: str
    function: Function
    views: Sequence[slice] = (slice(None),)  # columns that a probe may read; the preferred first
    kept: np.ndarray | None = None  # those of all windows, if several fits are to use them

    def extract(self, windows: WindowSet, rows: np.ndarray, runner: Runner) -> np.ndarray:
        """Return the features of some windows, sharing the work among the ranks."""
        if self.kept is not None:
            return self.kept[rows]
        batches = []
        for n_channels, some in windows.by_channel_count(rows).items():
            size = inference_batch_size(
                (len(some), n_channels, windows.n_samples), runner.network.config, runner.device
            )
            batches += chunks(some, size)
        own = batches[runner.ranks.rank :: runner.ranks.size]
        done = runner.ranks.gather(list(runner.map(self.function, own, windows.load)))
        places, results = zip(*(pair for some in done for pair in some), strict=True)
        return np.concatenate(results)[np.argsort(np.concatenate(places))]


def luna_features(runner: Runner, windows: WindowSet, pool: str | int) -> FeatureSet:
    """Return the means of the latent's time segments; with "auto", also its mean over all."""
    n_patches, width = windows.n_samples // PATCH_SAMPLES, runner.network.config.latent_width
    edges = segment_edges(count_segments(pool, n_patches, width), n_patches)
    if pool != "auto" or len(edges) == 2:
        return FeatureSet(LUNA, runner.pooled(edges))

    def both(batch: Batch) -> Tensor:
        latent = runner.encode(batch).latent
        return torch.cat([latent.mean(1), pool_latent(latent, edges)], 1)

    views = slice(width), slice(width, None)
    return FeatureSet(LUNA, both, views[::-1] if windows.conditions.around_events else views)


def band_power(batch: Batch) -> Tensor:
    """Return each channel's log power in five bands, by Welch's method; NaN if it is flat."""
    length = min(SFREQ, batch.signals.shape[-1])
    taper = torch.hann_window(length, device=batch.signals.device)
    spectra = torch.fft.rfft(batch.signals.unfold(-1, length, length // 2) * taper, SFREQ)
    power = spectra[..., : BANDS[-1][1]].abs().square().mean(-2) * 2 / SFREQ / taper.square().sum()
    bands = torch.stack([power[..., low:high].mean(-1) for low, high in BANDS], -1)
    scales = batch.scales.where(batch.scales > 0, torch.nan)
    return (bands + 1e-12).log() + 2 * scales.log()[..., None]


def binned_waveform(batch: Batch) -> Tensor:
    """Return the means of four time segments of each z-scored channel."""
    return batch.signals.unflatten(-1, (N_BINS, -1)).mean(-1)


BASELINES = {"band power": band_power, "binned waveform": binned_waveform}


def baseline_features(name: str, windows: WindowSet) -> FeatureSet:
    """Return one of the baselines, with columns for every electrode that any recording has."""
    columns = {electrode: i for i, electrode in enumerate(windows.conditions.electrodes)}
    own = [[columns[name] for name in entry.conditions.electrodes] for entry in windows.entries]

    def lined_up(batch: Batch) -> Tensor:
        values = BASELINES[name](batch)
        table = values.new_full((len(batch), len(columns), values.shape[-1]), torch.nan)
        places = torch.tensor([own[i] for i in windows.recording[batch.rows]], device=table.device)
        return table.scatter_(1, places[..., None].expand_as(values), values).flatten(1)

    return FeatureSet(name, lined_up)

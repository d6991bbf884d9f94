"""Filtering a stream's latest window, after which there are no samples yet."""

from functools import lru_cache

import numpy as np

from .filtering import Filter, get_filter
from .passband import Band

HUM_SECONDS = 0.25  # over which the mains keep their phase, though their frequency wanders
MAX_WANDER = 0.2  # in Hz
N_BLOCKS = 48  # in the reach of a high-pass, each far shorter than the waves that it removes


def filter_latest(whole: Filter, data: np.ndarray, length: int, n_out: int) -> np.ndarray:
    """Filter the last ``length`` samples of each row, and resample them to ``n_out``.

    A slow high-pass reaches much further than the rest of a filter. What it takes away is then
    found from the means of blocks, and only the rest needs an FFT.
    """
    steady, start = _without_final_hum(whole, data), data.shape[1] - length
    rest = get_filter(whole.sfreq, whole.line_freq, Band(0, whole.lowpass), continuous=True)
    if start != whole.margin or start < length + 2 * rest.margin:
        return whole(steady, start, n_out)
    edges, weights = _high_pass(whole, rest, length, n_out)
    sums = np.add.reduceat(steady, edges, 1)
    return rest(steady, start, n_out) + np.einsum("rk,kn->rn", sums, weights)


@lru_cache(maxsize=4)
def _high_pass(whole: Filter, rest: Filter, length: int, n_out: int) -> tuple[np.ndarray, ...]:
    """Return where blocks begin, and what the sum of each adds to the output of ``rest``."""
    start, size = whole.margin, max(1, whole.margin // N_BLOCKS)
    # No block may straddle the first sample that rest reads.
    numbers = (np.arange(start + length) - (start - rest.margin)) // size
    names, edges, counts = np.unique(numbers, return_index=True, return_counts=True)
    blocks = (numbers == names[:, None]) / counts[:, None]
    return edges, whole(blocks, start, n_out) - rest(blocks, start, n_out)


def _without_final_hum(design: Filter, data: np.ndarray) -> np.ndarray:
    """Take out the hum that rows end with: its mirror image would get past the notch."""
    sfreq, n_samples, mains = design.sfreq, data.shape[1], np.array(design.notches)
    x, n_fitted = np.empty(data.shape, np.float32), min(n_samples, round(HUM_SECONDS * sfreq))
    np.subtract(data, data[:, -1:], out=x, casting="same_kind")
    lag, analysis = min(2 * n_fitted, n_samples - n_fitted), design.hum(n_fitted)[1]
    ends = np.array([x[:, ::-1][:, start : start + n_fitted] for start in (0, lag)])
    amounts = np.einsum("ern,kn->erk", ends, analysis)
    # How far the phase has turned since a little earlier tells the true frequency.
    last, earlier = amounts[..., : len(mains)] + 1j * amounts[..., len(mains) :]
    turn = (earlier * last.conj()).sum(0) * np.exp(-2j * np.pi * mains * lag / sfreq)
    wander = np.angle(turn) / (2 * np.pi) * sfreq / max(1, lag)
    ago, wander = np.arange(n_samples)[::-1], wander.clip(-MAX_WANDER, MAX_WANDER)
    cycles = (np.outer(mains, ago) + np.outer(wander, ago - n_fitted / 2)) / sfreq
    phases = (2 * np.pi * cycles).astype(np.float32)
    x -= np.einsum("rk,kn->rn", amounts[0], np.concatenate([np.sin(phases), np.cos(phases)]))
    return x

"""The preparation of epochs as tensor operations, which can be exported with a network."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..model.config import SFREQ
from ..windows import Batch, Windows

LEAST_BLOCK = 64  # output samples in one step of the convolution; fewer are slow
# At an odd rate no block is a whole number of input samples, so the blocks drift. A larger one
# takes more memory, and so may drift further: by this many input samples, times its size.
MAX_DRIFT = 2e-5
ROUNDING = 1e-6


class Preparation(nn.Module):
    """Does to (B, channels, samples) what some windows do to their epochs.

    ``projection`` gives the windows' input channels from those. The windows' filter, which works
    through the FFT, becomes a convolution with a row of its own taps for each phase.
    """

    def __init__(self, windows: Windows, projection: np.ndarray, n_in: int) -> None:
        super().__init__()
        self._windows, design, n_out = windows, windows.filter, windows.n_recorded
        self._used = np.flatnonzero(projection.any(0)).tolist()
        self._projection = _tensor(projection[:, self._used])
        self._derivation = _tensor(windows.derivation.apply(np.eye(len(projection))))
        self._kept, self._pad, self._size = design.extent(n_in, 0, n_out)
        self._waves, self._analysis = map(_tensor, design.hum(self._kept.stop))

        ratio, blocks = design.sfreq / SFREQ, np.arange(min(LEAST_BLOCK, n_out), n_out + 1)
        drifts = np.abs(blocks * ratio - np.rint(blocks * ratio)) * ((n_out - 1) // blocks)
        block = int(blocks[np.argmax(drifts < MAX_DRIFT * blocks)])
        # Where the taps are longer than the FFT, they go once around its circle.
        self._stride, half = round(block * ratio), min(design.margin + SFREQ, self._size / 2)
        reach = int(np.ceil(half))
        lags = np.arange(-reach, self._stride + reach + 1)
        rows = [
            design.taps(self._size, moment)[lags % self._size]
            * ((-half <= lags - moment) & (lags - moment < half))
            for moment in ratio * np.arange(block)
        ]
        self._taps = _tensor(np.array(rows)[:, None])
        length = (n_out - 1) // block * self._stride + len(lags)
        self._circle = torch.from_numpy((np.arange(length) - reach + self._pad[0]) % self._size)

    def forward(self, samples: Tensor) -> Batch:
        """Return the batch; a window that is not finite has NaN among its scales."""
        windows, x = self._windows, samples[:, self._used, self._kept]
        x = x - x[..., :1]  # the offset may be 10,000 times the signal
        x = self._projection @ (x - x.mean(-1, keepdim=True))
        before, x = x.abs().amax(-1), self._derivation @ x
        is_flat = x.abs().amax(-1) <= ROUNDING * (before @ self._derivation.abs().T)
        if windows.derivation.averaged is not None:
            is_flat = is_flat | (before == 0)
        x = self._filtered((x - x @ self._analysis.T @ self._waves).flatten(0, 1))
        x = F.pad(x[:, None], (0, windows.n_samples - windows.n_recorded), "reflect")
        x = x.view(-1, len(windows.channels), windows.n_samples)
        x = x - x.mean(-1, keepdim=True)
        scales = (x.square().sum(-1) / (windows.n_samples - 1)).sqrt() * ~is_flat
        signals = x / scales.where(scales > 0, torch.inf)[..., None]
        return Batch(np.empty(0), signals, scales, _tensor(windows.channels.positions[None]), None)

    def _filtered(self, x: Tensor) -> Tensor:
        first = [min(side, x.shape[1] - 1) for side in self._pad]
        x = _reflected(_reflected(x, *first), *np.subtract(self._pad, first).tolist())
        x = F.pad(x, (0, self._size - x.shape[1]))[:, None, self._circle]
        x = F.conv1d(x, self._taps, stride=self._stride)
        return x.mT.flatten(1)[:, : self._windows.n_recorded]


def _reflected(x: Tensor, n_before: int, n_after: int) -> Tensor:
    """Extend rows by turning them about their end samples."""
    before = [2 * x[:, :1] - x[:, 1 : n_before + 1].flip(1)] if n_before else []
    after = [2 * x[:, -1:] - x[:, -n_after - 1 : -1].flip(1)] if n_after else []
    return torch.cat([*before, x, *after], 1)


def _tensor(x: np.ndarray) -> Tensor:
    return torch.tensor(x, dtype=torch.float32)

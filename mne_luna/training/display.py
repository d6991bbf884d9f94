"""The progress bar of a run."""

import logging
import sys
import time

from mne.utils import logger
from tqdm.auto import tqdm

from .records import Progress


class Display:
    """Shows the share done, the time left, the loss and the speed, at MNE's INFO level."""

    def __init__(self, share_done: float) -> None:
        self._bar = tqdm(
            total=1.0,
            initial=share_done,
            bar_format="{percentage:3.0f}%|{bar}| {remaining} left, {desc}",
            disable=not logger.isEnabledFor(logging.INFO),
            mininterval=0.5 if sys.stderr.isatty() else 10,  # keeps a cluster's logs short
            maxinterval=60,
            miniters=0,
            smoothing=0,
        )
        self._start, self._n_windows = time.perf_counter(), 0.0
        self._loss: float | None = None

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()

    def update(self, share_done: float, progress: Progress, loss: float, n_windows: float) -> None:
        """Take in one step."""
        self._loss = loss if self._loss is None else 0.95 * self._loss + 0.05 * loss
        self._n_windows += n_windows
        speed = self._n_windows / (time.perf_counter() - self._start)
        best = "" if progress.best_loss is None else f" (validation {progress.best_loss:.4f})"
        text = f"step {progress.step}, loss {self._loss:.4f}{best}, {speed:.0f} windows/s"
        self._bar.set_description_str(text, refresh=False)
        self._bar.update(min(1, share_done) - self._bar.n)

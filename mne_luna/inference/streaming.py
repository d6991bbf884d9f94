"""Embeddings or predictions of live data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import mne
import numpy as np
import torch
from mne.utils import verbose
from numpy.typing import ArrayLike

from ..channels import Montage, Picks
from ..model.luna import Luna
from ..model.pooling import segment_edges
from ..runtime.runner import Runner
from ..utils.docs import fill_doc
from ..utils.files import PathLike
from ..utils.logs import holding_log_level
from ..windows import Windowing, Windows
from ..windows.base import UnitError
from ..windows.live import LiveWindows


class Scored(NamedTuple):
    """The windows that a chunk has completed."""

    times: np.ndarray
    values: np.ndarray


class Stream:
    """Scores live data as it arrives. Get one from :func:`stream` or an estimator's ``stream``.

    It uses no future samples, and its results do not depend on how the chunks are cut.
    """

    def __init__(
        self,
        windows: LiveWindows,
        runner: Runner,
        score: Callable[[Windows], np.ndarray],
        amplitude: float = 1e-5,
    ) -> None:
        self._windows, self._score, self._has_scored = windows, score, False
        # What is slow the first time must not hold up the first window.
        example = windows.example(amplitude)
        runner.settle(len(example.channels), example.n_samples)
        with holding_log_level("error"), _one_thread():
            self._none = score(example)[:0]

    def push(self, chunk: ArrayLike, times: ArrayLike | None = None) -> Scored:
        """Take the next samples, and score the windows that end among them.

        Nothing is given until a whole window has arrived. That holds again after a gap or NaN.

        Parameters
        ----------
        chunk : array, shape (channels, samples)
            Any number of samples of all channels in ``info``, in volts.
        times : array, shape (samples,) | None
            Their timestamps in seconds, by which gaps are noticed and samples that were pushed
            before are left out. By default, samples are counted from 0.

        Returns
        -------
        times : array, shape (n,)
            The end of each window.
        values : array, shape (n, outputs)
            Its probabilities in the order of ``classes_``, its predicted values, or its embedding.
        """
        ends, rows, doubt = [], [self._none], None
        for end, window in self._windows.feed(chunk, times):
            quiet = holding_log_level("error") if self._has_scored else nullcontext()
            try:
                with _one_thread(), quiet:
                    rows.append(self._score(window))
            except UnitError as error:  # an artifact, once any window has been in the right unit
                doubt = error
            else:
                ends.append(end)
                self._has_scored = True
        if doubt and not self._has_scored:
            raise doubt
        return Scored(np.array(ends, float), np.concatenate(rows))

    def reset(self) -> None:
        """Start afresh, as after a pause that no timestamps tell of."""
        self._windows.reset()


@contextmanager
def _one_thread() -> Iterator[None]:
    """One window gains nothing from more, and they stall whenever another program takes a core."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(n_threads)


@fill_doc
@verbose
def stream(
    info: mne.Info,
    model: PathLike | Luna = "base",
    *,
    picks: Picks = None,
    montage: Montage | None = None,
    reference: str | None = None,
    window: float | None = None,
    step: float = 0.1,
    pool: str | int = "mean",
    device: str | torch.device = "auto",
    precision: str = "float32",
    verbose: bool | str | int | None = None,
) -> Stream:
    """Embed live data, window by window.

    Parameters
    ----------
    info : mne.Info
        The channels and sampling rate of the samples to come, and the filters that they have had.
    step : float
        The seconds from one result to the next.
    pool : "mean" | int
        The number of time segments whose means are concatenated, as in :func:`embed`.

    Returns
    -------
    stream : Stream
        Give it the samples with :meth:`Stream.push`.

    Examples
    --------
    >>> live = mne_luna.stream(raw.info, "mini")  # doctest: +SKIP
    >>> times, embeddings = live.push(raw.get_data(stop=2000))  # doctest: +SKIP
    """
    runner, options = Runner(model, device, precision), Windowing(picks, montage, reference, window)
    windows = LiveWindows(info, options.open, options.seconds, step)
    pooled = runner.pooled(segment_edges(pool, windows.planned.n_patches))
    return Stream(windows, runner, lambda window: runner.run(pooled, window)[1])

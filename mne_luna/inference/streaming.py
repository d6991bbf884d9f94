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
from ..model.pooling import Pool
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
    """Embeddings or predictions of live EEG, computed as the samples arrive.

    Get one from :func:`stream`, or from the ``stream`` method of a fitted classifier or regressor.
    It uses only past samples, and its results do not depend on the size of the chunks.

    See Also
    --------
    mne_luna.stream
    mne_luna.LunaClassifier.stream

    Examples
    --------
    >>> clf = mne_luna.LunaClassifier("mini", frozen=True).fit(epochs, y)
    >>> live = clf.stream(raw.info, step=0.5)
    >>> times, probabilities = live.push(raw.get_data(tmax=3))
    >>> times.tolist(), probabilities.shape
    ([2.0, 2.5, 3.0], (3, 2))
    """

    def __init__(
        self,
        windows: LiveWindows,
        runner: Runner | None,
        score: Callable[[Windows], np.ndarray],
        amplitude: float = 1e-5,
    ) -> None:
        self._windows, self._score, self._has_scored = windows, score, False
        # What is slow the first time must not hold up the first window.
        example = windows.example(amplitude)
        if runner:  # standard features alone need none
            runner.settle(len(example.channels), example.n_samples)
        with holding_log_level("error"), _one_thread():
            self._none = score(example)[:0]

    def push(self, chunk: ArrayLike, times: ArrayLike | None = None) -> Scored:
        """Add the next samples, and return a result for each window that they complete.

        The results are empty until a whole window has arrived, both at the start and after a gap or
        NaN.

        Parameters
        ----------
        chunk : array, shape (n_channels, n_times)
            Any number of samples of all channels in ``info``, in volts.
        times : array, shape (n_times,) | None
            The timestamps in seconds. They are used to detect gaps, and to skip samples that were
            pushed before. By default, the samples are taken to be continuous, starting at 0 s.

        Returns
        -------
        times : array, shape (n_windows,)
            The end of each window, in seconds.
        values : array, shape (n_windows, n_outputs)
            Each window's embedding, predicted values, or probabilities in the order of
            ``classes_``.

        See Also
        --------
        mne_luna.Stream.reset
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
        """Start anew. Call this after a pause if you push no timestamps, or if they start again.

        See Also
        --------
        mne_luna.Stream.push
        """
        self._windows.reset()
        self._has_scored = False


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
    pool: Pool = "mean",
    device: str | torch.device = "auto",
    precision: str = "float32",
    verbose: bool | str | int | None = None,
) -> Stream:
    """Start computing embeddings of live EEG.

    Parameters
    ----------
    info : mne.Info
        The channels and sampling rate of the incoming data, and any filters already applied.
    step : float
        The time in seconds between embeddings.
    pool : "mean" | int | None
        Average over the whole window or within this many time segments, or keep every patch, as in
        :func:`embed`.

    Returns
    -------
    stream : Stream
        Pass it the samples with :meth:`Stream.push`.

    See Also
    --------
    mne_luna.Stream
    mne_luna.LunaClassifier.stream
    mne_luna.embed

    Examples
    --------
    >>> live = mne_luna.stream(raw.info, "mini", window=2, step=0.5)
    >>> times, embeddings = live.push(raw.get_data(tmax=3))
    >>> times.tolist()
    [2.0, 2.5, 3.0]
    """
    runner, options = Runner(model, device, precision), Windowing(picks, montage, reference, window)
    windows = LiveWindows(info, options.open, options.seconds, step)
    rows = runner.embedded(pool, windows.planned.n_patches)
    return Stream(windows, runner, lambda window: runner.run(rows, window)[1])

"""Hiding part of a recording, and having the model fill it in."""

from collections.abc import Sequence
from typing import Any

import mne
import numpy as np
import torch
from mne.utils import logger, verbose

from ..channels import Montage, Picks, plan_channels
from ..model.config import PATCH_SECONDS, SFREQ
from ..model.luna import Luna
from ..runtime.passes import windows_per_pass
from ..runtime.runner import Runner
from ..utils.checks import check_fraction, listing
from ..utils.docs import fill_doc
from ..utils.files import PathLike
from ..utils.helpers import chunks
from ..windows.annotations import joins_and_gaps, nearest
from ..windows.base import check_length
from ..windows.batch import Batch, random_mask
from ..windows.masked import MaskedWindows, patch_of_samples
from ..windows.raw import grid
from ..windows.windowing import Instance, Windowing, check_instance

USUAL_SHARE = 0.5


@fill_doc
@verbose
def reconstruct(
    inst: Instance,
    model: PathLike | Luna = "base",
    *,
    share: float | None = None,
    span: tuple[float, float] | None = None,
    channels: str | Sequence[str] | None = None,
    picks: Picks = None,
    montage: Montage | None = None,
    window: float | None = None,
    rng: int | np.random.Generator | None = 0,
    return_mask: bool = False,
    device: str | torch.device = "auto",
    verbose: bool | str | int | None = None,
) -> Any:
    """Hide part of the EEG and let the network fill it in.

    You can hide random patches, a time span or whole channels. The network never sees the hidden
    samples, so the result shows what it learnt in pretraining. It is not a way to repair data: use
    MNE's ``interpolate_bads`` for that.

    Parameters
    ----------
    inst : mne.io.Raw | mne.Epochs | mne.Evoked
        The EEG. It is not high-pass filtered here, so filter it first if it has offsets or drifts.
    model : "mini" | "base" | "large" | "huge" | path-like | Luna
        A pretrained network, as in :func:`load_model`. A fine-tuned one cannot reconstruct.
    share : float | None
        The fraction of the data to hide at random, in 156 ms patches of single channels. The
        default is 0.5, unless ``span`` or ``channels`` is given.
    span : tuple of float | None
        The start and end of the time to hide, in seconds as in ``inst.times``.
    channels : str | list of str | None
        The names of the channels to hide. With ``span``, they are hidden only during that time.
    return_mask : bool
        Whether to also return which samples were hidden.

    Returns
    -------
    reconstruction : mne.io.Raw | mne.Epochs | mne.Evoked
        A copy of ``inst`` in which the hidden samples are replaced by the network's estimates.
    mask : array of bool
        True for the hidden samples, in the shape of the data. Only if ``return_mask=True``.

    See Also
    --------
    mne_luna.viz.plot_reconstruction
    mne_luna.check

    Examples
    --------
    >>> filled, mask = mne_luna.reconstruct(epochs[:2], "mini", channels="C3", return_mask=True)
    >>> float(mask.mean())  # one of eight channels
    0.125
    """
    check_instance(inst)
    is_raw, sfreq = isinstance(inst, mne.io.BaseRaw), inst.info["sfreq"]
    if share is not None and (span is not None or channels is not None):
        raise ValueError("Pass share= for random patches, or span= and channels=, not both.")
    if window is not None and not is_raw:
        raise ValueError("window= is for Raw. Epochs and Evoked are taken at their own length.")
    share = USUAL_SHARE if share is None else share
    check_fraction("share", share)
    seconds = Windowing(window=window).seconds if is_raw else len(inst.times) / sfreq
    names, info = [] if channels is None else np.atleast_1d(channels).tolist(), inst.info.copy()
    info["bads"] = [name for name in info["bads"] if name not in names]
    placed = plan_channels(info, picks, montage, None)[0]
    if absent := [name for name in names if name not in placed.ch_names]:
        raise ValueError(
            f"channels= has {listing(absent)}, which the model does not see. Choose among "
            f"{listing(placed.ch_names)}."
        )
    check_length(round(seconds * SFREQ), len(placed), "window" if is_raw else "epoch")
    during, runner = _samples_in(span, inst.times), Runner(model, device)
    bounds = _bounds(inst, seconds, during) if is_raw else np.array([0, len(inst.times)])
    result = inst.copy() if isinstance(inst, mne.Evoked) else inst.copy().load_data()
    rows = np.array([inst.ch_names.index(name) for name in placed.ch_names])
    shape = len(result) if isinstance(inst, mne.BaseEpochs) else 1, info["nchan"], len(inst.times)
    hidden, generator = np.zeros(shape, bool), np.random.default_rng(rng)
    is_random = span is None and channels is None
    if not is_random:
        hidden[:, rows[np.isin(placed.ch_names, names) | (channels is None)], during] = True

    def fill(array: np.ndarray) -> np.ndarray:
        data, lengths = array.reshape(shape), np.diff(bounds)
        for length in np.unique(lengths[lengths >= PATCH_SECONDS * sfreq]):
            starts = bounds[:-1][lengths == length]
            places = [np.s_[i, :, a : a + length] for i in range(len(data)) for a in starts]
            if is_random:
                patches = patch_of_samples(length, sfreq)
                chosen = random_mask((len(places), len(rows), patches[-1] + 1), share, generator)
                for place, some in zip(places, chosen, strict=True):
                    hidden[place][rows] = some[:, patches]
            if places := [place for place in places if hidden[place].any()]:
                pieces, where = ([x[place] for place in places] for x in (data, hidden))
                _fill_in(runner, pieces, where, rows, info, Windowing(picks, montage))
        return data.reshape(array.shape)

    result.apply_function(fill, picks=inst.ch_names, channel_wise=False)
    logger.info(f"Filled in {hidden.sum() / hidden[:, rows].size:.1%} of {len(rows)} channels")
    mask = hidden if isinstance(inst, mne.BaseEpochs) else hidden[0]
    return (result, mask) if return_mask else result


def _fill_in(
    runner: Runner, pieces: list, hidden: list, rows: np.ndarray, info: mne.Info, options: Windowing
) -> None:
    """Replace the hidden samples of equally long pieces in place; ``rows`` are placed channels."""
    with mne.use_log_level("error"):  # what there is to say of the channels has been said
        epochs = mne.EpochsArray(np.array(pieces), info, proj=False)
        windows = MaskedWindows(epochs, options, np.array([some[rows] for some in hidden]))

    def decode(batch: Batch) -> torch.Tensor:
        inputs = batch.signals, batch.positions, batch.mask, batch.name_rows[0]
        return runner.encoder.reconstruct(*inputs)[0] * batch.scales[..., None]

    runner.expect(len(pieces), len(rows), windows.n_samples)
    size = windows_per_pass((len(rows), windows.n_samples), runner.network.config, runner.device)
    for some, signals in runner.map(decode, chunks(np.arange(len(pieces)), size), windows.prepare):
        for i, guess in zip(some, windows.restored(some, signals), strict=True):
            pieces[i][rows] = np.where(hidden[i][rows], guess, pieces[i][rows])


def _samples_in(span: Any, times: np.ndarray) -> slice:
    if span is None:
        return slice(0, len(times))
    is_pair = np.shape(span) == (2,)
    start, stop = np.searchsorted(times, np.subtract(span, 1e-9)) if is_pair else (0, 0)
    if start >= stop:
        raise ValueError(
            f"span must be a start and an end within {times[0]:g} to {times[-1]:g} s, got {span!r}."
        )
    return slice(int(start), int(stop))


def _bounds(raw: mne.io.BaseRaw, window: float, during: slice) -> np.ndarray:
    """Return the samples where windows meet; the last one before a join takes what is left."""
    joins, sfreq = joins_and_gaps(raw, reject=False)[0], raw.info["sfreq"]
    length, part = round(window * sfreq), np.searchsorted(joins, during.start, "right")
    if during.stop - during.start < length:  # give the span a window of its own, around it
        begin, end = joins[part - 1 : part + 1]
        first = max(begin, min((during.start + during.stop - length) // 2, end - length))
        joins = np.union1d(joins, [first, min(end, first + length)])
    return np.union1d(joins, nearest(grid(joins, window, window, sfreq)[0]))

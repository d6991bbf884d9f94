"""Hiding part of a recording, and having the model fill it in."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import mne
import numpy as np
import torch
from mne.utils import logger, verbose

from ..inputs.annotations import joins_and_gaps
from ..inputs.filtering import get_filter
from ..inputs.montages import Montage
from ..inputs.passband import plan_band
from ..inputs.picking import Picks
from ..inputs.placement import plan_channels
from ..inputs.recording import DEFAULT_WINDOW, Instance, check_instance
from ..inputs.windows import check_length
from ..model.config import SFREQ
from ..model.luna import Luna
from ..utils.checks import check_fraction, check_positive, listing
from ..utils.files import PathLike
from .devices import choose_device
from .infilling import Infiller, patch_of_samples
from .lending import model_for_inference

USUAL_SHARE = 0.5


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
    """Hide random patches, a span or some channels, and let the model fill them in.

    This shows what pretraining has taught the model. It is no way to repair data: MNE's
    ``interpolate_bads`` is for that. The hidden samples play no part in the result. Draw it with
    :func:`mne_luna.viz.plot_reconstruction`.

    Parameters
    ----------
    inst : mne.io.Raw | mne.Epochs | mne.Evoked
        The EEG. It gets no high-pass here: if it has offsets or drifts, filter it first.
    model : "mini" | "base" | "large" | "huge" | path-like | Luna
        A pretrained model, which has a decoder; see :func:`load_model`.
    share : float | None
        The share of each window's channel-patches to hide at random. By default a half, as in
        pretraining, unless ``span`` or ``channels`` is given.
    span : tuple of float | None
        The times to hide, on the axis of ``inst.times``.
    channels : str | list of str | None
        The names of the channels to hide; with ``span``, only during that.
    picks, montage
        Which channels the model sees and where they are; see :func:`resolve_channels`.
    window : float | None
        Raw only: the seconds that the model sees at once; 5 by default.
    rng : int | numpy.random.Generator | None
        The seed of the random patches.
    return_mask : bool
        Whether to return which samples were hidden, too.
    device, verbose
        As for :func:`embed`.

    Returns
    -------
    reconstruction : mne.io.Raw | mne.Epochs | mne.Evoked
        A copy of ``inst``, at its rate and in its units, in which only hidden samples differ.
    mask : array of bool
        With ``return_mask``: true for the hidden samples, in the shape of the data.
    """
    check_instance(inst)
    is_raw, sfreq = isinstance(inst, mne.io.BaseRaw), inst.info["sfreq"]
    if share is not None and (span is not None or channels is not None):
        raise ValueError("Pass share= for random patches, or span= and channels=, not both.")
    if window is not None and not is_raw:
        raise ValueError("window= is for Raw. Epochs and Evoked are taken at their own length.")
    share = USUAL_SHARE if share is None else share
    check_fraction("share", share)
    window = DEFAULT_WINDOW if window is None else window
    check_positive("window", window, what="number of seconds")
    names, info = [] if channels is None else np.atleast_1d(channels).tolist(), inst.info.copy()
    info["bads"] = [name for name in info["bads"] if name not in names]
    placed, derivation = plan_channels(info, picks, montage, None)
    if absent := [name for name in names if name not in placed.ch_names]:
        raise ValueError(
            f"channels= has {listing(absent)}, which the model does not see. Choose among "
            f"{listing(placed.ch_names)}."
        )
    seconds = window if is_raw else len(inst.times) / sfreq
    check_length(round(seconds * SFREQ), len(placed), "window" if is_raw else "epoch")
    during = _samples_in(span, inst.times)
    design = get_filter(
        sfreq, info["line_freq"], plan_band(info, None, continuous=False)[0], continuous=False
    )
    device, generator = choose_device(device), np.random.default_rng(rng)
    result = inst.copy() if isinstance(inst, mne.Evoked) else inst.copy().load_data()
    rows = [inst.ch_names.index(name) for name in placed.ch_names]
    data = result.get_data(rows).reshape(-1, len(rows), len(inst.times))
    hidden = np.zeros(data.shape, bool)
    is_random = span is None and channels is None
    if not is_random:
        hidden[
            :, np.isin(placed.ch_names, placed.ch_names if channels is None else names), during
        ] = True

    with model_for_inference(model, device) as (network, _):
        infiller = Infiller(network, placed.positions, derivation.bipolar, design, device)
        runs = _runs(inst, round(window * sfreq), during) if is_raw else [(0, len(inst.times), 1)]
        for start, length, count in runs:
            pieces, where = (_as_pieces(x, start, length, count) for x in (data, hidden))
            if is_random:
                where[:] = _random_patches(where.shape, sfreq, share, generator)
            infiller.fill(pieces, where)
    filled = data if isinstance(inst, mne.BaseEpochs) else data[0]
    result.apply_function(lambda _: filled, picks=rows, channel_wise=False)
    logger.info(f"Filled in {hidden.mean():.1%} of the samples of {len(rows)} channels")
    if not return_mask:
        return result
    mask = np.zeros((*filled.shape[:-2], len(inst.ch_names), len(inst.times)), bool)
    mask[..., rows, :] = hidden.reshape(filled.shape)
    return result, mask


def _samples_in(span: Any, times: np.ndarray) -> slice:
    if span is None:
        return slice(0, len(times))
    start, stop = (
        np.searchsorted(times, np.subtract(span, 1e-9)) if np.shape(span) == (2,) else (0, 0)
    )
    if start >= stop:
        raise ValueError(
            f"span must be a start and an end within {times[0]:g} to {times[-1]:g} s, got {span!r}."
        )
    return slice(int(start), int(stop))


def _runs(raw: mne.io.BaseRaw, length: int, during: slice) -> Iterator[tuple[int, int, int]]:
    """Cover the hidden samples with runs of equal windows: (first sample, length, count)."""
    for begin, end in pairwise(joins_and_gaps(raw, reject=False)[0].tolist()):
        first, stop = max(begin, during.start), min(end, during.stop)
        if first >= stop:
            continue
        if stop - first < length <= end - begin:  # one window, with the span in its middle
            yield int(np.clip((first + stop - length) // 2, begin, end - length)), length, 1
            continue
        count = max(1, (end - begin) // length)
        whole = count if count * length == end - begin else count - 1
        if whole:
            yield begin, length, whole
        if whole < count:  # the last window takes what is left over
            yield begin + whole * length, end - begin - whole * length, 1


def _as_pieces(data: np.ndarray, start: int, length: int, count: int) -> np.ndarray:
    """Return a (pieces, channels, samples) view of epochs, or of a run of a Raw's windows."""
    part = data[..., start : start + length * count]
    return part if count == 1 else part[0].reshape(part.shape[1], count, length).swapaxes(0, 1)


def _random_patches(
    shape: tuple[int, ...], sfreq: float, share: float, generator: np.random.Generator
) -> np.ndarray:
    patches = patch_of_samples(shape[2], sfreq)
    n_tokens = shape[1] * (patches[-1] + 1)
    chosen = np.tile(np.arange(n_tokens) < int(share * n_tokens), (shape[0], 1))
    return generator.permuted(chosen, axis=1).reshape(*shape[:2], -1)[..., patches]

"""The main job: EEG in, embeddings out."""

from dataclasses import asdict

import numpy as np
import torch
from mne.utils import logger, verbose

from ..inputs.montages import Montage
from ..inputs.picking import Picks
from ..inputs.recording import Instance, open_windows
from ..model.config import PATCH_SAMPLES, PATCH_SECONDS
from ..model.luna import Luna
from ..utils.checks import check_count
from ..utils.files import PathLike
from ..utils.logs import versions
from .batching import run_on_windows
from .devices import choose_device, choose_precision
from .embeddings import Embeddings
from .lending import model_for_inference
from .pooling import Pool, pool_latent, segment_edges


@verbose
def embed(
    inst: Instance,
    model: PathLike | Luna = "base",
    *,
    picks: Picks = None,
    montage: Montage | None = None,
    reference: str | None = None,
    window: float | None = None,
    step: float | None = None,
    reject_by_annotation: bool = True,
    pool: Pool = "mean",
    device: str | torch.device = "auto",
    precision: str = "float32",
    batch_size: int | None = None,
    verbose: bool | str | int | None = None,
) -> Embeddings:
    """Turn EEG into LUNA embeddings: one row per epoch, or per window of a Raw.

    The data are filtered, resampled and z-scored as the model was trained, on a copy. Data
    that are not preloaded are streamed from disk.

    Parameters
    ----------
    inst : mne.io.Raw | mne.Epochs | mne.Evoked
        The EEG, at any sampling rate. Epochs are too short for the model's 0.1 Hz
        high-pass: if the recording drifts, filter it before cutting them.
    model : "mini" | "base" | "large" | "huge" | path-like | Luna
        A name, a checkpoint or a loaded model; see :func:`load_model`.
    picks, montage, reference
        Which channels to use, where they are and how to derive them; see
        :func:`resolve_channels`.
    window : float | None
        Raw only: the length of a window in seconds; 5 by default, as in pretraining.
    step : float | None
        Raw only: the seconds from one window's start to the next; ``window`` by default.
    reject_by_annotation : bool
        Raw only: whether to skip windows that touch an annotation starting with "bad".
        Windows with NaN or infinity, or with every channel flat, are always skipped.
    pool : "mean" | int | None
        How to pool the latents of a window's S patches, each H wide: their mean, (n, H);
        the means of so many time segments, concatenated, (n, pool·H); or not at all,
        (n, S, H). The mean erases an ERP; segments keep it.
    device : "auto" | "cpu" | "cuda" | "cuda:N"
        Where the model runs; "auto" takes CUDA if there is one.
    precision : "float32" | "bfloat16" | "auto"
        bfloat16 is faster and less exact; hardware without it computes in float32. "auto"
        is bfloat16 on a GPU.
    batch_size : int | None
        Windows per pass through the model. It changes speed and memory, not the result.
    verbose : bool | str | int | None
        How much to log, as in MNE.

    Returns
    -------
    embeddings : Embeddings
        The float32 rows with their onsets, events and channels. Use it as an array.

    Examples
    --------
    >>> emb = mne_luna.embed(epochs, pool=4)  # doctest: +SKIP
    >>> LogisticRegression().fit(emb, emb.events[:, 2])  # doctest: +SKIP
    """
    device = choose_device(device)
    precision = choose_precision(precision, device)
    if batch_size is not None:
        check_count("batch_size", batch_size)
    channels, windows = open_windows(
        inst,
        picks=picks,
        montage=montage,
        reference=reference,
        window=window,
        step=step,
        reject_by_annotation=reject_by_annotation,
    )
    edges = segment_edges(pool, windows.n_samples // PATCH_SAMPLES)
    positions = torch.tensor(channels.positions, device=device)

    with model_for_inference(model, device) as (network, origin):

        def encode(signals: torch.Tensor) -> torch.Tensor:
            latent = network.encode(signals, positions)
            return latent if pool is None else pool_latent(latent, edges)

        rows, data = run_on_windows(
            encode, windows, device=device, precision=precision, batch_size=batch_size
        )
    logger.info(f"Made {len(rows)} embeddings of {windows.describe()['duration']:g} s each")
    return Embeddings(
        data=data,
        onsets=windows.onsets[rows],
        times=windows.tmin + PATCH_SECONDS * np.column_stack([edges[:-1], edges[1:]]),
        events=None if windows.events is None else windows.events[rows],
        event_id=windows.event_id,
        metadata=windows.metadata,
        channels=channels,
        provenance={
            **origin,
            "config": asdict(network.config),
            **windows.describe(),
            "reference": reference,
            "pool": pool if pool in ("mean", None) else len(edges) - 1,
            "device": device.type,
            "precision": precision,
            "versions": versions(),
        },
    )

"""The main job: EEG in, embeddings out."""

from dataclasses import asdict
from typing import Any

import torch
from mne.utils import logger, verbose

from ..inputs.channels import Channels
from ..inputs.montages import Montage
from ..inputs.picking import Picks
from ..inputs.recording import Instance, open_windows
from ..inputs.windows import Windows
from ..model.config import PATCH_SAMPLES
from ..model.luna import Luna
from ..model.pooling import Pool, pool_latent, segment_edges
from ..utils.checks import check_count
from ..utils.files import PathLike
from ..utils.logs import versions
from .batching import run_on_windows
from .devices import choose_device, choose_precision
from .embeddings import Embeddings
from .lending import model_for_inference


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
    segment_edges(pool, windows.n_samples // PATCH_SAMPLES)  # before any download
    with model_for_inference(model, device) as (network, origin):
        emb = embed_windows(
            network,
            channels,
            windows,
            pool,
            origin | {"reference": reference},
            device=device,
            precision=precision,
            batch_size=batch_size,
        )
    logger.info(f"Made {len(emb)} embeddings of {emb.provenance['duration']:g} s each")
    return emb


def embed_windows(
    network: Luna,
    channels: Channels,
    windows: Windows,
    pool: Pool,
    provenance: dict[str, Any],
    **how: Any,
) -> Embeddings:
    """Embed planned windows; ``how`` has the options of ``run_on_windows``."""
    edges = segment_edges(pool, windows.n_samples // PATCH_SAMPLES)
    positions = torch.tensor(channels.positions, device=how["device"])

    def encode(signals: torch.Tensor) -> torch.Tensor:
        latent = network.encode(signals, positions)
        return latent if pool is None else pool_latent(latent, edges)

    rows, data = run_on_windows(encode, windows, **how)
    return Embeddings(
        data=data,
        onsets=windows.onsets[rows],
        times=windows.spans(edges),
        events=None if windows.events is None else windows.events[rows],
        event_id=windows.event_id,
        metadata=windows.metadata,
        channels=channels,
        provenance={
            **provenance,
            "config": asdict(network.config),
            **windows.describe(),
            "pool": pool if pool in ("mean", None) else len(edges) - 1,
            "device": how["device"].type,
            "precision": how["precision"],
            "versions": versions(),
        },
        annotations=None if windows.annotations is None else windows.annotations[rows],
    )

"""The main job: EEG in, embeddings out."""

from typing import Any

import torch
from mne.utils import logger, verbose

from ..channels.montages import Montage
from ..channels.picking import Picks
from ..model.luna import Luna
from ..model.pooling import Pool, segment_edges
from ..runtime.runner import Runner
from ..runtime.weights import model_name
from ..utils.files import PathLike
from ..utils.logs import versions
from ..windows.base import Windows
from ..windows.windowing import Instance, Windowing
from .embeddings import Embeddings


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
    runner = Runner(model, device, precision, batch_size=batch_size)
    windows = Windowing(picks, montage, reference, window, step, reject_by_annotation).open(inst)
    emb = embed_windows(runner, windows, pool, reference=reference)
    logger.info(f"Made {len(emb)} embeddings of {emb.provenance['duration']:g} s each")
    return emb


def embed_windows(runner: Runner, windows: Windows, pool: Pool, **provenance: Any) -> Embeddings:
    """Embed planned windows."""
    edges, model = segment_edges(pool, windows.n_patches), runner.model
    rows, data = runner.run(runner.pooled(edges), windows)
    return Embeddings(
        data=data.reshape(len(rows), windows.n_patches, -1) if pool is None else data,
        onsets=windows.onsets[rows],
        times=windows.spans(edges),
        events=None if windows.events is None else windows.events[rows],
        event_id=windows.event_id,
        metadata=windows.metadata,
        channels=windows.channels,
        provenance={
            "model": model_name(model) if isinstance(model, Luna) else str(model),
            "sha256": None if isinstance(model, Luna) else runner.digest,
            **provenance,
            "config": runner.network.config.to_dict(),
            **windows.describe(),
            "pool": pool if pool in ("mean", None) else len(edges) - 1,
            "device": runner.device.type,
            "precision": runner.precision,
            "versions": versions(),
        },
        annotations=None if windows.annotations is None else windows.annotations[rows],
    )

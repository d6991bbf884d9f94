"""The main job: EEG in, embeddings out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mne.utils import logger, verbose

from ..channels import Montage, Picks
from ..io.search import subject_in
from ..model.checkpoint import weights_mark
from ..model.luna import Luna
from ..model.pooling import Pool, segment_edges
from ..runtime.runner import Runner
from ..runtime.weights import model_name
from ..utils.docs import fill_doc
from ..utils.files import PathLike
from ..utils.logs import versions
from ..windows import Instance, Windowing, Windows
from ..windows.quality import Meter, Quality
from .embeddings import Embeddings


@fill_doc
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
    """Compute LUNA embeddings: a feature vector for each epoch, or for each window of a Raw.

    A copy of the data is filtered, resampled and z-scored as in the model's training. Data that are
    not preloaded are read from disk in pieces. Epochs are too short for the model's 0.1 Hz
    high-pass filter, so if the recording drifts, filter it before epoching.

    Returns
    -------
    embeddings : Embeddings
        A row for each epoch or window, with onsets, events and channels. It works as an array.

    See Also
    --------
    mne_luna.Embeddings
    mne_luna.embed_files
    mne_luna.LunaTransformer

    Examples
    --------
    >>> emb = mne_luna.embed(raw, "mini", window=10)
    >>> emb.onsets[:3].tolist()
    [0.0, 10.0, 20.0]

    For epochs, keep the time course by averaging within four segments:

    >>> len(mne_luna.embed(epochs, "mini", pool=4))
    60
    """
    runner = Runner(model, device, precision, batch_size=batch_size)
    windows = Windowing(picks, montage, reference, window, step, reject_by_annotation).open(inst)
    emb = embed_windows(runner, windows, pool, {}, reference=reference)
    path = next(iter(getattr(inst, "filenames", [getattr(inst, "filename", None)])), None)
    emb.sources[""] |= {"file": path and Path(path).name, "subject": subject_in(inst.info)}
    logger.info(f"Made {len(emb)} embeddings of {emb.provenance['duration']:g} s each")
    return emb


def embed_windows(
    runner: Runner, windows: Windows, pool: Pool, entities: Mapping[str, str], **provenance: Any
) -> Embeddings:
    """Embed planned windows, which all have these entities."""
    edges, model = segment_edges(pool, windows.n_patches), runner.model
    windows.meter = meter = Meter(len(windows), windows.channels.positions, windows.filter)
    rows, data = runner.run(runner.embedded(pool, windows.n_patches), windows)
    emb = Embeddings(
        data=data,
        onsets=windows.onsets[rows],
        times=windows.spans(edges),
        events=None if windows.events is None else windows.events[rows],
        event_id=windows.event_id,
        metadata=windows.metadata,
        channels=windows.channels,
        provenance={
            "model": model_name(model, short=False),
            "sha256": None if isinstance(model, Luna) else runner.digest,
            "weights": weights_mark(runner.network),
            **provenance,
            "config": runner.network.config.to_dict(),
            **windows.describe(),
            "pool": pool if pool in ("mean", None) else len(edges) - 1,
            **runner.describe(),
            "engine": runner.engine,
            "versions": versions(),
        },
        annotations=None if windows.annotations is None else windows.annotations[rows],
        entities={name: np.full(len(rows), label) for name, label in entities.items()},
        quality=Quality(np.array(windows.electrodes), meter.values[rows]),
    )
    emb.sources[entities.get("file", "")]["channels"] = list(windows.derivation.inputs)
    return emb

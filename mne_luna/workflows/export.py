"""Writing an encoder or a fitted estimator as one ONNX file."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np
import torch
from mne.utils import logger, verbose
from sklearn.utils.validation import check_is_fitted

from ..channels import Montage, Picks
from ..decoding.estimators.base import LunaEstimator
from ..decoding.estimators.kinds import holds_estimator, read_estimator
from ..decoding.estimators.supervised import SupervisedEstimator
from ..exporting.description import described, done_before
from ..exporting.graphs import allow_closing_sample, serialised, to_onnx
from ..exporting.pipeline import Head, Pipeline, WholeBatches, embedding_head, prediction_head
from ..io import read_first
from ..model.luna import Luna
from ..model.pooling import Pool
from ..runtime.devices import usual_torch_state
from ..runtime.networks import stems_from_release
from ..runtime.onnx_runtime import run_onnx
from ..runtime.runner import Runner
from ..runtime.weights import LICENCE
from ..utils.checks import check_positive
from ..utils.docs import fill_doc
from ..utils.files import PathLike, atomic_write, check_can_write
from ..utils.logs import versions, warn
from ..windows import DEFAULT_WINDOW, Conditions, Instance, Windowing, Windows
from ..windows.epochs import ShortEpochsError
from ..windows.noise import noise

FORMAT_VERSION = 1
TOLERANCE = 0.01


@fill_doc
@usual_torch_state()
@verbose
def export(
    model: LunaEstimator | PathLike | Luna,
    fname: PathLike,
    *,
    info: mne.Info | Instance | PathLike | None = None,
    window: float | None = None,
    highpass: float | None = None,
    picks: Picks = None,
    montage: Montage | None = None,
    reference: str | None = None,
    pool: Pool = "mean",
    overwrite: bool = False,
    verbose: bool | str | int | None = None,
) -> Path:
    """Export a fitted estimator or a pretrained network as an ONNX file.

    The file includes the preprocessing, and needs only ONNX Runtime to run. Its input, ``samples``,
    is a float32 array of shape (n_windows, n_channels, n_times) with all channels of ``info`` in
    order. Each window is treated as ``predict_proba`` and :func:`embed` treat an epoch.

    Parameters
    ----------
    model : estimator | str | path-like | Luna
        A fitted estimator or its file, to export its predictions or features. Or a pretrained
        network as in :func:`load_model`, to export embeddings. ``reference`` and ``pool`` apply
        only to the latter.
    fname : path-like
        The file to write.
    info : mne.Info | mne.io.Raw | mne.Epochs | path-like | None
        The channels, sampling rate and earlier preprocessing of the data that the file will
        receive, or a recording of the same kind. By default, the estimator's own ``info``.
    window : float | None
        The length of a window in seconds. The default is that of the estimator's training data, or
        5 for a pretrained network.
    highpass : float | None
        The cutoff in Hz of a high-pass filter that you will apply before cutting the windows, if
        ``info`` does not record it.

    Returns
    -------
    path : Path
        The file. Its outputs have been checked against those of mne-luna.

    See Also
    --------
    mne_luna.LunaClassifier.save
    mne_luna.stream

    Examples
    --------
    >>> mne_luna.export("mini", "encoder.onnx", info=raw.info, window=2).name
    'encoder.onnx'
    """
    path = Path(fname).expanduser()
    check_can_write(path, overwrite=overwrite)
    check_positive("window", window, what="number of seconds", optional=True)
    check_positive("highpass", highpass, optional=True)
    if isinstance(model, str | os.PathLike) and holds_estimator(model):
        model = read_estimator(model)
    is_fitted, options = isinstance(model, LunaEstimator), Windowing(picks, montage, reference)
    source = read_first(info) if isinstance(info, str | os.PathLike) else info
    source = getattr(model, "info", None) if source is None else source
    if not isinstance(source, mne.Info | Instance):
        raise TypeError(
            "info must say which channels and sampling rate the samples will have. Pass "
            "info=epochs.info, or a recording like them."
        )
    if isinstance(model, LunaEstimator):
        check_is_fitted(model)
        if reference or pool != "mean":
            raise ValueError("A fitted model has its own reference= and pool=. Leave them out.")
        options = Windowing(model.picks if picks is None else picks, montage or model.montage)
        _check_source(source, model.conditions_, options)
        stated = described(source, options, highpass)
        runner, head, epochs, windows = _for_estimator(model, stated, window, options)
    else:
        epochs = noise(described(source, options, highpass), window or DEFAULT_WINDOW)
        runner, windows = WholeBatches(model, "cpu"), options.open(epochs)
        head = embedding_head(runner, windows, pool)

    metadata = {"format_version": FORMAT_VERSION, **head.metadata, "channels": epochs.ch_names}
    metadata |= {"sfreq": windows.sfreq, "n_samples": len(epochs.times), "tmin": windows.tmin}
    metadata |= {"done_before": (done := done_before(epochs.info)), "versions": versions()}
    if is_restricted := stems_from_release(runner.network):
        metadata["licence"] = LICENCE
    samples = epochs.get_data().astype(np.float32)
    logger.info("Exporting to ONNX, which may take a minute")
    pipeline = Pipeline(runner.network, head, epochs, windows)
    inputs = {"samples": (torch.from_numpy(samples[:2]), ["windows"])}
    built = to_onnx(pipeline, inputs, [head.name])
    if is_fitted and window is None:
        allow_closing_sample(built)
    graph = serialised(built, metadata)
    _check(run_onnx(graph, samples), runner.run(head.function, windows)[1])
    with atomic_write(path, overwrite=overwrite) as scratch:
        scratch.write_bytes(graph)
    logger.info(
        f"{path} takes windows of {samples.shape[1]} channels and {samples.shape[2]} samples at "
        f"{windows.sfreq:g} Hz, and gives their {head.name}"
    )
    if done:
        steps = ", ".join(name if x is True else f"{name} {x}" for name, x in done.items())
        logger.warning(
            f"The file expects samples that have had these already, as info says of yours: {steps}."
        )
    if is_restricted:
        logger.warning(LICENCE)
    return path


def _check_source(source: mne.Info | Instance, conditions: Conditions, options: Windowing) -> None:
    """Refuse data that the model would refuse for their signals, such as another reference."""
    if isinstance(source, Instance):
        # highpass= may promise the filter, and what there is to warn of comes up again later.
        with suppress(ShortEpochsError), mne.use_log_level("error"):
            conditions.open(source, options).close()
    elif conditions.reference == "recorded" and source["custom_ref_applied"]:
        warn(
            "The model was fitted on the reference as recorded, but info says that the data were "
            "re-referenced. Give the exported file data with the original reference."
        )


def _for_estimator(
    estimator: LunaEstimator, info: mne.Info, window: float | None, options: Windowing
) -> tuple[Runner, Head, mne.BaseEpochs, Windows]:
    conditions: Conditions = estimator.conditions_
    predictor = estimator.predictor_ if isinstance(estimator, SupervisedEstimator) else None
    size = predictor.usual_amplitude if predictor else 1e-5
    epochs = noise(info, window or conditions.duration, conditions.tmin or 0, size)
    try:
        windows = replace(conditions, tmin=conditions.tmin and epochs.tmin).open(epochs, options)
    except ShortEpochsError as error:
        raise ValueError(
            f"This model was fitted on data that were high-passed at {error.edge:.3g} Hz. That "
            "filter is longer than a window, so it cannot be exported. Apply it yourself before "
            f"cutting the windows, and pass highpass={error.edge:.3g}."
        ) from None
    conditions.check_electrodes(windows, allow_others=estimator.allow_other_electrodes)
    runner = WholeBatches(estimator.model_, "cpu")
    if predictor:
        return runner, prediction_head(runner, predictor, windows), epochs, windows
    return runner, embedding_head(runner, windows, estimator.n_segments_), epochs, windows


def _check(found: np.ndarray, expected: np.ndarray) -> None:
    """Compare by how much the windows differ, since that is what the outputs are for."""
    error = np.median(np.abs(found - expected).reshape(len(found), -1).max(1))
    spread = np.ptp(expected, axis=0).max() + 0.1 * np.abs(expected).max()
    if not error <= TOLERANCE * spread:
        raise RuntimeError(
            f"The exported model's outputs differ from mne-luna's by {error:.2g}, so it was not "
            "written. Please report this, with the output of 'mne-luna sys-info'."
        )

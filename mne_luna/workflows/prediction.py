"""Applying a fitted model to files, or to a whole BIDS root, as one job."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import mne
import numpy as np
import torch
from mne.utils import verbose
from sklearn.utils.validation import check_is_fitted

from ..datasets.bids import Filter, Filters
from ..datasets.events import events_of, select_events
from ..datasets.files import Recording, find_files
from ..datasets.sources import Reading
from ..decoding.estimators import read_estimator
from ..decoding.predictor import Scored, score_columns
from ..decoding.supervised import SupervisedEstimator
from ..inference.devices import choose_precision
from ..inference.lending import model_digest, model_for_inference
from ..inputs.montages import Montage
from ..inputs.picking import Picks
from ..inputs.recording import Instance
from ..training.targets import Targets
from ..utils.checks import check_flag, check_positive
from ..utils.files import PathLike
from ..utils.tables import write_table
from .derivative import Compute, Derivative

SUFFIX = "_desc-luna_events.tsv"
AS_TRAINED = "as trained"


@verbose
def predict(
    model: PathLike | SupervisedEstimator,
    data: PathLike | Sequence[PathLike],
    out: PathLike = "predictions",
    *,
    subjects: Filter = None,
    sessions: Filter = None,
    tasks: Filter = None,
    acquisitions: Filter = None,
    runs: Filter = None,
    picks: Picks = AS_TRAINED,
    montage: Montage | None = AS_TRAINED,
    step: float | None = None,
    events: str | Sequence[str] | None = None,
    event_column: str | None = None,
    reject_by_annotation: bool = True,
    device: str | torch.device = "auto",
    precision: str = "auto",
    overwrite: bool = False,
    verbose: bool | str | int | None = None,
) -> Path:
    """Write a fitted model's predictions along each recording, as a table like events.tsv.

    As with :func:`embed_files`, only what is new or has changed is done, unusable recordings
    are listed in ``out``, and ``torchrun`` shares the recordings among its ranks.

    Parameters
    ----------
    model : path-like | LunaClassifier | LunaRegressor
        A fitted estimator, or its file, as from :func:`finetune`.
    data : path-like | list of path-like
        A BIDS root, or continuous recordings that MNE reads. They are only read.
    out : path-like
        The folder, which holds the results of one model and one set of options.
    subjects, sessions, tasks, acquisitions, runs : str | int | list | None
        Use only the BIDS recordings with these labels.
    picks, montage
        As for :func:`resolve_channels`; by default, those that the model was trained with.
    step : float | None
        The seconds from one window to the next; by default, their length.
    events : str | list of str | None
        Predict at the events with these names, from events.tsv or else from the file. For a
        model trained around events, these are by default the names that it was trained on.
    event_column : str | None
        The column of events.tsv with the names; by default the training one, or with
        ``events``, trial_type or else value.
    reject_by_annotation : bool
        Whether to leave out windows that touch a BAD annotation. Those that the model was
        trained to find never count.
    device, precision
        As for :func:`embed`.
    overwrite : bool
        Whether to delete all earlier results in ``out``, as other options require.
    verbose : bool | str | int | None
        How much to log, as in MNE.

    Returns
    -------
    out : Path
        The folder, with a ``*_desc-luna_events.tsv`` for each recording.
    """
    estimator = read_estimator(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(estimator, SupervisedEstimator):
        raise ValueError(
            f"A {type(estimator).__name__} predicts nothing. Pass a classifier or a regressor."
        )
    check_is_fitted(estimator)
    predictor = estimator.predictor_
    names = None if events is None else [str(name) for name in np.atleast_1d(events)]
    if names is None and predictor.conditions.around_events:
        names, event_column = predictor.events, event_column or predictor.event_column
        if not names:
            raise ValueError("The model was trained around events. Name them with events=.")
    if step is not None:
        check_positive("step", step, what="number of seconds")
        if names:
            raise ValueError("step= is for regular windows, but these are cut at events.")
    check_flag("reject_by_annotation", reject_by_annotation)
    reading: dict[str, Any] = {"picks": picks, "montage": montage}
    for name, value in reading.items():
        if isinstance(value, str) and value == AS_TRAINED:
            reading[name] = getattr(estimator, name)
    settings = Reading(
        reading["picks"], reading["montage"], None, predictor.conditions.duration
    ).describe()
    reading |= {"step": step, "reject_by_annotation": reject_by_annotation}
    recordings = find_files(data, Filters(subjects, sessions, tasks, acquisitions, runs))
    folder = Derivative(recordings, out, SUFFIX)
    device = folder.ranks.device(device)
    how: dict[str, Any] = {"device": device, "precision": choose_precision(precision, device)}
    settings |= {
        "job": "predictions",
        "model_sha256": model_digest(predictor.network),
        "step": step,
    }
    settings["predictor"] = predictor.to_dict()
    settings |= {"events": names, "event_column": event_column, "precision": how["precision"]}
    settings |= {"reject_by_annotation": reject_by_annotation}

    with model_for_inference(predictor.network, device) as (network, _):

        def plan(recording: Recording, raw: Instance) -> Compute:
            if not isinstance(raw, mne.io.BaseRaw):
                raise ValueError("It is cut into epochs. Use read_estimator(...).predict(epochs).")
            onsets = None
            if names:
                onsets = np.unique(
                    select_events(events_of(recording.bids, raw, event_column), names)[0]
                )
            opened = predictor.open_raw(raw, onsets, **reading)
            score = partial(
                predictor.score_raw, network, raw, onsets, opened, stop=folder.stop, **how
            )
            return lambda: partial(_write, score(), predictor.targets)

        folder.update(plan, settings, device, overwrite=overwrite)
    return folder.path


def _write(scored: Scored, targets: Targets, path: Path) -> dict[str, Any]:
    """Write a row for each stretch, and return the recording's mean scores."""
    columns, descriptions = score_columns(targets), scored.descriptions(targets)
    rows = [
        [round(start, 6), round(duration, 6), "+".join(texts) or "n/a"]
        + ["n/a" if np.isnan(score) else float(f"{score:.6g}") for score in scores]
        for start, duration, texts, scores in zip(
            scored.starts.tolist(),
            scored.durations.tolist(),
            descriptions,
            scored.scores,
            strict=True,
        )
    ]
    write_table(path, ["onset", "duration", "trial_type", *columns], rows)
    known = scored.scores[~np.isnan(scored.scores).any(1)]
    return {"Windows": len(known), "Mean": dict(zip(columns, known.mean(0).tolist(), strict=True))}

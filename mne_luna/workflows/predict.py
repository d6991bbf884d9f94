"""Applying a fitted model to many recordings as one job."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mne
import numpy as np
from mne.utils import logger, verbose

from ..channels import Montage, Picks
from ..channels.montages import plain_montage
from ..io import Data, Filter, Recording, Selection
from ..io.tables import write_table
from ..utils.docs import fill_doc
from ..utils.files import PathLike
from ..utils.logs import as_text
from ..windows import Instance, Windowing
from .results import Compute, Results

if TYPE_CHECKING:  # a run that finds everything up to date does without torch
    import torch

    from ..decoding.estimators.supervised import SupervisedEstimator
    from ..decoding.predictor import Predictor

SUFFIX = "_desc-luna_events.tsv"
AS_TRAINED = "as trained"
N_SHOWN = 20


@fill_doc
@verbose
def predict(
    model: PathLike | SupervisedEstimator,
    data: Data,
    out: PathLike = "predictions",
    *,
    subjects: Filter = None,
    sessions: Filter = None,
    tasks: Filter = None,
    acquisitions: Filter = None,
    runs: Filter = None,
    picks: Picks = AS_TRAINED,
    montage: Montage | None = AS_TRAINED,
    allow_other_electrodes: bool = False,
    step: float | None = None,
    events: str | Sequence[str] | None = None,
    event_column: str | None = None,
    reject_by_annotation: bool = True,
    device: str | torch.device = "auto",
    precision: str = "auto",
    overwrite: bool = False,
    verbose: bool | str | int | None = None,
) -> Path:
    """Apply a fitted decoder to many recordings, and save a table of predictions for each.

    The tables have the format of a BIDS events.tsv. A second call processes only recordings that
    are new or have changed. Unusable recordings are skipped, and listed in ``skipped.tsv``. Under
    ``torchrun``, the processes share the recordings.

    Parameters
    ----------
    model : path-like | LunaClassifier | LunaRegressor
        A fitted estimator or its file, such as the ``model.safetensors`` from :func:`finetune`.
    picks, montage : object
        The channels and their positions, as in :func:`embed`. By default, the settings that the
        decoder was trained with.
    events : str | list of str | None
        Predict at the events with these names, read from events.tsv or else from the file. By
        default, a decoder that was trained on time-locked epochs uses the event names of its
        training data, and any other uses regular windows.
    event_column : str | None
        The column of events.tsv that holds the event names. By default, the one used in training;
        or if you pass ``events``, ``trial_type`` or else ``value``.

    Returns
    -------
    out : Path
        The folder, with a ``*_desc-luna_events.tsv`` for each recording.

    See Also
    --------
    mne_luna.finetune
    mne_luna.LunaClassifier.annotate
    mne_luna.read_estimator

    Examples
    --------
    >>> clf = mne_luna.LunaClassifier("mini", frozen=True).fit(epochs, y)
    >>> folder = mne_luna.predict(clf, "recordings/s1.edf", "predictions")
    >>> (folder / "s1_desc-luna_events.tsv").read_text().split()[:3]
    ['onset', 'duration', 'trial_type']
    """
    selection = Selection(data, (subjects, sessions, tasks, acquisitions, runs))
    results = Results(selection, out, SUFFIX, overwrite)
    asked: dict[str, Any] = {
        "picks": repr(picks) if isinstance(picks, slice) else picks,
        "step": step,
    }
    asked |= {"montage": AS_TRAINED if _is_as_trained(montage) else plain_montage(montage)}
    asked |= {"events": events, "event_column": event_column, "reject": reject_by_annotation}
    if results.finish_if_repeated(model, asked | {"device": str(device), "precision": precision}):
        _log_means(results)
        return results.folder.path

    from ..decoding.estimators.kinds import read_estimator
    from ..decoding.estimators.supervised import SupervisedEstimator
    from ..runtime.runner import Runner

    estimator = read_estimator(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(estimator, SupervisedEstimator):
        raise ValueError(
            f"A {type(estimator).__name__} predicts nothing. Pass a classifier or a regressor."
        )
    network, predictor = estimator.model_, estimator.predictor_
    names = None if events is None else [str(name) for name in np.atleast_1d(events)]
    if names is None and predictor.conditions.around_events:
        names, event_column = predictor.events, event_column or predictor.event_column
        if not names:
            raise ValueError("The model was trained around events. Name them with events=.")
    if names and step is not None:
        raise ValueError(
            "step= is for regular windows, but these are cut at events. Leave out step=."
        )
    picks = estimator.picks if _is_as_trained(picks) else picks
    montage = estimator.montage if _is_as_trained(montage) else montage
    duration = predictor.conditions.duration
    options = Windowing(picks, montage, None, duration, step, reject_by_annotation)
    runner = Runner(network, device, precision, results.folder.ranks)
    settings = {"job": "predictions", **options.describe(), "model_sha256": runner.digest}
    settings |= {"step": step, "events": names, "event_column": event_column}
    settings |= {"predictor": predictor.to_dict(), "reject_by_annotation": reject_by_annotation}

    def plan(recording: Recording, raw: Instance) -> Compute:
        raw = raw if isinstance(raw, mne.io.BaseRaw) else recording.read_raw()
        onsets = np.unique(recording.onsets_of(names, raw, event_column)[0]) if names else None
        allowed = allow_other_electrodes or estimator.allow_other_electrodes
        windows = predictor.open(raw, replace(options, onsets=onsets), allow_others=allowed)
        write = partial(_write, predictor, predictor.conditions.missing_from(windows))
        return lambda: partial(write, *predictor.score(runner, raw, onsets, windows))

    results.update(plan, settings, runner)
    if results.folder.ranks.is_first:
        _log_means(results)
    return results.folder.path


def _log_means(results: Results) -> None:
    """Show the mean scores of the first recordings."""
    found = {one.short_name: about["Mean"] for one, about in results.sidecars().items()}
    rows = [
        [name, *("n/a" if x is None else f"{x:.3g}" for x in means.values())]
        for name, means in islice(found.items(), N_SHOWN)
    ]
    table = as_text([["recording", *next(iter(found.values()))], *rows])
    rest = f"\nThose of {len(found) - len(rows)} more are in the JSON files." * (
        len(found) > N_SHOWN
    )
    logger.info(f"The means of each recording:\n{table}{rest}")


def _is_as_trained(value: object) -> bool:
    return isinstance(value, str) and value == AS_TRAINED


def _write(
    predictor: Predictor, missing: list[str], spans: np.ndarray, scores: np.ndarray, path: Path
) -> dict[str, Any]:
    """Write a row for each stretch, and return the recording's mean scores."""
    rows = [
        [*span, "+".join(predictor.describe(some)) or "n/a"]
        + ["n/a" if np.isnan(score) else float(f"{score:.6g}") for score in some]
        for span, some in zip(spans.round(6).tolist(), scores, strict=True)
    ]
    write_table(path, ["onset", "duration", "trial_type", *predictor.columns], rows)
    known = scores[~np.isnan(scores).any(1)]
    means = dict(zip(predictor.columns, known.mean(0), strict=True))
    return {"Windows": len(known), "Mean": means, "MissingElectrodes": missing}

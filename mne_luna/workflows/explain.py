"""Telling which channels, times and frequencies a fitted estimator decides by."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from mne.utils import logger, verbose
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..dataset import Split, Splitter, WindowSet
from ..dataset.splits import check_splits
from ..decoding.estimators.base import LunaEstimator
from ..decoding.estimators.kinds import LunaClassifier, LunaRegressor
from ..decoding.estimators.supervised import SupervisedEstimator
from ..decoding.estimators.transformer import LunaTransformer
from ..decoding.estimators.trials import Trials
from ..decoding.explaining.explanation import N_PAIRS, N_TIMES, Explainer, Explanation, Score
from ..decoding.fitting import fit
from ..decoding.probing import Sample
from ..utils.checks import check_count, listing
from ..utils.docs import fill_doc
from ..windows import Windows

N_FOLDS = 5


@fill_doc
@verbose
def explain(
    estimator: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    n_pairs: int = N_PAIRS,
    n_times: int = N_TIMES,
    bands: Sequence[float] | None = None,
    seed: int = 0,
    verbose: bool | str | int | None = None,
) -> Explanation:
    """Measure how much a decoder relies on each channel, time segment and frequency band.

    One part of a trial, such as a channel, is replaced twice: with that part from each of two
    trials that have different labels. The part's importance is how far the two predictions differ
    in the direction of those labels, averaged over many such pairs.

    Parameters
    ----------
    estimator : LunaClassifier | LunaRegressor | sklearn.pipeline.Pipeline
        A fitted decoder, which is not modified. A pipeline must begin with a
        :class:`LunaTransformer`.
    X : mne.Epochs | list of mne.Epochs | array, shape (n_trials, n_channels, n_times)
        Trials that the decoder was not fitted on. If it was fitted on any of them, copies of it are
        cross-validated in up to five folds, and explained on the held-out trials.
    groups : array-like, shape (n_trials,) | str | None
        The subject of each trial, as in ``fit``. The confidence intervals are over subjects if
        there are at least eight or each has a single label, and otherwise over pairs of trials.
    n_pairs : int
        The maximum number of pairs of trials. More pairs give narrower intervals, and take longer.
    n_times : int
        The number of time segments.
    bands : list of float | None
        The edges of the frequency bands in Hz. By default, the passband is divided at 4, 8, 13, 20,
        30 and 45 Hz.
    seed : int
        The random seed for the choice of trials.

    Returns
    -------
    explanation : Explanation
        The importances with their intervals. Print it, or call its ``plot`` method.

    See Also
    --------
    mne_luna.Explanation
    mne_luna.viz.plot_explanation
    mne_luna.evaluate

    Examples
    --------
    >>> clf = mne_luna.LunaClassifier("mini", frozen=True).fit(epochs[:40], y[:40])
    >>> found = mne_luna.explain(clf, epochs[40:], y[40:], n_pairs=4)
    >>> found.unit, found.channels.values.shape
    ('log odds', (8,))
    """
    check_count("seed", seed, least=0)
    estimator = getattr(estimator, "best_estimator_", estimator)
    first, rest = _taken_apart(estimator)
    check_is_fitted(estimator)
    trials = Trials.of(X, first.info, first.tmin)
    is_seen = np.isin(trials.signatures, first._seen) & (trials.signatures != 0)
    start = partial(Explainer, seed=seed, n_pairs=n_pairs, n_times=n_times, bands=bands)
    if is_seen.any():
        logger.info(
            f"The decoder was fitted on {is_seen.sum()} of these trials, so copies of it are "
            "cross-validated instead"
        )
    if isinstance(first, SupervisedEstimator) and is_seen.any():
        job = first._prepare(X, y, groups)
        splitter, runner = job.splitter, job.runner
        explainer = start(splitter.windows)
        sample = Sample(
            splitter.windows, splitter.everything, job.options.kinds, job.options, runner
        )

        def refit(split: Split) -> Score:
            predictor = fit(splitter, split, job.options, runner, sample).predictor
            return predictor.scorer(runner.of(predictor.network))

        return _in_folds(explainer, splitter, refit)

    runner, windows = first._runner(first.model_), _labelled(first, estimator, trials, y, groups)
    explainer = start(windows)
    if isinstance(first, SupervisedEstimator):
        explainer.add(np.arange(len(windows)), first.predictor_.scorer(runner))
        return explainer.result()

    def scorer(model: Any) -> Score:
        return partial(_through, model, lambda some: runner.run(first._pooled(runner), some)[1])

    if not is_seen.any():
        explainer.add(np.arange(len(windows)), scorer(rest))
        return explainer.result()
    features, y = first.transform(X), np.asarray(y)
    splitter = Splitter(windows, seed, trials.rank_in_time(), trials.sharing_samples)

    def refit_rest(split: Split) -> Score:
        return scorer(clone(rest).fit(features[seen := np.union1d(*split[:2])], y[seen]))

    return _in_folds(explainer, splitter, refit_rest)


def _taken_apart(estimator: Any) -> tuple[Any, Pipeline | None]:
    """Return the step that reads EEG, and those that follow it."""
    if isinstance(estimator, Pipeline) and len(estimator) == 1:
        estimator = estimator[0]
    if isinstance(estimator, SupervisedEstimator):
        return estimator, None
    if isinstance(estimator, Pipeline) and isinstance(estimator[0], LunaTransformer):
        return estimator[0], estimator[1:]
    raise TypeError(
        "estimator must be a LunaClassifier, a LunaRegressor, or a pipeline that begins with a "
        f"LunaTransformer, got {type(estimator).__name__}."
    )


def _labelled(
    first: LunaEstimator, estimator: Any, trials: Trials, y: Any, groups: Any
) -> WindowSet:
    """Prepare the trials as for predicting, with labels in the order of the decoder's outputs."""
    kind = LunaClassifier if is_classifier(estimator) else LunaRegressor
    reader = kind(groups=getattr(first, "groups", None))
    targets, codes, _ = reader._read_y(reader._one_per_trial(y, "y", trials))
    own = first.predictor_.targets.names if isinstance(first, SupervisedEstimator) else None
    if targets.kind == "classes":
        own = list(estimator.classes_) if own is None else own
        places = {key: place for place, name in enumerate(own) for key in (name, str(name))}
        if strays := [name for name in targets.names if not {name, str(name)} & places.keys()]:
            raise ValueError(f"y has {listing(strays)}, but the classes are {listing(own)}.")
        codes = np.take([places.get(name, places.get(str(name))) for name in targets.names], codes)
        targets = replace(targets, names=own)
    elif own and len(own) != len(targets.names):
        raise ValueError(f"y has {len(targets.names)} columns, but the decoder has {len(own)}.")
    conditions, runner = first.conditions_, first._runner(first.model_)
    parts, names = first._open_new(trials, conditions), reader._subjects(trials, groups)
    windows = first._window_set(trials, parts, conditions, runner, names)
    return replace(windows, label=codes, targets=targets)


def _in_folds(
    explainer: Explainer, splitter: Splitter, refit: Callable[[Split], Score]
) -> Explanation:
    windows = splitter.windows
    # For a label of subjects, each fold needs two to compare.
    most = len(windows.subjects) // (1 + windows.has_label_of_subjects)
    splits = splitter.with_folds(min(N_FOLDS, max(2, most)) if most > 1 else N_FOLDS)
    check_splits(windows, splits)
    for split in splits:
        explainer.add(split.test, refit(split), len(splits))
    return explainer.result()


def _through(model: Any, encode: Score, windows: Windows) -> np.ndarray:
    """Return the logits or values that a scikit-learn model gives for the windows' features."""
    features = encode(windows)
    if not is_classifier(model):
        return model.predict(features).reshape(len(features), -1)
    if not hasattr(model, "decision_function"):
        return np.log(np.clip(model.predict_proba(features), 1e-3, None))
    found = model.decision_function(features)
    return np.c_[np.zeros(len(found)), found] if found.ndim == 1 else found

"""Fitting the model and the baselines on each split, and predicting its test windows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from mne.utils import logger

from ..dataset import Split, WindowSet
from ..runtime.runner import Runner
from ..training.options import FinetuningOptions
from .features import BASELINES, LUNA, FeatureSet, baseline_features, luna_features
from .fitting import Sample, fit, probe_limit
from .predictor import Predictor

CHANCE = "chance"


def cross_validate(
    windows: WindowSet,
    folds: Sequence[Split],
    final: Split | None,
    options: FinetuningOptions,
    runner: Runner,
    folder: Path,
) -> tuple[dict[str, np.ndarray], Predictor]:
    """Return each method's predictions, with a row for every window, and the model to keep.

    That is fitted on ``final``, or else is the one fold's.
    """
    luna = luna_features(runner, windows, options.pool)
    baselines = [baseline_features(name, windows) for name in BASELINES]
    if final and len(windows) <= probe_limit(options):  # each window once, not once in each fold
        for features in (luna, *baselines):
            features.kept = features.extract(windows, np.arange(len(windows)), runner)
    shape = len(windows), len(windows.targets.names)
    predicted = {method: np.zeros(shape) for method in (LUNA, *BASELINES, CHANCE)}
    linear = replace(options, frozen=True)
    for number, split in enumerate(folds, start=1):
        if final:
            logger.info(f"Fold {number} of {len(folds)}")
        name = f"fold-{number}" if final else "final"
        predictor = fit(windows, split, options, runner, luna, folder / name)
        if predictor.probe and luna.kept is not None:
            outputs = {LUNA: predictor.probe(luna.kept[split.test])}
        else:
            fitted = runner.of(predictor.network)
            outputs = {LUNA: FeatureSet(LUNA, fitted.logits).extract(windows, split.test, fitted)}
        for features in baselines:
            sample = Sample(features, windows, split, linear, runner)
            test = features.extract(windows, split.test, runner)
            outputs[features.name] = sample.probe(is_final=True)(test)
        for method, table in (outputs | {CHANCE: np.zeros_like(outputs[LUNA])}).items():
            predicted[method][split.test] = predictor.targets.decode(table)
    if final:
        logger.info("Fitting the model to keep, on all folds")
        predictor = fit(windows, final, options, runner, luna, folder / "final")
    return predicted, predictor

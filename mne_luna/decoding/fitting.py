"""From a pretrained network and labelled windows to a predictor."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from mne.utils import logger

from ..dataset import Split, WindowSet
from ..dataset.sampling import at_most
from ..model.config import PATCH_SAMPLES
from ..model.luna import Luna
from ..model.pooling import pool_latent, segment_edges
from ..runtime.devices import own_random_numbers, usual_torch_state
from ..runtime.runner import Runner
from ..training.finetuning import Finetuning
from ..training.loop import Run
from ..training.options import FinetuningOptions
from ..training.records import Records
from ..windows import Batch
from .features import LUNA, FeatureSet, luna_features
from .predictor import Predictor
from .probe import Probe, Prober

MAX_PROBE_WINDOWS = 50_000
# Beyond so many windows, more add little to validation, or to a probe that starts off training.
ENOUGH_WINDOWS = 10_000


def probe_limit(options: FinetuningOptions) -> int:
    """Return the most training windows that the probe is fitted on."""
    return MAX_PROBE_WINDOWS if options.frozen else ENOUGH_WINDOWS


@usual_torch_state()
def fit(
    windows: WindowSet,
    split: Split,
    options: FinetuningOptions,
    runner: Runner,
    features: FeatureSet | None = None,
    folder: Path | None = None,
) -> Predictor:
    """Fit a linear probe on the runner's network; then, from there, train a copy of it all.

    ``features`` may hold what that network gives. Training can be resumed if it has a ``folder``.
    """
    features, records = features or luna_features(runner, windows, options.pool), Records(folder)
    sample = Sample(features, windows, split, options, runner)
    windows, targets = replace(windows, targets=sample.targets), sample.targets
    probe, width = sample.probe(is_final=options.frozen), runner.network.config.latent_width
    with own_random_numbers(options.seed, runner.device):
        model = runner.network.with_classifier(len(targets.names), len(probe.centre) // width)
        _set_readout(model, probe)
        assert model.classifier is not None
        torch.nn.init.zeros_(model.classifier.mlp.fc2.weight)  # so that it starts as the probe
        if not options.frozen:
            split = split._replace(validation=sample.rows[sample.held])
            task = Finetuning(model, windows, split, options, runner.ranks.size)
            is_probe = _train(Run(task, runner, records)) == 0
            if sample.refits:
                _set_readout(model, sample.refitted(probe, None if is_probe else model))
    predictor = Predictor(model.eval(), targets, windows.conditions)
    predictor.probe, predictor.log = probe if options.frozen else None, records.log()
    return predictor


class Sample:
    """The features of the training and validation windows that a linear probe is fitted on."""

    def __init__(
        self,
        features: FeatureSet,
        windows: WindowSet,
        split: Split,
        options: FinetuningOptions,
        runner: Runner,
    ) -> None:
        self._windows, self._views, self._runner = windows, features.views, runner
        self.targets = windows.targets.scaled_to(windows.label[np.union1d(*split[:2])])
        balanced = bool(options.class_weight)
        self._prober = Prober(replace(windows, targets=self.targets), balanced)
        training, validation = (
            rows[at_most(most, windows.strata[rows], options.seed, balanced=balanced)]
            for rows, most in zip(split, (probe_limit(options), ENOUGH_WINDOWS), strict=False)
        )
        self.rows = np.union1d(training, validation)
        self.held = np.isin(self.rows, validation)
        is_small = len(split.training) + len(split.validation) <= ENOUGH_WINDOWS
        self.refits = options.refit and is_small and bool(len(validation))
        self._x = features.extract(windows, self.rows, runner)

    @usual_torch_state()
    def probe(self, *, is_final: bool) -> Probe:
        """Return the probe that validation prefers; a final one may then learn from that too."""
        best = partial(self._prober.best, refit=is_final and self.refits)
        return self._runner.ranks.on_first(
            lambda: best((self._x, self.rows), self.held, self._views)
        )

    def refitted(self, probe: Probe, model: Luna | None) -> Probe:
        """Fit on all rows what adds to a trained model's head; or, without one, the probe again."""
        x, offsets = self._x[:, probe.view], np.zeros(1, np.float32)
        if model is not None:
            runner, config = self._runner.of(model), model.config
            edges = segment_edges(config.n_segments, self._windows.n_samples // PATCH_SAMPLES)

            def outputs_and_features(batch: Batch) -> torch.Tensor:
                assert runner.network.classifier is not None
                latent = runner.encode(batch).latent
                outputs = runner.network.classifier(latent).float()
                return torch.cat([outputs, pool_latent(latent, edges)], 1)

            both = FeatureSet(LUNA, outputs_and_features).extract(self._windows, self.rows, runner)
            offsets, x = np.split(both, [config.n_classes], axis=1)
        refit = partial(self._prober.fit, (x, self.rows), probe.penalty, offsets)
        return self._runner.ranks.on_first(refit)


def _train(run: Run) -> int | None:
    """Leave the task's model on the CPU with its best weights, and return their step."""
    run.train()
    if not run.progress.finished:  # a signal that the program ignores has stopped it
        raise KeyboardInterrupt
    model, best = run.task.model, run.progress.best_step
    model.load_state_dict(run.ranks.on_first(partial(run.records.read_best, model)))
    model.requires_grad_().cpu().eval().zero_grad()
    if best is not None:
        logger.info(f"Keeping the weights of step {best}" + ", the linear probe" * (not best))
    return best


def _set_readout(model: Luna, probe: Probe) -> None:
    assert model.readout is not None
    state = {"centre": probe.centre, "spread": probe.spread}
    state |= {"linear.weight": probe.weight, "linear.bias": probe.bias}
    model.readout.load_state_dict({name: torch.from_numpy(x) for name, x in state.items()})

"""From a pretrained network and labelled windows to a fitted network."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from mne.utils import logger
from torch import Tensor

from ..datasets.folds import at_most
from ..datasets.windowset import WindowSet
from ..inference.batching import batch_size_for, map_batches
from ..inference.lending import model_for_inference
from ..model.config import PATCH_SAMPLES
from ..model.luna import Luna
from ..model.pooling import count_segments, pool_latent, segment_edges
from ..training.finetuning import Finetuning, Labelled
from ..training.loop import Run
from ..training.ranks import Ranks
from ..training.records import Records
from ..training.settings import Tuning
from ..training.step import Stepper, seed_torch
from ..training.targets import Targets
from .probe import MAX_WINDOWS, Probe, Prober, preferred

# Beyond so many windows, more add little to validation, or to a probe that starts off training.
FEW_WINDOWS = 10_000

Views = Callable[[np.ndarray], list[np.ndarray]]  # from rows of the data to their features

_HEADS = ("decoder.", "classifier.", "readout.")


@dataclass(frozen=True)
class Fitter:
    """Fits a linear probe on the frozen encoder; then, from there, trains the whole network.

    ``held`` marks the validation windows among the data.
    """

    tuning: Tuning
    device: torch.device
    precision: str
    ranks: Ranks = field(default_factory=Ranks)

    def fit(
        self,
        start: Luna,
        targets: Targets,
        data: Labelled,
        held: np.ndarray,
        records: Records,
        views_of: Views,
    ) -> Luna:
        """Return a new network, on the CPU. ``views_of`` gives ``start``'s :meth:`views`."""
        tuning = self.tuning
        rows = self._sample(targets, data.y, held, MAX_WINDOWS if tuning.frozen else FEW_WINDOWS)
        sample = views_of(rows), targets, data.y[rows], held[rows]
        probe = self.ranks.on_first(partial(self._probe, *sample, is_final=tuning.frozen))
        del sample
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            seed_torch(tuning.seed, self.device)
            model = _with_heads(start, probe)
            if tuning.frozen:
                return model.eval()
            sides = data[~held], data[rows[held[rows]]]
            model = self._train(
                Finetuning(model, targets, *sides, tuning, self.ranks.size), records
            )
        if self._refits(held):
            self._refit_readout(model, targets, data, probe.penalty)
        return model

    def fit_baseline(
        self, views_of: Views, targets: Targets, y: np.ndarray, held: np.ndarray
    ) -> Probe:
        """Fit other features just as a frozen encoder's."""
        rows = self._sample(targets, y, held, MAX_WINDOWS)
        return self._probe(views_of(rows), targets, y[rows], held[rows], is_final=True)

    def views(self, start: Luna, windows: WindowSet, *, around_events: bool) -> list[np.ndarray]:
        """Return the features that the probe may read, the preferred ones first.

        ``start`` is in eval mode on our device.
        """
        pool, n_patches = self.tuning.pool, windows.n_samples // PATCH_SAMPLES
        width = start.config.latent_width
        edges = segment_edges(count_segments(pool, n_patches, width), n_patches)
        views = [self.apply(lambda *x: pool_latent(start.encode(*x), edges), windows)]
        if pool == "auto" and len(edges) > 2:
            shares = (np.diff(edges) / n_patches).astype(np.float32)
            segments = views[0].reshape(-1, len(shares), width)
            views.insert(around_events, np.einsum("s,nsh->nh", shares, segments))
        return views

    def apply(self, function: Callable[[Tensor, Tensor], Tensor], windows: WindowSet) -> np.ndarray:
        """Return a function of each window's signals and positions, sharing it among the ranks."""
        batches = []
        for store, indices in windows.by_channel_count():
            size = batch_size_for(len(indices), store.n_channels, store.n_samples, self.device)
            batches += np.split(indices, range(size, len(indices), size))

        def load(indices: np.ndarray) -> tuple[np.ndarray, ...]:
            return indices, *windows.load(indices)[:2]

        own = batches[self.ranks.rank :: self.ranks.size]
        done = list(map_batches(function, own, load, self.device, self.precision))
        places, results = zip(*(p for some in self.ranks.gather(done) for p in some), strict=True)
        return np.concatenate(results)[np.argsort(np.concatenate(places))]

    def _sample(self, targets: Targets, y: np.ndarray, held: np.ndarray, most: int) -> np.ndarray:
        """Return the rows for a probe, of both sides."""
        strata, balanced = targets.strata(y), bool(self.tuning.class_weight)
        training, validation = (
            np.flatnonzero(side)[at_most(n, strata[side], self.tuning.seed, balanced=balanced)]
            for side, n in ((~held, most), (held, FEW_WINDOWS))
        )
        return np.union1d(training, validation)

    def _probe(
        self,
        views: list[np.ndarray],
        targets: Targets,
        y: np.ndarray,
        held: np.ndarray,
        *,
        is_final: bool,
    ) -> Probe:
        prober = Prober(targets, bool(self.tuning.class_weight))
        probes = [prober.choose((x[~held], y[~held]), (x[held], y[held])) for x in views]
        probe = preferred(probes)
        if is_final and self._refits(held):
            return prober.fit((views[probes.index(probe)], y), probe.penalty)
        return probe

    def _refits(self, held: np.ndarray) -> bool:
        return self.tuning.refit and bool(held.any()) and len(held) <= FEW_WINDOWS

    def _train(self, task: Finetuning, records: Records) -> Luna:
        stepper = Stepper(task, self.tuning.settings(), self.device, self.precision, self.ranks)
        run = Run(stepper, records)
        run.train()
        if not run.progress.finished:  # a signal that the program ignores has stopped it
            raise KeyboardInterrupt
        if (best := run.progress.best_step) is not None:
            logger.info(f"Keeping the weights of step {best}" + ", the linear probe" * (not best))
        return self.ranks.on_first(records.read_model)

    def _refit_readout(self, model: Luna, targets: Targets, data: Labelled, penalty: float) -> None:
        edges = segment_edges(model.config.n_segments, data.windows.n_samples // PATCH_SAMPLES)

        def outputs_and_features(signals: Tensor, positions: Tensor) -> Tensor:
            assert network.classifier is not None
            latent = network.encode(signals, positions)
            return torch.cat([network.classifier(latent).float(), pool_latent(latent, edges)], 1)

        with model_for_inference(model, self.device) as (network, _):
            both = self.apply(outputs_and_features, data.windows)
        offsets, features = np.split(both, [model.config.n_classes], axis=1)
        fit = Prober(targets, bool(self.tuning.class_weight)).fit
        _set_readout(model, self.ranks.on_first(partial(fit, (features, data.y), penalty, offsets)))


def _with_heads(start: Luna, probe: Probe) -> Luna:
    """Return a copy of the encoder whose heads, together, give just what the probe gives."""
    n_outputs, n_features = probe.weight.shape
    n_segments = n_features // start.config.latent_width
    config = replace(start.config, decoder=False, n_classes=n_outputs, n_segments=n_segments)
    model = Luna(config)
    state = {k: v for k, v in start.state_dict().items() if not k.startswith(_HEADS)}
    model.load_state_dict(model.state_dict() | state)
    _set_readout(model, probe)
    assert model.classifier is not None
    torch.nn.init.zeros_(model.classifier.mlp.fc2.weight)
    model.history = list(start.history)
    return model


def _set_readout(model: Luna, probe: Probe) -> None:
    assert model.readout is not None
    state = {"centre": probe.centre, "spread": probe.spread}
    state |= {"linear.weight": probe.weight, "linear.bias": probe.bias}
    model.readout.load_state_dict({name: torch.from_numpy(x) for name, x in state.items()})

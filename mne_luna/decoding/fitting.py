"""From a pretrained network and labelled windows to a fitted network."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from mne.utils import logger
from torch import Tensor

from ..datasets.windowset import WindowSet
from ..inference.batching import batch_size_for, map_batches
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
from .probe import MAX_WINDOWS, Probe, fit_probe, preferred

# A probe that only starts off fine-tuning needs no more; nor does validation.
MAX_STARTING_WINDOWS = 10_000

_HEADS = ("decoder.", "classifier.", "readout.")


@dataclass(frozen=True)
class Fitter:
    """Fits a linear probe on the frozen encoder; then, from there, trains the whole network."""

    tuning: Tuning
    device: torch.device
    precision: str
    ranks: Ranks = field(default_factory=Ranks)

    def fit(
        self,
        start: Luna,
        targets: Targets,
        training: Labelled,
        validation: Labelled,
        records: Records,
        *,
        around_events: bool,
    ) -> Luna:
        """Return a new network, on the CPU. ``start`` is in eval mode on our device."""
        tuning = self.tuning
        validation = validation.at_most(MAX_STARTING_WINDOWS, targets, tuning.seed)
        most = MAX_WINDOWS if tuning.frozen else MAX_STARTING_WINDOWS
        sample = training.at_most(most, targets, tuning.seed)
        probe = self.ranks.from_first(
            self._probe(start, targets, sample, validation, around_events)
        )
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            seed_torch(tuning.seed, self.device)
            model = _with_heads(start, probe)
            if tuning.frozen:
                return model.eval()
            task = Finetuning(model, targets, training, validation, tuning, self.ranks.size)
            stepper = Stepper(task, tuning.settings(), self.device, self.precision, self.ranks)
            run = Run(stepper, records)
            run.train()
            if (best := run.progress.best_step) is not None:
                logger.info(
                    f"Keeping the weights of step {best}" + ", the linear probe" * (not best)
                )
            return self.ranks.from_first(records.read_model() if self.ranks.is_first else model)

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

    def _probe(
        self,
        start: Luna,
        targets: Targets,
        training: Labelled,
        validation: Labelled,
        around_events: bool,
    ) -> Probe:
        pool, n_patches = self.tuning.pool, training.windows.n_samples // PATCH_SAMPLES
        width = start.config.latent_width
        edges = segment_edges(count_segments(pool, n_patches, width), n_patches)

        def encode(signals: Tensor, positions: Tensor) -> Tensor:
            return pool_latent(start.encode(signals, positions), edges)

        seen = self.apply(encode, training.windows)
        unseen = self.apply(encode, validation.windows) if len(validation) else seen[:0]
        views = [(seen, unseen)]
        if pool == "auto" and len(edges) > 2:
            shares = (np.diff(edges) / n_patches).astype(np.float32)
            shape = len(shares), width
            means = shares @ seen.reshape(-1, *shape), shares @ unseen.reshape(-1, *shape)
            views.insert(around_events, means)  # whichever comes first is preferred
        balanced = bool(self.tuning.class_weight)
        return preferred(
            [
                fit_probe((a, training.y), (b, validation.y), targets, balanced=balanced)
                for a, b in views
            ]
        )


def _with_heads(start: Luna, probe: Probe) -> Luna:
    """Return a copy of the encoder whose heads, together, give just what the probe gives."""
    n_outputs, n_features = probe.weight.shape
    n_segments = n_features // start.config.latent_width
    config = replace(start.config, decoder=False, n_classes=n_outputs, n_segments=n_segments)
    model = Luna(config)
    state = {k: v for k, v in start.state_dict().items() if not k.startswith(_HEADS)}
    readout = {"centre": probe.centre, "spread": probe.spread}
    readout |= {"linear.weight": probe.weight, "linear.bias": probe.bias}
    state |= {f"readout.{name}": torch.from_numpy(value) for name, value in readout.items()}
    model.load_state_dict(model.state_dict() | state)
    assert model.classifier is not None
    torch.nn.init.zeros_(model.classifier.mlp.fc2.weight)
    model.history = list(start.history)
    return model

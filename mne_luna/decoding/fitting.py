"""From a pretrained network and labelled windows to a predictor."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from mne.utils import logger
from torch import Tensor

from ..dataset import Split, Splitter, WindowSet
from ..model.config import LunaConfig
from ..model.luna import Luna
from ..runtime.devices import own_random_numbers, usual_torch_state
from ..runtime.runner import Runner
from ..training.finetuning import Finetuning
from ..training.loop import Run
from ..training.options import LUNA, FinetuningOptions
from ..training.records import Records
from .combination import COMBINED, PORTABLE, Combination, Probe, Stacks, kind_of, shares_of
from .context import Context
from .features import Features, extract, tuned_luna
from .features.scaling import aligned
from .predictor import Predictor
from .probing import Prober, Probes, Sample, truth_of
from .stacking import Stack, Truth

# With so many validation windows, those say how much a fine-tuned network should count.
ENOUGH_TO_WEIGH = 200
# A network soon tells its training subjects apart. So many others show if it learnt more than that.
ENOUGH_SUBJECTS = 30
N_BLOCKS = 16  # of neighbouring validation windows, which are not independent

Methods = dict[str, Collection[str]]  # the sets of features in each stack


class Fitted(NamedTuple):
    """A predictor, and the other ways to combine its features that it is compared with."""

    predictor: Predictor
    combination: Combination  # of LUNA's features; or, if it was tuned, of its outputs
    log: np.ndarray | None


@usual_torch_state()
def fit(
    splitter: Splitter,
    split: Split,
    options: FinetuningOptions,
    runner: Runner,
    sample: Sample | None = None,
    methods: Methods | None = None,
    folder: Path | None = None,
) -> Fitted:
    """Fit a linear model on each view, fine-tune the network if that helps, and weigh them all.

    ``sample`` may hold the features. Training can be resumed if it has a ``folder``.
    """
    windows, seen, records = splitter.windows, np.union1d(*split[:2]), Records(folder)
    check_options(windows, options)
    windows = replace(windows, targets=windows.targets.scaled_to(windows.label[seen]))
    sample = sample or Sample(windows, seen, options.kinds, options, runner)
    methods = {COMBINED: options.kinds, **(methods or {})}
    rows = sample.rows_to_fit(split)
    truth, kinds = truth_of(windows, rows, options), set().union(*methods.values())
    probes = runner.ranks.on_first(
        lambda: Prober(sample, rows, splitter.inner_folds(rows), kinds).fit(truth)
    )
    fitted = combine(sample, probes, truth, methods)
    network = partial(_with_heads, runner.network, probes.each.get(LUNA), truth.n_outputs)
    tuned, held = None, np.intersect1d(sample.rows, split.validation)
    if reason := reason_not_to_tune(windows, held, options):
        logger.info(reason)
    elif options.tunes:
        if options.refit:
            outputs = {name: x[rows.searchsorted(held)] for name, x in probes.held_out.items()}
        else:
            outputs = fitted.outputs(sample.features(held), windows.subject[held])
        validation = truth_of(windows, held, options)
        rival = float(validation.loss(outputs[LUNA]))
        with own_random_numbers(options.seed, runner.device):
            start, own = network(records.stored_config()), split._replace(validation=held)
            task = Finetuning(start, windows, own, options, runner.ranks.size, rival)
            tuned = _train(run := Run(task, runner, records))
        logits, loss = outputs[LUNA], run.progress.best_loss or 0.0
        if loss < rival or options.align:  # else it has lost already
            logits = _outputs_of(runner.of(tuned), windows, held, align=options.align)
            loss = float(validation.loss(logits))
        logger.info(f"LUNA's validation loss is {rival:.3f} frozen, and {loss:.3f} fine-tuned")
        # Luck picks the best step; all the more where each subject has just one label.
        by_subject = windows.has_label_of_subjects
        if _gain(logits, outputs[LUNA], validation, by_unit=by_subject) > (3 if by_subject else 1):
            fitted = _with_tuned(fitted, probes, truth, outputs | {LUNA: logits}, validation)
        else:
            tuned = None
    with own_random_numbers(options.seed, runner.device):
        model = tuned or _with_probe(network(), probes.each.get(LUNA))
    predictor = Predictor(model.eval(), windows.targets, windows.conditions_of(seen))
    if options.kinds != [LUNA] or options.align or options.context:
        predictor.combination = fitted.to_keep()
    predictor.is_tuned = tuned is not None
    return Fitted(predictor, fitted, records.log())


def combine(sample: Sample, probes: Probes, truth: Truth, methods: Methods) -> Combination:
    """Weigh the probes for each method, and for the montages that only some of them suit."""
    outputs, align = probes.held_out, sample.align

    @cache
    def stack(*views: str) -> Stack:
        if views == (LUNA,) and not align:  # its outputs are the network's, as they stand
            return Stack({LUNA: 1.0}, [0.0])
        return Stack.fit({view: outputs[view] for view in views}, truth)

    def stacks(kinds: Collection[str]) -> Stacks:
        views = [view for view in outputs if kind_of(view) in kinds]
        smaller = stack(*(view for view in views if view in PORTABLE))
        return Stacks(stack(*views), smaller, stack(LUNA) if LUNA in kinds else smaller)

    found = {name: stacks(kinds) for name, kinds in methods.items()}
    shares = shares_of(found[COMBINED].same, outputs)
    contexts = {
        name: Context.fit(own.same(outputs), sample.windows.timeline[probes.rows], n, truth)
        for name, own in found.items()
        if (n := sample.context)
    }
    return Combination(probes.layout, probes.each, found, shares, align, contexts)


def check_options(windows: WindowSet, options: FinetuningOptions) -> None:
    """Refuse options that make no sense for these windows."""
    if options.context and not windows.timeline.has_neighbours:
        raise ValueError(
            "context= needs windows that follow each other without a gap, as sleep epochs do, "
            "but none of these has a neighbour. Cut consecutive windows, or leave context= out."
        )
    if options.align and windows.has_label_of_subjects:
        raise ValueError(
            "align=True subtracts each subject's mean, which would erase this label, because "
            "most subjects have only one value of it. Leave align= out."
        )


def reason_not_to_tune(
    windows: WindowSet, validation: np.ndarray, options: FinetuningOptions
) -> str | None:
    """Say why fine-tuning is left out though it was asked for, if it is."""
    if not options.tunes:
        return None
    if not (n_subjects := len(np.unique(windows.subject[validation]))):
        return "There were too few subjects for a validation set, so LUNA was not fine-tuned."
    if options.tune == "auto" and n_subjects < ENOUGH_SUBJECTS and windows.has_label_of_subjects:
        return (
            "LUNA was not fine-tuned: when each subject has a single label, it takes "
            f"{ENOUGH_SUBJECTS} validation subjects to tell whether fine-tuning helps. Pass "
            "tune='all' to try it anyway."
        )
    return None


def _with_tuned(
    frozen: Combination, probes: Probes, truth: Truth, outputs: Features, validation: Truth
) -> Combination:
    """Put a fine-tuned network in the frozen one's place; ``outputs`` are those for validation."""

    @cache  # methods share their stacks
    def again(stack: Stack) -> Stack:
        others = {view: probes.held_out[view] for view in stack.weights if view != LUNA}
        if not (LUNA in stack.weights and others and len(outputs[LUNA]) >= ENOUGH_TO_WEIGH):
            return stack
        rest = Stack.fit(others, truth)
        both = Stack.fit({LUNA: outputs[LUNA], "rest": rest(outputs)}, validation)
        share = both.weights["rest"]
        weights = {LUNA: both.weights[LUNA]} | {v: share * w for v, w in rest.weights.items()}
        new = Stack(weights, (both.bias + share * np.array(rest.bias)).tolist())
        # The old weights rest on five times the subjects, and the new ones are judged on their own.
        return new if _gain(new(outputs), stack(outputs), validation) > 2 else stack

    methods = {name: Stacks(*map(again, own)) for name, own in frozen.methods.items()}
    others = {name: probe for name, probe in frozen.probes.items() if name != LUNA}
    shares = shares_of(methods[COMBINED].same, outputs)
    return replace(frozen, probes=others, methods=methods, shares=shares)


def _with_heads(
    network: Luna, probe: Probe | None, n_outputs: int, stored: LunaConfig | None = None
) -> Luna:
    """Return a copy of the encoder under heads that give 0, or like those of a saved run.

    A start from the probe, which fits its own trials too well, would leave little to learn from.
    """
    n_segments = len(probe.scaler.centre) if probe else 0
    model = network.with_classifier(n_outputs, stored.n_segments if stored else n_segments)
    assert model.classifier is not None
    torch.nn.init.zeros_(model.classifier.mlp.fc2.weight)
    if probe and model.readout and model.readout.n_segments == n_segments:
        assert probe.scaler.spread is not None
        torch.nn.init.zeros_(model.readout.linear.weight)
        model.readout.centre.copy_(probe.scaler.centre.flatten())
        model.readout.spread.copy_(probe.scaler.spread.flatten())
    return model


def _with_probe(model: Luna, probe: Probe | None) -> Luna:
    if probe and model.readout:
        model.readout.linear.load_state_dict({"weight": probe.coefficients.T, "bias": probe.bias})
    return model


def _train(run: Run) -> Luna:
    """Return the task's network on the CPU, with its best weights."""
    run.train()
    if not run.progress.finished:  # a signal that the program ignores has stopped it
        raise KeyboardInterrupt
    model = run.task.result()
    model.load_state_dict(run.ranks.on_first(partial(run.records.read_best, model)))
    model.requires_grad_().cpu().eval().zero_grad()
    return model


def _gain(outputs: Tensor, rival: Tensor, truth: Truth, *, by_unit: bool = False) -> float:
    """Return by how many standard errors the loss is lower than the rival's."""
    blocks = np.array_split(np.arange(len(outputs)), min(N_BLOCKS, len(outputs)))
    if by_unit:
        blocks = [np.flatnonzero(truth.units == unit) for unit in np.unique(truth.units)]
    gains = [float(truth[b].loss(rival[b]) - truth[b].loss(outputs[b])) for b in blocks]
    error = np.std(gains) / np.sqrt(len(gains) - 1) if len(gains) > 1 else np.inf
    return float(np.mean(gains) / (error + 1e-12))


def _outputs_of(runner: Runner, windows: WindowSet, rows: np.ndarray, *, align: bool) -> Tensor:
    logits = extract([tuned_luna(runner)], windows, rows, runner)[LUNA]
    return aligned(LUNA, logits, windows.subject[rows]) if align else logits

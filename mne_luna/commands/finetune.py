"""``mne-luna finetune``."""

from collections import defaultdict
from typing import Any

import click

import mne_luna

from ..training.options import FinetuningOptions as Defaults
from . import options as shared
from .options import as_options, flag, list_option, option, setting

KINDS = click.Choice(["classification", "regression"])


@click.command(
    epilog="""\b
Examples:
  mne-luna finetune edfs/ --labels labels.csv --target diagnosis --folds 5
  mne-luna finetune edfs/ --labels nights.csv --target annotations --window 30 --context 2
  mne-luna finetune ~/bids/bci --target trial_type --classes left=T1,right=T2 --tmax 4 --out run
  mne-luna finetune ~/bids/sleep --target stage --classes W,N1,N2,N3=N3+N4,R --window 30 --out run
  mne-luna finetune ~/bids/clinic --target trial_type --background clean --window 2 --out run"""
)
@option(
    "--target",
    "What to decode: a column of --labels, events.tsv or participants.tsv; or annotations, task "
    "or session.",
    required=True,
)
@option("--out", "The folder for the model and its scores.", "finetuned", metavar="DIR")
@shared.model_option
@list_option(
    "--classes",
    "[NAME=]VALUE,...",
    "The values of the target to use. NAME=A+B merges A and B into the class NAME.",
)
@option("--kind", "The kind of target.  [default: inferred from its values]", type=KINDS)
@option("--background", "Add a class for the time outside all labelled events.", metavar="NAME")
@shared.epoch_options
@option(
    "--passband",
    "Band-pass filter all data to these edges, in Hz.",
    float,
    nargs=2,
    metavar="LOW HIGH",
)
@option(
    "--folds", "Cross-validate in this many folds.  [default: test on a fifth of the subjects]", int
)
@option(
    "--splits",
    "A table with the columns participant_id and split (train, validation or test).",
    metavar="FILE",
)
@shared.dataset_options
@option("--permutations", "The number of label permutations for a p-value.", 0)
@flag("--explain", "Report the importance of channels, times and frequency bands.")
@list_option(
    "--features",
    "NAME,...",
    "The feature sets: any of luna, spectrum, covariance, waveform.  [default: all]",
)
@flag(
    "--align", "Subtract each subject's mean features. Only for labels that vary within subjects."
)
@option(
    "--context",
    "Also use this many windows before and after each one, as for sleep staging.",
    Defaults.context,
)
@flag("--frozen", "Skip fine-tuning and fit only linear models, which is much faster.")
@setting(
    "--pool",
    "The time segments of LUNA's output to decode from: auto, mean or a number.",
    Defaults.pool,
)
@setting(
    "--tune",
    "The layers to fine-tune: auto, all, lora, or a number of final blocks.",
    Defaults.tune,
)
@option(
    "--learning-rate",
    "The peak learning rate.  [default: 1e-4; 1e-3 for mini and for --tune lora]",
    float,
)
@option(
    "--max-passes",
    "The maximum number of passes over the training data.",
    Defaults.max_passes,
    type=float,
)
@option(
    "--patience", "Stop after this many passes without a better validation loss.", Defaults.patience
)
@option("--batch-size", "Windows in a training batch, per process.", Defaults.batch_size)
@option(
    "--layer-decay",
    "The factor on the learning rate for each block away from the output.  [default: 0.5 for "
    "base, 0.8 for large and huge, 1 for mini and for --tune lora]",
    float,
)
@option(
    "--drop-path",
    "The probability of skipping part of a block in training.  [default: 0.1; 0.2 for huge]",
    float,
)
@setting(
    "--min-channels",
    "Train on random subsets of at least this many channels; none always uses all.",
    Defaults.min_channels,
)
@setting(
    "--class-weight",
    "balanced gives every class the same total weight; none weights all windows equally.",
    Defaults.class_weight,
)
@option("--refit/--no-refit", "Fit the linear models on the validation set too.", Defaults.refit)
@option(
    "--seed", "The random seed for the split, the initial weights and the batches.", Defaults.seed
)
@shared.training_options
def finetune(**options: Any) -> None:
    """Fit a decoder on labelled EEG, and test it on held-out subjects.

    Each PATH is a file, a folder or a BIDS root.
    """
    arguments = shared.to_arguments(options, by_root=True)
    if "classes" in arguments:
        arguments["classes"] = _parse_classes(arguments["classes"])
    click.echo(as_options(str(mne_luna.finetune(**arguments))))


def _parse_classes(texts: list[str]) -> dict[str, list[str]]:
    members: dict[str, list[str]] = defaultdict(list)
    for text in texts:
        name, renamed, values = (part.strip() for part in text.partition("="))
        parts = [part.strip() for part in values.split("+")]
        # A value may end in a plus of its own, like CS+.
        members[name] += (parts if all(parts) else [values]) if renamed else [name]
    return dict(members)

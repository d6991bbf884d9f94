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
@option("--target", "A column of the labels, or annotations, task or session.", required=True)
@option("--out", "The folder for the model and its scores.", "finetuned", metavar="DIR")
@shared.model_option
@list_option("--classes", "[NAME=]VALUE,...", "The values to use; NAME=A+B merges and renames.")
@option("--kind", "[default: by the values]", type=KINDS)
@option("--background", "A class for the time outside all labelled events.", metavar="NAME")
@shared.epoch_options
@option("--passband", "Filter to these edges, in Hz.", float, nargs=2, metavar="LOW HIGH")
@option("--folds", "Cross-validate.  [default: test on a fifth of the subjects]", int)
@option("--splits", "A table of participant_id and split.", metavar="FILE")
@shared.dataset_options
@option("--permutations", "Fit to so many permutations of the labels, for a p-value.", 0)
@flag("--explain", "Report the importance of channels, times and frequency bands.")
@list_option(
    "--features", "NAME,...", "Any of luna, spectrum, covariance, waveform.  [default: all]"
)
@flag("--align", "Take out each subject's mean; for labels that vary within subjects.")
@option("--context", "Windows on each side that a window sees.", Defaults.context)
@flag("--frozen", "Leave the network as it is; it then runs only once.")
@setting("--pool", "LUNA's time segments: auto, mean or a number.", Defaults.pool)
@setting("--tune", "What is trained: auto, all, lora, or a number of last blocks.", Defaults.tune)
@option("--learning-rate", "[default: 1e-4 for the released sizes, else 1e-3]", float)
@option("--max-passes", "The length of the schedule.", Defaults.max_passes, type=float)
@option("--patience", "Passes without progress before stopping.", Defaults.patience)
@option("--batch-size", "Windows in a batch, on each rank.", Defaults.batch_size)
@option("--layer-decay", "[default: 0.5 for base, 0.8 for large and huge, else 1]", float)
@option("--drop-path", "[default: 0.1; for huge, 0.2]", float)
@setting("--min-channels", "The least in a random subset; none takes all.", Defaults.min_channels)
@setting("--class-weight", "balanced counts each class the same; or none.", Defaults.class_weight)
@option("--refit/--no-refit", "Fit the linear models on the validation set too.", Defaults.refit)
@option("--seed", "Sets the split, the heads and the batches.", Defaults.seed)
@shared.training_options
def finetune(**options: Any) -> None:
    """Fit a decoder on labelled recordings, and score it on other subjects."""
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

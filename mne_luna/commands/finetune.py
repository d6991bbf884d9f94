"""``mne-luna finetune``."""

from collections import defaultdict
from typing import Any

import click
from click import option

import mne_luna

from ..training.options import FinetuningOptions as Defaults
from . import options as shared
from .messages import as_options


@click.command(
    context_settings={"show_default": True},
    epilog="""\b
Examples:
  mne-luna finetune edfs/ --labels labels.csv --target diagnosis --folds 5
  mne-luna finetune edfs/ --labels nights.csv --target annotations --window 30 --out run
  mne-luna finetune ~/bids/bci --target trial_type --classes left=T1,right=T2 --tmax 4 --out run
  mne-luna finetune ~/bids/sleep --target stage --classes W,N1,N2,N3=N3+N4,R --window 30 --out run
  mne-luna finetune ~/bids/clinic --target trial_type --background clean --window 2 --out run""",
)
@option(
    "--target",
    required=True,
    metavar="COLUMN",
    help="A column of --labels, events.tsv or participants.tsv; annotations, task or session.",
)
@option("--out", default="finetuned", metavar="DIR", help="For the model and its scores.")
@shared.model_option
@shared.list_option(
    "--classes",
    metavar="[NAME=]VALUE,...",
    help="The values to use; NAME=A+B merges and renames.  [default: all]",
)
@option(
    "--kind", type=click.Choice(["classification", "regression"]), help="[default: by the values]"
)
@option("--background", metavar="NAME", help="A class for the time outside all labelled events.")
@shared.epoch_options
@option("--passband", type=float, nargs=2, metavar="LOW HIGH", help="Filter to these edges, in Hz.")
@option("--folds", type=int, help="Cross-validate.  [default: test on a fifth of the subjects]")
@option("--splits", metavar="FILE", help="A table of participant_id and split.")
@shared.dataset_options
@option("--frozen", is_flag=True, help="Fit only a linear probe; the encoder runs once.")
@option(
    "--pool",
    default=Defaults.pool,
    callback=shared.parse_setting,
    help="The probe's time segments: auto, mean or a number.",
)
@option("--learning-rate", default=Defaults.learning_rate, help="The peak rate of the heads.")
@option("--max-passes", type=float, default=Defaults.max_passes, help="The length of the schedule.")
@option("--patience", default=Defaults.patience, help="Passes without progress before stopping.")
@option("--batch-size", default=Defaults.batch_size, help="Windows in a batch, on each rank.")
@option("--layer-decay", type=float, help="[default: 0.5 for base, else 0.8]")
@option("--drop-path", type=float, help="[default: 0.1; for huge, 0.2]")
@option(
    "--min-channels",
    type=str,
    default=Defaults.min_channels,
    metavar="N",
    callback=shared.parse_setting,
    help="Train on random subsets of at least so many channels; none takes all.",
)
@option(
    "--class-weight",
    type=click.Choice(["balanced", "none"]),
    default=Defaults.class_weight,
    callback=shared.parse_setting,
    help="Whether each class counts the same, however rare.",
)
@option(
    "--refit/--no-refit",
    default=Defaults.refit,
    help="Whether a small dataset's linear probe is in the end fitted with the validation set too.",
)
@option("--seed", default=Defaults.seed, help="Sets the split, the heads and the batches.")
@shared.training_options
def finetune(**options: Any) -> None:
    """Fine-tune LUNA on labelled recordings, and score it beside simple baselines."""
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

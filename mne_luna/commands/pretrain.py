"""``mne-luna pretrain``."""

from typing import Any

import click
from click import option

import mne_luna

from ..model.config import DROPOUT, SIZES
from ..training.options import CONTINUED_LEARNING_RATE, DEFAULT_PASSES, SCRATCH_LEARNING_RATE
from ..training.options import TrainingOptions as Defaults
from .options import dataset_options, to_arguments, training_options


@click.command(
    context_settings={"show_default": True},
    epilog="""\b
Examples:
  mne-luna pretrain ~/bids/rest --out run --init mini --max-minutes 10
  mne-luna pretrain study1 study2 --out run --montage study2=biosemi128 --resume
  torchrun --nproc-per-node 4 -m mne_luna pretrain study1 --out run""",
)
@option("--out", required=True, metavar="DIR", help="The folder for the model and the log.")
@dataset_options
@option("--prepare-only", is_flag=True, help="Fill the cache and stop.")
@option("--size", type=click.Choice(list(SIZES)), help="Train from scratch.  [default: base]")
@option("--init", metavar="MODEL", help="Go on from this model's name or file.")
@option("--max-steps", type=int, help="The length of the run in steps.")
@option(
    "--max-passes",
    type=float,
    help=f"The same in passes.  [without a limit: {DEFAULT_PASSES}]",
)
@option(
    "--max-minutes",
    type=float,
    help="Alone, the length of the run; with another limit, when to save and stop.",
)
@option("--batch-size", default=Defaults.batch_size, help="Windows in a batch, on each rank.")
@option("--accumulate", default=Defaults.accumulate, help="Batches in a step, on each rank.")
@option(
    "--learning-rate",
    type=float,
    help=f"[default: {SCRATCH_LEARNING_RATE:g}; with --init, {CONTINUED_LEARNING_RATE:g}]",
)
@option(
    "--warmup",
    default=Defaults.warmup,
    help="The share of the run in which the learning rate rises.",
)
@option("--dropout", default=DROPOUT, help="Dropout where the channels are unified.")
@option("--min-channels", type=int, help="Train on random subsets of at least so many channels.")
@option("--min-seconds", type=float, help="Train on random crops at least so long.")
@option("--bipolar", type=float, help="The share of windows to turn into random bipolar pairs.")
@option(
    "--validate-every",
    type=int,
    help="Steps between validating and saving.  [default: a pass, but 100 to 1000]",
)
@option("--seed", default=Defaults.seed, help="Sets weights, split, batches and masks.")
@training_options
def pretrain(**options: Any) -> None:
    """Pretrain LUNA, without labels, on the EEG in BIDS roots, folders or files."""
    mne_luna.pretrain(**to_arguments(options, by_root=True))

"""``mne-luna pretrain``."""

from typing import Any

import click

import mne_luna

from ..model.config import DROPOUT, SIZES
from ..training import options as training
from .options import dataset_options, flag, list_option, option, to_arguments, training_options

DEFAULTS = training.TrainingOptions
RATES = f"{training.SCRATCH_LEARNING_RATE:g}; with --init, {training.CONTINUED_LEARNING_RATE:g}"


@click.command(
    epilog="""\b
Examples:
  mne-luna pretrain ~/bids/rest --out run --init mini --max-minutes 10
  mne-luna pretrain study1 study2 --out run --montage study2=biosemi128 --resume
  torchrun --nproc-per-node 4 -m mne_luna pretrain study1 --out run"""
)
@option("--out", "The folder for the model and the log.", required=True, metavar="DIR")
@dataset_options
@flag("--prepare-only", "Preprocess the recordings into the cache, without training.")
@option(
    "--size", "Train a new network of this size.  [default: base]", type=click.Choice(list(SIZES))
)
@option("--init", "Start from this pretrained model (a name or a file) instead.", metavar="MODEL")
@option(
    "--objective",
    "What the network learns to predict: spectra, amplitudes, coupling and waveforms, or only "
    "hidden patches as in the paper.  [default: spectral]",
    type=click.Choice(training.OBJECTIVES),
)
@option("--probe", "Monitor how well this label can be decoded during training.", metavar="TARGET")
@list_option("--probe-classes", "VALUE,...", "The values of the --probe label to use.")
@option(
    "--probe-epoch",
    "The epoch around each --probe event, in seconds.",
    float,
    nargs=2,
    metavar="TMIN TMAX",
)
@option("--max-steps", "The length of the run in steps.", int)
@option(
    "--max-passes",
    f"The length of the run in passes over the data.  [default: {training.DEFAULT_PASSES}, if no "
    "other limit is given]",
    float,
)
@option(
    "--max-minutes",
    "The length of the run in minutes. With another limit, the time after which to save and "
    "stop, for --resume.",
    float,
)
@option("--batch-size", "Windows in a training batch, per process.", DEFAULTS.batch_size)
@option("--accumulate", "Batches that each process adds up for one step.", DEFAULTS.accumulate)
@option("--learning-rate", f"The peak learning rate.  [default: {RATES}]", float)
@option(
    "--optimizer",
    "adamw is as in the paper; muon needs fewer steps.",
    DEFAULTS.optimizer,
    type=click.Choice(training.OPTIMIZERS),
)
@option("--warmup", "The fraction of the run in which the learning rate rises.", DEFAULTS.warmup)
@option("--dropout", "The dropout probability in the layers that combine channels.", DROPOUT)
@option("--min-channels", "Train on random subsets of at least this many channels.", int)
@option("--min-seconds", "Train on random crops of at least this many seconds.", float)
@option("--bipolar", "The fraction of windows to convert to random bipolar derivations.", float)
@flag("--balance", "Weight each dataset by the square root of its duration.")
@option(
    "--validate-every",
    "Steps between validations.  [default: one pass, within 100 to 1000 steps]",
    int,
)
@option(
    "--seed", "The random seed for the initial weights, the split and the batches.", DEFAULTS.seed
)
@training_options
def pretrain(**options: Any) -> None:
    """Pretrain LUNA on your own recordings, without labels.

    Each PATH is a file, a folder or a BIDS root.
    """
    classes, (tmin, tmax) = options.pop("probe_classes"), options.pop("probe_epoch") or (None, None)
    if options["probe"]:
        options["probe"] = {
            "target": options["probe"],
            "classes": classes,
            "tmin": tmin,
            "tmax": tmax,
        }
    elif classes or tmax is not None:
        raise ValueError("--probe-classes and --probe-epoch are options of --probe. Pass that too.")
    mne_luna.pretrain(**to_arguments(options, by_root=True))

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
@flag("--prepare-only", "Fill the cache and stop.")
@option("--size", "Train from scratch.  [default: base]", type=click.Choice(list(SIZES)))
@option("--init", "Go on from this model's name or file.", metavar="MODEL")
@option("--objective", "[default: spectral]", type=click.Choice(training.OBJECTIVES))
@option("--probe", "Follow how well this label can be decoded.", metavar="TARGET")
@list_option("--probe-classes", "VALUE,...", "The values of it to use.")
@option("--probe-epoch", "Seconds around its events.", float, nargs=2, metavar="TMIN TMAX")
@option("--max-steps", "The length of the run in steps.", int)
@option("--max-passes", f"The same in passes.  [without a limit: {training.DEFAULT_PASSES}]", float)
@option("--max-minutes", "Alone, the length of the run; else, when to save and stop.", float)
@option("--batch-size", "Windows in a batch, on each rank.", DEFAULTS.batch_size)
@option("--accumulate", "Batches in a step, on each rank.", DEFAULTS.accumulate)
@option("--learning-rate", f"The peak learning rate.  [default: {RATES}]", float)
@option("--optimizer", None, DEFAULTS.optimizer, type=click.Choice(training.OPTIMIZERS))
@option("--warmup", "The share of the run in which the learning rate rises.", DEFAULTS.warmup)
@option("--dropout", "Dropout where the channels are unified.", DROPOUT)
@option("--min-channels", "Train on random subsets of at least so many channels.", int)
@option("--min-seconds", "Train on random crops at least so long.", float)
@option("--bipolar", "The share of windows to turn into random bipolar pairs.", float)
@flag("--balance", "Let each root count by the square root of its length.")
@option("--validate-every", "Steps between validations.  [default: a pass, but 100 to 1000]", int)
@option("--seed", "Sets weights, split, batches and masks.", DEFAULTS.seed)
@training_options
def pretrain(**options: Any) -> None:
    """Pretrain LUNA, without labels, on the EEG in BIDS roots, folders or files."""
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

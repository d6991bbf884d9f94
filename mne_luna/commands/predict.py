"""``mne-luna predict``."""

from typing import Any

import click

import mne_luna

from . import options as shared


@click.command(
    epilog="""\b
Examples:
  mne-luna predict run/model.safetensors night.edf
  mne-luna predict run/model.safetensors ~/bids/new --out scored --events cue"""
)
@click.argument("model")
@shared.option("--out", "The folder for the tables.", "predictions", metavar="DIR")
@shared.channel_options("picks", "montage")
@shared.flag(
    "--allow-other-electrodes", "Accept recordings that share no electrode with the training data."
)
@shared.device_options("auto")
@shared.recording_options
def predict(**options: Any) -> None:
    """Apply a fitted decoder to recordings, and write its predictions.

    MODEL is the model.safetensors from finetune, or a saved estimator. Each PATH is a file, a
    folder or a BIDS root. Each recording gets a table in the format of a BIDS events.tsv.
    """
    mne_luna.predict(**shared.to_arguments(options))

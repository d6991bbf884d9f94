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
@shared.flag("--allow-other-electrodes", "Take recordings with none of the training electrodes.")
@shared.device_options("auto")
@shared.recording_options
def predict(**options: Any) -> None:
    """Write a fitted MODEL's predictions along recordings, as tables like events.tsv."""
    mne_luna.predict(**shared.to_arguments(options))

"""``mne-luna export``."""

from typing import Any

import click

import mne_luna

from . import options as shared
from .options import option


@click.command(
    epilog="""\b
Examples:
  mne-luna export run/model.safetensors stages.onnx --info night.edf --highpass 0.1
  mne-luna export mini encoder.onnx --info rest.edf --window 2"""
)
@click.argument("model")
@click.argument("fname", metavar="FILE")
@option("--info", "A recording with the channels and rate to come.", metavar="FILE", required=True)
@option("--window", "Seconds in a window.  [default: as in training, or 5]", float)
@option("--highpass", "The samples will have been high-passed at so many Hz.", float)
@shared.channel_options("picks", "montage", "reference")
@shared.setting("--pool", "For an encoder: mean, a number of segments, or none.", "mean")
@shared.flag("--overwrite", "Replace FILE.")
@shared.quiet_option
def export(**options: Any) -> None:
    """Write a fitted MODEL, or an encoder, as an ONNX FILE that runs without torch."""
    mne_luna.export(**shared.to_arguments(options))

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
@option(
    "--info",
    "A recording with the channels and sampling rate that FILE will receive.",
    metavar="FILE",
    required=True,
)
@option("--window", "Window length in seconds.  [default: as in training, or 5]", float)
@option(
    "--highpass", "The cutoff in Hz of a high-pass filter that you will apply beforehand.", float
)
@shared.channel_options("picks", "montage", "reference")
@shared.setting(
    "--pool",
    "For a pretrained model, average over time: mean, a number of segments, or none.",
    "mean",
)
@shared.flag("--overwrite", "Replace FILE.")
@shared.quiet_option
def export(**options: Any) -> None:
    """Export a model as an ONNX file, which runs without PyTorch.

    MODEL is the file of a fitted decoder, for predictions, or a pretrained model, for embeddings.
    """
    mne_luna.export(**shared.to_arguments(options))

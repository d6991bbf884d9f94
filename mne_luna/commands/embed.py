"""``mne-luna embed``."""

from typing import Any

import click

import mne_luna

from . import options as shared
from .options import flag, option, setting


@click.command(
    epilog="""\b
Examples:
  mne-luna embed night.edf --out embeddings --window 30 --report
  mne-luna embed ~/bids/oddball --out erp --events standard,deviant --tmax 0.8 --pool 4
  torchrun --nproc-per-node 4 -m mne_luna embed ~/bids/rest --out rest --model large"""
)
@option("--out", "The folder for the embeddings.", required=True, metavar="DIR")
@shared.model_option
@setting(
    "--pool",
    "Average over time: mean, a number of time segments, or none to keep every patch.",
    "mean",
)
@flag(
    "--report", "Write report.html, with outliers, channel positions and plots of the embeddings."
)
@shared.channel_options("picks", "montage", "reference")
@shared.window_option
@shared.epoch_options
@option("--batch-size", "Windows to process at once. Lower it if memory runs out.", int)
@shared.device_options("float32")
@shared.recording_options
def embed(**options: Any) -> None:
    """Compute the embeddings of recordings.

    Each PATH is a file, a folder or a BIDS root. A second run processes only the recordings that
    are new or have changed.
    """
    mne_luna.embed_files(**shared.to_arguments(options))

"""``mne-luna embed``."""

from typing import Any

import click
from click import option

import mne_luna

from . import options as shared


@click.command(
    epilog="""\b
Examples:
  mne-luna embed night.edf --out embeddings --window 30 --report
  mne-luna embed ~/bids/oddball --out erp --events standard,deviant --tmax 0.8 --pool 4
  torchrun --nproc-per-node 4 -m mne_luna embed ~/bids/rest --out rest --model large"""
)
@option("--out", required=True, metavar="DIR", help="The folder for the embeddings.")
@shared.model_option
@option(
    "--pool",
    default="mean",
    show_default=True,
    callback=shared.parse_setting,
    help="mean, a number of time segments, or none for every patch.",
)
@option("--report", is_flag=True, help="Write report.html: channels, queries and the map.")
@shared.channel_options("picks", "montage", "reference")
@shared.window_option
@shared.epoch_options
@option("--batch-size", type=int, help="Windows in a pass through the model.")
@shared.device_options("float32")
@shared.recording_options
def embed(**options: Any) -> None:
    """Embed files, folders or BIDS roots; a second run does only what is new or changed."""
    mne_luna.embed_files(**shared.to_arguments(options))

"""``mne-luna fetch``."""

import click

import mne_luna

from ..model.config import RELEASED_SIZES
from .options import quiet_option


@click.command(
    epilog="""\b
Examples:
  mne-luna fetch base
  MNE_DATA=/media/stick mne-luna fetch large"""
)
@click.argument("size", type=click.Choice(list(RELEASED_SIZES)))
@quiet_option
def fetch(size: str, verbose: str | None) -> None:
    """Download the released LUNA weights, and print their path.

    The other commands download them on first use. Use this to copy them to an offline machine.
    """
    click.echo(mne_luna.fetch_weights(size, verbose=verbose))

"""``mne-luna inspect``."""

from typing import Any

import click

import mne_luna

from .options import as_options, dataset_options, to_arguments


@click.command(
    epilog="""\b
Examples:
  mne-luna inspect ~/bids/rest
  mne-luna inspect study1 study2 --task rest --montage study2=biosemi128"""
)
@dataset_options
def inspect(**options: Any) -> None:
    """Summarise the hours, channels and faults of recordings.

    Each PATH is a file, a folder or a BIDS root.
    """
    inventory = mne_luna.inspect_files(**to_arguments(options, by_root=True))
    click.echo(as_options(str(inventory)))
    if not inventory.recordings:
        raise ValueError("No recording is usable; the reasons are listed above.")

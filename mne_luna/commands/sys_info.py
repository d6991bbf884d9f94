"""``mne-luna sys-info``."""

import click

import mne_luna


@click.command("sys-info", epilog="\b\nExamples:\n  mne-luna sys-info > machine.txt")
def sys_info() -> None:
    """Print the versions, hardware and weights, for a bug report."""
    mne_luna.sys_info()

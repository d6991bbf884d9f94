"""``mne-luna check``."""

from typing import Any

import click

import mne_luna

from . import options as shared


@click.command(
    epilog="""\b
Examples:
  mne-luna check rest.edf
  mne-luna check rest.edf --model large --reference tcp --device cuda"""
)
@click.argument("inst", metavar="FILE")
@shared.model_option
@shared.channel_options("picks", "montage", "reference")
@shared.device_option
@shared.quiet_option
def check(**options: Any) -> None:
    """Check that a model's weights and the device work on a recording.

    The exit status is 1 if either fails.
    """
    found = mne_luna.check(**shared.to_arguments(options))
    click.echo(shared.as_options(str(found)))
    click.get_current_context().exit(not found.passed)

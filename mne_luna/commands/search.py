"""``mne-luna search``."""

from pathlib import Path
from typing import Any

import click

from .options import flag, option, to_arguments


@click.command(
    epilog="""\b
Examples:
  mne-luna search embeddings --file night1.edf --onset 312 --plot matches.png
  mne-luna search embeddings --annotation blink -k 100 --out blinks.tsv --annotations blinks"""
)
@click.argument("embeddings", type=Path, metavar="FOLDER")
@option("--file", "The recording that has the example.", metavar="NAME")
@option("--onset", "Take the window that begins nearest to this time, in seconds.", float)
@option("--annotation", "Take the windows under this annotation or event.", metavar="NAME")
@option("--examples", "Take examples from these other embeddings.", Path, metavar="PATH")
@option("-k", "The number of matches.", 10)
@option("--out", "Write the matches as a TSV table.", Path, metavar="FILE")
@option("--plot", "Draw the first twelve, as PNG, SVG or PDF.", Path, metavar="FILE")
@option("--annotations", "Write MNE annotations for each recording.", Path, metavar="DIR")
@flag("--overwrite", "Replace those files.")
def search(**options: Any) -> None:
    """Find the windows most like an example, in a folder from embed."""
    from ..workflows.search_files import search_files  # MNE is slow to import

    click.echo(search_files(**to_arguments(options)))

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
@option("--file", "The recording that contains the example.", metavar="NAME")
@option(
    "--onset", "Use as the example the window that starts nearest to this time, in seconds.", float
)
@option(
    "--annotation", "Use as examples the windows with this annotation or event.", metavar="NAME"
)
@option(
    "--examples",
    "Take the examples from this other file or folder of embeddings.",
    Path,
    metavar="PATH",
)
@option("-k", "The number of matches.", 10)
@option("--out", "Write the matches as a TSV table.", Path, metavar="FILE")
@option("--plot", "Plot the first twelve matches, as PNG, SVG or PDF.", Path, metavar="FILE")
@option(
    "--annotations", "Write the matches in each recording as MNE annotations.", Path, metavar="DIR"
)
@flag("--overwrite", "Replace output files that exist.")
def search(**options: Any) -> None:
    """Find the windows that are most similar to an example.

    FOLDER holds the output of 'mne-luna embed'.
    """
    from ..workflows.search_files import search_files  # MNE is slow to import

    click.echo(search_files(**to_arguments(options)))

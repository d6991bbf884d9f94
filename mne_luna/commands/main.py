"""The group of commands, and how it reports mistakes."""

import atexit
import gc
import signal
import sys
import warnings
from typing import Any

import click

from .. import __version__
from .check import check
from .embed import embed
from .export import export
from .fetch import fetch
from .finetune import finetune
from .inspect import inspect
from .options import as_options
from .predict import predict
from .pretrain import pretrain
from .search import search
from .sys_info import sys_info


class Commands(click.Group):
    """Reports a user's mistake in a line, with options spelled as on the command line."""

    def invoke(self, ctx: click.Context) -> Any:
        # Imports make millions of lasting objects, which the collector would go over many times.
        gc.set_threshold(100_000)
        # Triton, which a CUDA build of torch may load, would report frozen objects as leaks.
        atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))

        def show(message: object, *where: object, **more: object) -> None:
            with ctx.scope(cleanup=False):  # a warning may come from any thread
                click.echo(f"Warning: {as_options(str(message))}", err=True)

        warnings.showwarning = show
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
            click.echo(f"Error: {' '.join(error.format_message().split())}{hint}", err=True)
            ctx.exit(error.exit_code)
        except (ValueError, OSError, FloatingPointError, ImportError) as error:
            raise click.ClickException(as_options(" ".join(str(error).split()))) from None
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)


@click.group(
    cls=Commands,
    commands=[embed, search, inspect, pretrain, finetune, predict, export, fetch, check, sys_info],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  mne-luna embed night.edf --out embeddings --model mini --report
  mne-luna finetune --help""",
)
@click.version_option(__version__, prog_name="mne-luna")
def main() -> None:
    """Run LUNA, an EEG foundation model, on recordings and BIDS datasets."""

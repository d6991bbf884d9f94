"""The options that every command on datasets has."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_FILTERS = ("subject", "session", "task", "acquisition", "run")
_PER_ROOT = {
    "picks": "Channel names or types, separated by commas.",
    "montage": "The name of one of MNE's montages, or a file of positions.",
    "reference": "'average' or 'tcp'; by default the reference is left alone.",
}


def dataset_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the roots, the filters and the channel options."""
    options = [
        click.argument("roots", nargs=-1, required=True, metavar="ROOT..."),
        *(
            click.option(
                f"--{name}",
                f"--{name}s",
                f"{name}s",
                multiple=True,
                metavar="LABELS",
                help=f"Only these {name}s; repeat it, or separate them by commas.",
            )
            for name in _FILTERS
        ),
        *(
            click.option(f"--{name}", multiple=True, metavar="[ROOT=]VALUE", help=text)
            for name, text in _PER_ROOT.items()
        ),
        click.option("--window", type=float, help="Seconds in a window.  [default: 5]"),
        click.option("--n-jobs", type=int, help="Processes that read.  [default: the cores]"),
        click.option("--quiet", "verbose", flag_value="warning", default=None, help="Only warn."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def to_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Turn click's values into the arguments of the function behind a command."""
    arguments = {"data": list(options.pop("roots"))}
    for name in _FILTERS:
        options[f"{name}s"] = _split(",".join(options[f"{name}s"])) or None
    per_root: dict[str, dict[str, Any]] = defaultdict(dict)
    for name in _PER_ROOT:
        for text in options.pop(name):
            root, _, value = ("", "", text) if Path(text).is_file() else text.rpartition("=")
            (per_root[root] if root else options)[name] = _parse(name, value)
    given = {name: value for name, value in options.items() if value is not None}
    return {**arguments, **given, "per_root": per_root}


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _parse(name: str, value: str) -> Any:
    if name == "picks":
        return _split(value)
    if name == "montage" and Path(value).is_file():
        import mne

        return mne.channels.read_custom_montage(value)
    return None if value.lower() == "none" else value

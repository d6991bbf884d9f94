"""The options that several commands share, and how they become arguments."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click import option

Decorator = Callable[[Any], Any]

_FILTERS = ("subject", "session", "task", "acquisition", "run")
_NONE_IS_A_VALUE = ("pool", "min_channels", "class_weight")
_CHANNELS = {
    "picks": "Channel names or types, separated by commas.",
    "montage": "The name of one of MNE's montages, or a file of positions.",
    "reference": "'average' or 'tcp'; by default the reference is left alone.",
}


def together(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds these options, in this order."""

    def add(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return add


def list_option(*names: str, metavar: str, help: str) -> Decorator:
    """Return an option that may be repeated, or have several values separated by commas."""
    return option(*names, multiple=True, metavar=metavar, help=help, callback=_joined)


def channel_options(*names: str, per_root: bool = False) -> Decorator:
    """Return some of picks, montage and reference."""
    metavar = "[ROOT=]VALUE" if per_root else "VALUE"
    return together(
        *(option(f"--{n}", multiple=True, metavar=metavar, help=_CHANNELS[n]) for n in names)
    )


def device_options(precision: str) -> Decorator:
    """Return the device and the precision."""
    return together(
        option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N."),
        option(
            "--precision",
            default=precision,
            show_default=True,
            type=click.Choice(["auto", "float32", "bfloat16"]),
            help="auto is bfloat16 on a GPU.",
        ),
    )


def parse_setting(context: object, parameter: object, text: str) -> str | int | None:
    """Turn an option's text into a word, a whole number or None."""
    return int(text) if text.isdecimal() else None if text.lower() == "none" else text


def to_arguments(options: dict[str, Any], *, by_root: bool = False) -> dict[str, Any]:
    """Turn click's values into the arguments of the function behind a command."""
    texts = {name: options.pop(name, ()) for name in _CHANNELS}
    arguments = {k: v for k, v in options.items() if v is not None or k in _NONE_IS_A_VALUE}
    per_root: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, some in texts.items():
        for text in some:
            is_plain = not by_root or Path(text).is_file()
            root, _, value = ("", "", text) if is_plain else text.rpartition("=")
            own, parsed = per_root[root] if root else arguments, _parse(name, value)
            own[name] = (own.get(name) or []) + parsed if isinstance(parsed, list) else parsed
    return arguments | ({"per_root": dict(per_root)} if per_root else {})


def _joined(context: object, parameter: object, texts: tuple[str, ...]) -> list[str] | None:
    return _split(",".join(texts)) or None


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _parse(name: str, value: str) -> Any:
    if value.lower() == "none":
        return None
    if name == "montage" and Path(value).is_file():
        import mne

        try:
            return mne.channels.read_custom_montage(value)
        except Exception as error:  # each of MNE's readers fails in its own way
            raise ValueError(f"{value} is no file of positions that MNE reads: {error}") from None
    return _split(value) if name == "picks" else value


quiet_option = option("--quiet", "verbose", flag_value="warning", default=None, help="Only warn.")
model_option = option(
    "--model", default="base", show_default=True, help="mini, base, large, huge or a checkpoint."
)
window_option = option("--window", type=float, help="Seconds in a window.  [default: 5]")
filter_options = together(
    *(
        list_option(
            f"--{name}",
            f"--{name}s",
            f"{name}s",
            metavar="LABELS",
            help=f"Only these {name}s; repeat it, or separate them by commas.",
        )
        for name in _FILTERS
    )
)
epoch_options = together(
    option(
        "--tmin", type=float, help="The start of an epoch, in seconds from its event.  [default: 0]"
    ),
    option("--tmax", type=float, help="Its end."),
)
data_argument = click.argument("data", nargs=-1, required=True, metavar="PATH...")
# For commands that take the windows of many recordings together.
dataset_options = together(
    data_argument,
    option("--labels", metavar="FILE", help="A table with the columns file and subject, and more."),
    filter_options,
    channel_options(*_CHANNELS, per_root=True),
    window_option,
    option("--n-jobs", type=int, help="Processes that read.  [default: the cores]"),
    quiet_option,
)
training_options = together(
    option("--group-by", metavar="COLUMN", help="The column that tells subjects apart, or file."),
    option("--cache-dir", metavar="DIR", help="For prepared windows.  [default: under MNE_DATA]"),
    device_options("auto"),
    option("--resume", is_flag=True, help="Go on with the run in DIR; repeat its other options."),
    option("--overwrite", is_flag=True, help="Replace the run in DIR."),
)
# For commands that write a result for each recording.
recording_options = together(
    data_argument,
    filter_options,
    option(
        "--step", type=float, help="Seconds from one window to the next.  [default: its length]"
    ),
    list_option("--events", metavar="NAMES", help="Cut epochs at the events with these names."),
    option(
        "--event-column", metavar="COLUMN", help="Where events.tsv has them.  [default: trial_type]"
    ),
    option(
        "--reject-by-annotation/--no-reject-by-annotation",
        default=True,
        help="Whether to leave out windows that touch a BAD annotation.  [default: yes]",
    ),
    option("--overwrite", is_flag=True, help="Delete all earlier results in DIR."),
    quiet_option,
)

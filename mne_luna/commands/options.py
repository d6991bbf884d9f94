"""The options that several commands share, and how they map to arguments and back."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]

_FILTERS = ("subject", "session", "task", "acquisition", "run")
_NONE_IS_A_VALUE = ("pool", "min_channels", "class_weight", "tune")
_CHANNELS = {
    "picks": "Channel names or types, separated by commas.  [default: all good EEG]",
    "montage": "A built-in MNE montage, or a file of electrode positions.  [default: the "
    "positions in the data, or else by channel name]",
    "reference": "Re-reference to average, or to the bipolar tcp montage.  [default: unchanged]",
}


def option(name: str, help: str | None, default: Any = None, **more: Any) -> Decorator:
    """Return an option that shows its default; a type in place of that means that it has none."""
    if isinstance(default, type):
        more["type"] = default
    elif default is not None:
        more |= {"default": default, "show_default": True}
    return click.option(*name.split(), help=help, **more)


def flag(name: str, help: str) -> Decorator:
    """Return an option that takes no value."""
    return option(name, help, is_flag=True)


def setting(name: str, help: str, default: object, **more: Any) -> Decorator:
    """Return an option that takes a word, a whole number or none."""
    return option(name, help, default, type=str, callback=_parse_setting, **more)


def list_option(name: str, metavar: str, help: str) -> Decorator:
    """Return an option that may be repeated, or have several values separated by commas."""
    return option(name, help, multiple=True, metavar=metavar, callback=_joined)


def together(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds these options, in this order."""
    return lambda command: reduce(lambda inner, add: add(inner), decorators[::-1], command)


def channel_options(*names: str, form: str = "VALUE") -> Decorator:
    """Return some of picks, montage and reference."""
    return together(*(option(f"--{n}", _CHANNELS[n], multiple=True, metavar=form) for n in names))


def device_options(precision: str) -> Decorator:
    """Return the device and the precision."""
    kinds = click.Choice(["auto", "float32", "bfloat16", "int8"])
    about = (
        "bfloat16 and int8 are faster and less exact; int8 cannot pretrain. auto is bfloat16 on an "
        "NVIDIA GPU, and otherwise float32."
    )
    return together(device_option, option("--precision", about, precision, type=kinds))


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


def as_options(message: str) -> str:
    """Respell the arguments that a message names, like ``cache_dir=``, as options."""
    root = click.get_current_context().find_root()
    assert isinstance(root.command, click.Group)
    command = root.command.commands[str(root.invoked_subcommand)]
    names = "|".join(str(option.name) for option in command.params) or "$^"
    message = re.sub(rf"^({names}) must", r"\1= must", message)
    if "passband" in names:
        message = re.sub(r"passband=\(([\d.]+), ([\d.]+)\)", r"passband=\1 \2", message)
    return re.sub(
        rf"(?<![\w/.-])({names})=(True|None|(?=['\d]))?",
        lambda m: f"--{m[1].replace('_', '-')}" + {"": " ", "None": " none"}.get(m[2], ""),
        message,
    )


def _parse_setting(context: object, parameter: object, text: str) -> str | int | None:
    return int(text) if text.isdecimal() else None if text.lower() == "none" else text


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
            raise ValueError(
                f"{value} is not a file of positions that MNE can read: {error}"
            ) from None
    return _split(value) if name == "picks" else value


quiet_option = option("--quiet verbose", "Print only warnings and errors.", flag_value="warning")
device_option = option(
    "--device", "Where the network runs: auto, cpu, cuda, cuda:N or mps.", "auto"
)
model_option = option(
    "--model",
    "mini (included); base, large or huge (downloaded on first use); or a model file.",
    "base",
)
window_option = option("--window", "Window length in seconds.  [default: 5]", float)
data_options = together(
    click.argument("data", nargs=-1, required=True, metavar="PATH..."),
    *(list_option(f"--{n} --{n}s {n}s", "LABEL,...", f"Use only these {n}s.") for n in _FILTERS),
)
epoch_options = together(
    option("--tmin", "The start of an epoch, in seconds from its event.  [default: 0]", float),
    option("--tmax", "The end of an epoch, in seconds from its event.", float),
)
# For commands that take the windows of many recordings together.
dataset_options = together(
    data_options,
    option(
        "--labels",
        "A CSV or TSV table with the columns file and subject, and any labels.",
        metavar="FILE",
    ),
    channel_options(*_CHANNELS, form="[ROOT=]VALUE"),
    window_option,
    option("--n-jobs", "Processes that read files.  [default: one per core, up to 16]", int),
    quiet_option,
)
training_options = together(
    option(
        "--group-by",
        "The column that identifies subjects, or 'file' if every recording is from a different "
        "subject.",
        metavar="COLUMN",
    ),
    option(
        "--cache-dir",
        "The folder for preprocessed windows.  [default: under MNE_DATA]",
        metavar="DIR",
    ),
    device_options("auto"),
    flag("--resume", "Continue the run in --out. Repeat its other options unchanged."),
    flag("--overwrite", "Replace the run in --out."),
)
# For commands that write a result for each recording.
recording_options = together(
    data_options,
    option("--step", "Seconds between the starts of windows.  [default: the window length]", float),
    list_option("--events", "NAMES", "Cut epochs at the events with these names."),
    option(
        "--event-column",
        "The column of events.tsv with the event names.  [default: trial_type]",
        metavar="COLUMN",
    ),
    option(
        "--reject-by-annotation/--no-reject-by-annotation",
        "Skip windows that overlap a BAD annotation.",
        True,
    ),
    flag("--overwrite", "Delete all earlier results in --out."),
    quiet_option,
)

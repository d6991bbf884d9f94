"""The library's messages, respelled for the command line."""

import re

_ARGUMENTS = (
    "picks|montage|reference|window|group_by|cache_dir|out|init|size|learning_rate|resume|"
    "overwrite|device"
)


def as_options(message: str) -> str:
    """Respell the arguments that a message names, like ``cache_dir=``, as options."""
    return re.sub(
        rf"(?<![\w/.-])({_ARGUMENTS})=(True|None|(?=['\d]))?",
        lambda m: f"--{m[1].replace('_', '-')}" + {"": " ", "None": " none"}.get(m[2], ""),
        message,
    )

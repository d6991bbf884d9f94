"""The library's messages, respelled for the command line."""

import re

import click


def as_options(message: str) -> str:
    """Respell the arguments that a message names, like ``cache_dir=``, as options."""
    group = click.get_current_context().find_root().command
    assert isinstance(group, click.Group)
    names = "|".join({str(p.name) for command in group.commands.values() for p in command.params})
    message = re.sub(rf"^({names}) must", r"\1= must", message)
    return re.sub(
        rf"(?<![\w/.-])({names})=(True|None|(?=['\d]))?",
        lambda m: f"--{m[1].replace('_', '-')}" + {"": " ", "None": " none"}.get(m[2], ""),
        message,
    )

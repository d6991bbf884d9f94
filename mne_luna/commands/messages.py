"""The library's messages, respelled for the command line."""

import re

import click


def as_options(message: str) -> str:
    """Respell the arguments that a message names, like ``cache_dir=``, as options."""
    root = click.get_current_context().find_root()
    assert isinstance(root.command, click.Group)
    command = root.command.commands[str(root.invoked_subcommand)]
    names = "|".join(str(option.name) for option in command.params) or "$^"
    message = re.sub(rf"^({names}) must", r"\1= must", message)
    return re.sub(
        rf"(?<![\w/.-])({names})=(True|None|(?=['\d]))?",
        lambda m: f"--{m[1].replace('_', '-')}" + {"": " ", "None": " none"}.get(m[2], ""),
        message,
    )

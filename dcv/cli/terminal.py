"""Messages on standard error, and exit statuses."""

from typing import NoReturn

import click

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
# Messages shared with the Python calls name their arguments.
_FLAGS = {
    "time=False": "--no-time",
    "stratify=True": "--stratify",
    "predictions=True": "--predictions",
    "epochs=": "--epochs",
    "max_train_rows=": "--max-train-rows",
}


def say(message: object) -> None:
    """Print one line. Control characters are spelled out, so they cannot act on a terminal."""
    line = " ".join(str(message).splitlines())
    for argument, flag in _FLAGS.items():
        line = line.replace(argument, flag)
    click.echo("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), err=True)


def stop(message: object, status: int) -> NoReturn:
    say(message)
    raise click.exceptions.Exit(status)

"""Messages on standard error, and the exit status that each kind of error gets."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from dcv.core.errors import StoreError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
# Messages shared with the Python calls name their arguments.
_FLAGS = {
    "time=False": "--no-time",
    "stratify=True": "--stratify",
    "epochs=": "--epochs",
    "max_train_rows=": "--max-train-rows",
}


def say(message: object) -> None:
    """One line, with control characters spelled out so that they cannot act on a terminal."""
    line = " ".join(str(message).splitlines())
    for argument, flag in _FLAGS.items():
        line = line.replace(argument, flag)
    click.echo("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), err=True)


def stop(message: object, status: int) -> NoReturn:
    say(message)
    raise click.exceptions.Exit(status)


@contextmanager
def exit_statuses() -> Iterator[None]:
    try:
        yield
    except (click.exceptions.NoArgsIsHelpError, click.exceptions.Exit, click.Abort):
        raise
    except click.UsageError as error:
        stop(f"Error: {error.format_message()}", BAD_INPUT)
    except KeyboardInterrupt:
        stop("Interrupted.", INTERRUPTED)
    except BrokenPipeError:  # click ends quietly, as `dcv ... | head` expects
        raise
    except (ValueError, TypeError, ImportError, FileNotFoundError, StoreError) as error:
        stop(f"Error: {error}", BAD_INPUT)
    except (RuntimeError, OSError, MemoryError) as error:
        stop(f"Error: {str(error) or 'Out of memory.'}", FAILED)

"""Errors of dcv's own. A bad argument is a plain `ValueError` or `TypeError`."""

import difflib
from collections.abc import Iterable


class ClusterError(RuntimeError):
    """The work cannot be sent to the workers, or they cannot run it."""


class StoreError(RuntimeError):
    """A run folder cannot be read or written."""


def did_you_mean(name: object, choices: Iterable[object]) -> str:
    """Suggest the nearest of `choices` in a sentence, or give an empty string."""
    nearest = difflib.get_close_matches(str(name), [str(choice) for choice in choices], n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""

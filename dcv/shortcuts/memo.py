"""Work that several families on one split have in common, such as binning the rows."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from dcv.core.anatomy import Anatomy
from dcv.shortcuts.protocol import Fold

T = TypeVar("T")


class Made(NamedTuple, Generic[T]):
    """The result of some work, and the warnings that whoever uses it is owed."""

    result: T
    warnings: list[Any]

    @classmethod
    def by(cls, make: Callable[[], T], fold: Fold) -> "Made[T]":
        n_before = len(fold.warnings)
        return cls(make(), fold.warnings[n_before:])

    def again(self, fold: Fold) -> T:
        fold.warnings.extend(self.warnings)
        return self.result


@contextmanager
def apart_from_warnings(fold: Fold) -> Iterator[None]:
    """Context manager for work whose warnings no member is owed."""
    n_before = len(fold.warnings)
    try:
        yield
    finally:
        del fold.warnings[n_before:]


def remembered(
    fold: Fold, what: Hashable, settings: Any, make: Callable[[], T], saving: str | None = None
) -> T:
    """Give what `make` gave for the same settings on this split, or else call it.

    Only the latest of each `what` is kept. `saving` tells the user of a second use.
    """
    key = fold.memo.setdefault(Anatomy, Anatomy()).key(settings)
    if what in fold.memo and fold.memo[what][0] == key:
        if saving is not None:
            fold.savings.add(saving)
        return fold.memo[what][1].again(fold)
    fold.memo.pop(what, None)
    made = Made.by(make, fold)
    fold.memo[what] = key, made
    return made.result

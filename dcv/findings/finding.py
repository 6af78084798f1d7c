"""What a check reports, and the promise that none can make a study fail."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

_Answer = TypeVar("_Answer")

ADVICE = {
    "ordered_rows": "Shuffle the folds, as cv=5 does in dcv.evaluate. If the order is one of time "
    "or place, pass time or groups instead.",
    "duplicate_rows": "Drop the copies, or pass groups that keep them together.",
    "target_leak": "Drop what would not be known at the time of a prediction.",
    "id_column": "Drop it, unless the model already ignores it.",
    "class_missing": "Use fewer folds, stratify them, or merge rare classes.",
    "few_groups": "Treat the interval as too narrow, and gather more groups if you can.",
    "no_better_than_dummy": "Check the features and the target, or try another kind of model.",
    "train_test_gap": "A simpler model or more rows may do better. Report the held-out score.",
    "edge_of_grid": "Extend the range on that side.",
    "unstable_scores": "Find the odd splits in scores, and look there for outliers or drift.",
    "autocorrelated_losses": "The interval may be too narrow. Use windows, or blocks in "
    "dcv.bootstrap_predictions, that are much longer than the errors last.",
}


class Finding(NamedTuple):
    code: str
    fact: str

    @property
    def message(self) -> str:
        return f"{self.fact} {ADVICE[self.code]}"


def attempt(check: Callable[..., _Answer], *arguments: Any) -> _Answer | None:
    """The check's answer, or None: a model may well accept data that a check cannot read."""
    with suppress(Exception), np.errstate(all="ignore"):
        return check(*arguments)
    return None


def listed(names: list[str], most: int = 4) -> str:
    shown = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))

"""What a check reports, and the promise that none can make a study fail."""

from collections.abc import Callable, Sequence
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
    "repeated_subjects": "To score new subjects, pass that column as groups.",
    "class_missing": "Use fewer folds, stratify them, or merge rare classes.",
    "few_groups": "Treat the interval as too narrow, and gather more groups if you can.",
    "heavy_tails": "Worse rows that the data happens to lack may make the interval too narrow. "
    "Look at those rows. Absolute errors suffer less than squared ones, and a median least.",
    "extreme_score": "New rows can only make it worse, so the interval does not bound it. Prefer a "
    "mean or a quantile.",
    "mean_of_splits": "Report the latter, which a number as cv gives by itself.",
    "splits_only": "It may be too narrow where classes are rare and folds are stratified.",
    "optimism_too_kind": "It fits its training rows too closely for that method. Use .632+, or "
    "cross-validation.",
    "steep_learning_curve": "Report those for the model trained on all rows, and gather more rows "
    "if you can.",
    "no_better_than_dummy": "Check the features and the target, or try another kind of model.",
    "train_test_gap": "A simpler model or more rows may do better. Report the held-out score.",
    "edge_of_grid": "Extend the range on that side.",
    "pair_of_values": "Write a list if just those two are meant.",
    "unknown_parameter": "Correct the name, since the library does nothing with it.",
    "idle_parameter": "Check that the model's other settings let it act, or take it out of the "
    "space.",
    "unstable_scores": "Find the odd splits in scores, and look there for outliers or drift.",
    "autocorrelated_losses": "The interval may be too narrow. Use windows, or blocks in "
    "dcv.bootstrap_predictions, that are much longer than the errors last.",
}


class Finding(NamedTuple):
    """A sign that scores may mislead: a stable code, and a sentence that states the fact."""

    code: str
    fact: str

    @property
    def message(self) -> str:
        return f"{self.fact} {ADVICE[self.code]}"


def attempt(check: Callable[..., _Answer], *arguments: Any) -> _Answer | None:
    """Run a check; give None if it raises, since a model may accept what a check cannot read."""
    with suppress(Exception), np.errstate(all="ignore"):
        return check(*arguments)
    return None


def listed(names: Sequence[str], most: int | None = 4) -> str:
    """Join names as "a, b and c". Beyond `most`, the last one is a count of the rest."""
    if most is not None and len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

"""The findings that follow from scores. All scores here are gains: greater is better."""

from typing import NamedTuple

import numpy as np

from dcv.findings.finding import Finding

_ENOUGH_GROUPS = 20
_CLEAR_SKILL = 0.25  # the share of the way from a dummy's score to a perfect one
_LARGE_GAP = 1 / 3
_FEWEST_TESTED = 10


class Scale(NamedTuple):
    """What is known of a metric, in gains."""

    name: str
    sign: int  # turns a gain into the value reported
    worst: float
    perfect: float
    dummy: float | None

    def show(self, gain: float) -> str:
        return f"{self.sign * gain + 0.0:.3g}"


def few_groups(n_tested: int) -> Finding | None:
    if n_tested >= _ENOUGH_GROUPS:
        return None
    text = f"The groups tested number only {n_tested}, and they are all that an interval rests on."
    return Finding("few_groups", text)


def no_better_than_dummy(scale: Scale, gain: float, lowest: float) -> Finding | None:
    """`lowest` is the bad end of the interval. A wide one does not belittle a large lead."""
    dummy = scale.dummy
    if dummy is None or lowest > dummy or gain - dummy > _CLEAR_SKILL * (scale.perfect - dummy):
        return None
    if gain > dummy and np.isnan(lowest):
        return None
    text = (
        f"Its {scale.name} of {scale.show(gain)} is {'not clearly' if gain > dummy else 'no'} "
        f"better than the {scale.show(dummy)} of a dummy model, which ignores the features."
    )
    return Finding("no_better_than_dummy", text)


def train_test_gap(scale: Scale, train: float, test: float, highest: float) -> Finding | None:
    """Much of what was gained on the training rows is lost, and more than the interval allows."""
    gained = max(abs(train), abs(test)) if scale.dummy is None else train - scale.dummy
    if not train - test > _LARGE_GAP * gained > 0 or train <= highest:
        return None
    text = (
        f"Its {scale.name} is {scale.show(train)} on the training rows but {scale.show(test)} on "
        "held-out rows: it overfits."
    )
    return Finding("train_test_gap", text)


def unstable_scores(scale: Scale, gains: np.ndarray, test_size: float) -> Finding | None:
    """The splits differ by much, and by more than so few test rows would explain."""
    gains = gains[np.isfinite(gains)]
    if len(gains) < 3 or test_size < _FEWEST_TESTED or np.isinf(scale.perfect):
        return None
    if np.isfinite(scale.worst):
        size = (scale.perfect - scale.worst) / 4
    else:
        least = 0 if scale.dummy is None else (scale.perfect - scale.dummy) / 4
        size = max(scale.perfect - gains.mean(), least)
    if gains.std(ddof=1) <= size * max(0.5, 4.5 / np.sqrt(test_size)) + 1e-12 * abs(size):
        return None
    text = (
        f"Its {scale.name} swings from {scale.show(gains.min())} to {scale.show(gains.max())} "
        "over the splits, so their mean says little."
    )
    return Finding("unstable_scores", text)

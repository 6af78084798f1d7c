"""The findings that follow from scores. All scores here are gains: greater is better."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dcv.findings.finding import Finding
from dcv.stats.autocorrelation import autocorrelation

_ENOUGH_GROUPS = 20
_CLEAR_SKILL = 0.25  # the share of the way from a dummy's score to a perfect one
_LARGE_GAP = 1 / 3
_FEWEST_TESTED = 10
_STRONG_MEMORY = 0.5
_FLAT = 0.05  # deviations of the split scores
_SHARES = ("ratio", "fraction", "subsample", "colsample", "max_features", "max_samples")
_NOT_TUNED = ("random_state", "seed", "n_jobs", "verbose")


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


def autocorrelated_losses(windows: Sequence[np.ndarray]) -> Finding | None:
    """Each window holds the losses of its rows, in order."""
    losses = np.concatenate(windows)
    memory = float(autocorrelation(losses))
    # Two rare errors that happen to be neighbours prove nothing.
    n_telling = np.count_nonzero(losses != np.median(losses))
    if memory < max(_STRONG_MEMORY, 3 / np.sqrt(max(n_telling, 1))):
        return None
    text = f"Each row's loss resembles the one before it (autocorrelation {memory:.2f})."
    return Finding("autocorrelated_losses", text)


def edge_of_grid(
    params: Sequence[Mapping[str, Any]], gains: np.ndarray, winner: int
) -> Finding | None:
    """`gains` is of candidates by splits. A score that has levelled off needs no wider range."""
    best, own = params[winner], gains[winner]
    tried = {name: [each.get(name, np.nan) for each in params] for name in best}
    varied = {name: values for name, values in tried.items() if len(set(map(repr, values))) > 1}
    both = np.isfinite(gains - own)
    leads = np.sum(own - gains, axis=1, where=both) / both.sum(axis=1)
    flat = _FLAT * np.nanstd(own) + 1e-9 * np.nanmax(np.abs(own))
    edges = []
    for name, values in varied.items():
        numbers = np.array([_as_number(value) for value in values])
        steps, value = np.unique(numbers[~np.isnan(numbers)]), numbers[winner]
        is_scattered = len(varied) > 1 and len(steps) == len(params)  # an edge wins by luck
        if len(steps) < 3 or is_scattered or name.endswith(_NOT_TUNED):
            continue
        for side, end, inner in (("lowest", *steps[:2]), ("highest", *steps[:-3:-1])):
            is_open = value == end and not _is_limit(name, best[name], side, values)
            if is_open and np.fmin.reduce(leads[numbers == inner]) > flat:
                edges.append(f"{name}={value:.4g} is the {side} value tried")
    if not edges:
        return None
    return Finding("edge_of_grid", f"The score was still improving where {', and '.join(edges)}.")


def _as_number(value: Any) -> float:
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else np.nan


def _is_limit(name: str, value: float, side: str, values: list[Any]) -> bool:
    """Whether nothing lies beyond, or the range already holds None for "unlimited"."""
    if side == "highest":
        is_whole = value == 1 and any(word in name for word in _SHARES)
        return is_whole or None in values or value == np.inf
    is_count = all(isinstance(each, int) for each in values if isinstance(each, Real))
    is_penalty = name.endswith(("alpha", "C", "gamma"))
    fewest = 2 if name.endswith(("min_samples_split", "max_leaf_nodes", "num_leaves")) else 1
    return value == 0 or (is_count and not is_penalty and value == fewest)

"""Checks of the scores, made after the fits, and the dummy model's score that they compare with.

A gain is a score that is signed so that greater is better.
"""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr
from scipy.stats import iqr

from dcv.findings.finding import Finding
from dcv.findings.sample import Target, class_shares, some_rows
from dcv.stats.scores import autocorrelation, moments

_ENOUGH_GROUPS = 20
_CLEAR_SKILL = 0.25  # the share of the way from a dummy's score to a perfect one
_LARGE_GAP = 1 / 3
_NOTICEABLE = 0.05  # of a score
_HEAVY_KURTOSIS = 6  # twice the normal distribution's
FEW_ROWS = 5
_FEWEST_TESTED = 10

_STEEP_RATIO, _STEEP_GAP = 1.15, 0.9  # of losses; in deviations of the replicates

_FLAT = 0.05  # deviations of the split scores
_NAMES_OF_SHARES = ("ratio", "fraction", "subsample", "colsample", "max_features", "max_samples")
_NOT_TUNED = ("random_state", "seed", "n_jobs", "verbose")

_STRONG = 0.5
_MOST_LOSSES = 2**16

_MOST_ROWS = 2**16

_DUMMY_CONSTANTS = {
    **dict.fromkeys(("r2_score", "explained_variance_score", "d2_absolute_error_score"), 0.0),
    **dict.fromkeys(("d2_brier_score", "d2_log_loss_score"), 0.0),
    **dict.fromkeys(("matthews_corrcoef", "cohen_kappa_score"), 0.0),
    **dict.fromkeys(("roc_auc_score", "c_index"), 0.5),
}
_DUMMY_OF_SHARES: dict[str, Callable[[np.ndarray], float]] = {
    "accuracy_score": lambda shares: shares.max(),
    "balanced_accuracy_score": lambda shares: 1 / len(shares),
    "log_loss": lambda shares: entr(shares).sum(),
    "brier_score_loss": lambda shares: (1 - shares @ shares) / (2 if len(shares) == 2 else 1),
}
_DEFAULT_KEYWORDS = {"average": "binary", "pos_label": 1}


class Scale(NamedTuple):
    """A metric's name and its worst, perfect and dummy scores, as gains."""

    name: str
    sign: int  # turns a gain into the value reported
    worst: float
    perfect: float
    dummy: float | None

    def show(self, gain: float) -> str:
        return f"{self.sign * gain + 0.0:.3g}"


def few_groups(n_tested: int, n_effective: float | None) -> Finding | None:
    """Report an interval that rests on too few groups, or on a few large ones."""
    worth = n_tested if n_effective is None else min(n_tested, round(n_effective))
    if worth >= _ENOUGH_GROUPS:
        return None
    text = f"The groups tested number only {n_tested}"
    if worth < 0.9 * n_tested:
        text = f"The {n_tested} groups tested are so unequal that they count as only {worth}"
    return Finding("few_groups", f"{text}, and they are all that an interval rests on.")


def has_heavy_tails(errors: np.ndarray) -> bool:
    squares = np.square(errors - errors.mean())
    return bool(np.mean(squares**2) > _HEAVY_KURTOSIS * squares.mean() ** 2)


def heavy_tails(scale: Scale, gain: float, without: float, error: float) -> Finding | None:
    """Report a score that moves by more than its error `without` the few worst rows."""
    if not without - gain > error:
        return None
    text = (
        f"Its errors have heavy tails: without the {FEW_ROWS} largest, its {scale.name} would go "
        f"from {scale.show(gain)} to {scale.show(without)}."
    )
    return Finding("heavy_tails", text)


def extreme_score(scale: Scale, gain: float, replicates: np.ndarray) -> Finding | None:
    """Report a score, such as a maximum, that no resample of the rows makes worse."""
    if (
        not scale.worst
        < gain
        <= np.fmin.reduce(replicates, None)
        < np.fmax.reduce(replicates, None)
    ):
        return None
    return Finding("extreme_score", f"Its {scale.name} is that of its worst rows alone.")


def mean_of_splits(scale: Scale, mean: float, over_rows: float, error: float) -> Finding | None:
    """Report a mean of split scores that is far from the score of the rows together."""
    dummy = np.nan if scale.dummy is None else scale.dummy
    turns = (mean - dummy) * (over_rows - dummy) < 0
    if not abs(mean - over_rows) > max(error / 2, 0 if turns else _NOTICEABLE * abs(over_rows)):
        return None
    text = (
        f"Its {scale.name} of {scale.show(mean)} is the plain mean of splits that are small or "
        f"unequal. Over all the rows tested it is {scale.show(over_rows)}"
    )
    if turns:
        text += f", which is {'better' if over_rows > dummy else 'worse'} than a dummy model's"
        text += f" {scale.show(dummy)}"
    return Finding("mean_of_splits", f"{text}.")


def optimism_too_kind(scale: Scale, corrected: float, out_of_bag: np.ndarray) -> Finding | None:
    """Report an optimism-corrected score that the replicates' out-of-bag scores belie."""
    _, mean, deviation = moments(out_of_bag)
    if not corrected > mean + deviation:
        return None
    text = (
        f"Its optimism-corrected {scale.name} is {scale.show(corrected)}, but on rows left out it "
        f"scores {scale.show(float(mean))}."
    )
    return Finding("optimism_too_kind", text)


def is_steep(out_of_bag: np.ndarray, on_folds: np.ndarray) -> np.ndarray:
    """Mark the models that lose much by training on 63% of the rows, and not on 90%.

    Both are distances from a perfect score; the first of candidates by replicates.
    """
    _, mean, deviation = moments(out_of_bag)
    # A few wild refits must not hide the gap that they widen.
    by_quartiles = iqr(out_of_bag, axis=1, scale="normal")
    deviation = np.where((by_quartiles > 0) & (by_quartiles < deviation), by_quartiles, deviation)
    return (mean > _STEEP_RATIO * on_folds) & (mean - on_folds > _STEEP_GAP * deviation)


def steep_learning_curve(scale: Scale, out_of_bag: float, on_folds: float) -> Finding:
    """Report a model whose out-of-bag score says little of the model trained on all rows."""
    text = (
        f"It gains much from more rows: its {scale.name} is {scale.show(out_of_bag)} out of bag, "
        f"where it trains on 63% of them, but {scale.show(on_folds)} on folds, where it trains on "
        "90%. The estimates therefore come from the folds."
    )
    return Finding("steep_learning_curve", text)


def no_better_than_dummy(scale: Scale, gain: float, lowest: float) -> Finding | None:
    """Report a score that is not clearly above that of a constant prediction.

    `lowest` is the bad end of the interval. A wide one does not belittle a large lead.
    """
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
    """Report a model that loses much of its training score, and more than the interval allows."""
    gained = max(abs(train), abs(test)) if scale.dummy is None else train - scale.dummy
    if not train - test > _LARGE_GAP * gained > 0 or train <= highest:
        return None
    text = (
        f"Its {scale.name} is {scale.show(train)} on the training rows but {scale.show(test)} on "
        "held-out rows: it overfits."
    )
    return Finding("train_test_gap", text)


def unstable_scores(scale: Scale, gains: np.ndarray, test_size: float) -> Finding | None:
    """Report splits that differ by much, and by more than so few test rows would explain."""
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


def edge_of_grid(
    params: Sequence[Mapping[str, Any]], gains: np.ndarray, winner: int
) -> Finding | None:
    """Report a winner at the end of a range that was searched, unless the score levelled off.

    `gains` is of candidates by splits.
    """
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
    """Tell whether nothing lies beyond a value, or the range holds None for "unlimited"."""
    if side == "highest":
        is_whole = value == 1 and any(word in name for word in _NAMES_OF_SHARES)
        return is_whole or None in values or value == np.inf
    is_count = all(isinstance(each, int) for each in values if isinstance(each, Real))
    is_penalty = name.endswith(("alpha", "C", "gamma"))
    fewest = 2 if name.endswith(("min_samples_split", "max_leaf_nodes", "num_leaves")) else 1
    return value == 0 or (is_count and not is_penalty and value == fewest)


def row_losses(y: np.ndarray, responses: Mapping[str, Any], classes: Any) -> np.ndarray:
    """Measure how wrong each row is, from whichever response there is."""
    y, method = y[:_MOST_LOSSES], "predict" if "predict" in responses else next(iter(responses))
    response = np.asarray(responses[method][:_MOST_LOSSES])
    if method == "predict":
        is_number = classes is None and y.dtype.kind in "iuf"
        response = response.reshape(y.shape)
        losses = np.abs(np.subtract(response, y, dtype=float)) if is_number else response != y
        return losses.reshape(len(y), -1).mean(axis=1)
    if response.ndim == 1:
        response = np.column_stack([-response, response])
    if method == "decision_function":
        return (np.asarray(classes)[response.argmax(axis=1)] != y) * 1.0
    return 1 - (response * (y[:, None] == np.asarray(classes))).sum(axis=1)


def autocorrelated_losses(losses: np.ndarray) -> Finding | None:
    """Report losses, in time order, that come in runs."""
    lag_one = float(autocorrelation(losses))
    # Two rare errors that happen to be neighbours prove nothing.
    n_unusual = int(np.count_nonzero(losses != np.median(losses)))
    if lag_one < max(_STRONG, 3 / np.sqrt(max(n_unusual, 1))):
        return None
    text = f"Each row's loss resembles the one before it (autocorrelation {lag_one:.2f})."
    return Finding("autocorrelated_losses", text)


def dummy_score(
    function: str, keywords: Mapping[str, Any], target: Target | None, weights: np.ndarray | None
) -> float | None:
    """Compute the best constant prediction's score without a fit; None if it is not known.

    `function` is the name of a function in `sklearn.metrics`.
    """
    if function in _DUMMY_CONSTANTS:
        return _DUMMY_CONSTANTS[function]
    if target is None or not keywords.items() <= _DEFAULT_KEYWORDS.items():
        return None
    if target.classes is None:
        return _regression_dummy(function, target.values, weights)
    shares, positive = class_shares(target, weights)
    if function in _DUMMY_OF_SHARES:
        return float(_DUMMY_OF_SHARES[function](shares))
    if positive is None:
        return None
    return {"average_precision_score": positive, "f1_score": 2 * positive / (1 + positive)}.get(
        function
    )


def _regression_dummy(function: str, y: np.ndarray, weights: np.ndarray | None) -> float | None:
    rows = some_rows(len(y), _MOST_ROWS) if len(y) > _MOST_ROWS else slice(None)
    y, weights = y[rows].astype(float), None if weights is None else weights[rows]
    if function == "mean_absolute_error":
        median = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
        return float(np.average(np.abs(y - median), weights=weights))
    power = {"mean_squared_error": 1, "root_mean_squared_error": 0.5}.get(function)
    variance = np.average(np.square(y - np.average(y, weights=weights)), weights=weights)
    return None if power is None else float(variance**power)

"""A scaler and a linear model on whole blocks of folds, replicates or permutations."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from dcv.shortcuts.linear.fitter import Data, Fitter, tests_the_rest
from dcv.shortcuts.linear.inputs import Target, as_features, shape_of_features
from dcv.shortcuts.linear.inverses import cost_of_inverting
from dcv.shortcuts.linear.model import LinearShortcut, Model, cost_of_sums
from dcv.shortcuts.linear.responder import Responder
from dcv.shortcuts.protocol import BLOCK_BYTES, Decline, Sweep, SweepShortcut, Swept
from dcv.splits.derived import Permuted
from dcv.splits.drawn import EachRowOut
from dcv.splits.recipes import SplitBlock

# Up to this many columns, their Gram matrix is cheap even if there are fewer rows.
_FEW_COLUMNS = 64
# Each order of the target adds columns to the moments, whose cost grows with their square.
_MOST_ORDERED_TARGETS = 64
# Leave-one-out holds nothing as long as the table for a split, unless it scores or refits it.
# Its blocks stop shrinking at this many rows, or their number would grow with the square.
_MOST_ROWS_CHARGED = 1024


class LinearSweep(LinearShortcut, SweepShortcut):
    name = "linear moments"
    estimators = (
        "sklearn.linear_model.LinearRegression",
        "sklearn.linear_model.Ridge",
        "sklearn.linear_model.RidgeClassifier",
    )

    def splits_at_once(self, sweep: Sweep) -> int:
        model, splits = Model.of(sweep.members, sweep.before), sweep.splits
        n_rows, n_features = shape_of_features(sweep.X)
        n_targets, n_members = _count_targets(sweep), len(model.alphas)
        n_columns = n_features + n_targets
        n_train, n_test = splits.mean_sizes()
        if n_features > max(n_train, _FEW_COLUMNS):
            raise Decline("there are more columns than training rows")
        is_one_fit = isinstance(splits, EachRowOut) and not model.has_scaler
        each = cost_of_sums(n_test if tests_the_rest(splits, 0) else n_train, n_columns)
        each += cost_of_inverting(n_features, n_members) / (len(splits) if is_one_fit else 1)
        if each + cost_of_sums(n_rows, n_columns) / len(splits) > model.cost_apart(
            n_train, n_features
        ):
            raise Decline("separate fits cost less")
        matrices = 0 if is_one_fit else 8 * n_columns**2
        tests_only = getattr(sweep, "parts", None) == ("test",)  # TEMPORARY
        has_class_weight = sweep.members[0].get("class_weight")
        if isinstance(splits, EachRowOut) and tests_only and not has_class_weight:
            n_rows = min(n_rows, _MOST_ROWS_CHARGED)
        numbers = n_rows * n_targets + matrices + 4 * n_members * n_targets * n_features
        at_once = max(1, BLOCK_BYTES // (8 * numbers))
        if isinstance(splits, Permuted):
            n_orders = max(1, _MOST_ORDERED_TARGETS // n_targets)
            return min(at_once, n_orders * len(splits.folds[0]))
        return at_once

    def fit(self, sweep: Sweep, block: SplitBlock, memo: dict[Any, Any]) -> Swept:
        rows, counts = block.test
        n_scored = np.full(len(block), rows.shape[1]) if counts is None else _count_rows(counts)
        model = Model.of(sweep.members, sweep.before)
        with np.errstate(all="ignore"):
            if sweep.kind not in memo:
                X = memo["X"] = memo["X"] if "X" in memo else as_features(sweep.X)
                memo[sweep.kind] = Data(X, Target.of(sweep.kind, sweep.y, len(X), sweep.fit_params))
            data = memo[sweep.kind]
            data.unweighted.require_finite()
            lines = Fitter(data, model, sweep.members[0].get("class_weight"), block, n_scored).fit()
        respond = Responder(lines, data.unweighted.X, data.target)
        return Swept(respond.proven, respond, data.target.classes)


def _count_rows(counts: np.ndarray) -> np.ndarray:
    return np.fromiter(map(np.count_nonzero, counts), int, len(counts))


def _count_targets(sweep: Sweep) -> int:
    y = np.asarray(sweep.y)
    if y.ndim not in (1, 2) or not y.size:
        raise Decline("the target is not a column or a table")
    if not issubclass(sweep.kind, ClassifierMixin):
        return y.size // len(y)
    if y.ndim > 1:
        raise Decline("the target is not one label for each row")
    return len(set(map(str, y[:: max(1, len(y) // 256)].tolist())))

"""The two shortcuts for ridge and least squares, and the predictions that they make.

`LinearSweep` serves a model alone or after a scaler, on many splits at once. `RidgePath` serves
one split at a time, after any steps.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from dcv.shortcuts.linear.blocks import BlockFitter, SharedData, tests_the_rest
from dcv.shortcuts.linear.inputs import (
    LinearShortcut,
    LinearTarget,
    RidgeFamily,
    as_features,
    cost_of_sums,
    shape_of_features,
)
from dcv.shortcuts.linear.moments import DenseRows, runs_of_rows
from dcv.shortcuts.linear.solvers import Coefficients, DualSolver, PrimalSolver, cost_of_inverting
from dcv.shortcuts.protocol import (
    BLOCK_BYTES,
    Answer,
    Decline,
    Fold,
    Params,
    Respond,
    Shortcut,
    Sweep,
    SweepShortcut,
    Swept,
)
from dcv.splits.derived import Permuted
from dcv.splits.drawn import EachRowOut
from dcv.splits.recipes import SplitBlock

# Decision values this many typical errors apart are in the same order in the separate fit.
_CLEAR_MARGIN = 256

# Up to this many columns, their Gram matrix is cheap even if there are fewer rows.
_FEW_COLUMNS = 64
# Each order of the target adds columns to the moments, whose cost grows with their square.
_MOST_ORDERED_TARGETS = 64
# Leave-one-out holds nothing as long as the table for a split, unless it scores or refits it.
# Its blocks stop shrinking at this many rows, or their number would grow with the square.
_MOST_ROWS_CHARGED = 1024


class _LinearPredictor:
    """Callable that gives what `predict` or `decision_function` would, from coefficients.

    A call also clears the cells of `proven` in which rounding could decide a near-tie.
    """

    def __init__(self, fits: Coefficients, X: np.ndarray, target: LinearTarget) -> None:
        self.proven = np.ascontiguousarray(fits.proven.T)
        self._X, self._target = X, target
        is_proven = self.proven[..., None]
        # Zeros keep what is unproven from sending infinities to the scorers.
        self._slopes = np.where(is_proven[..., None], fits.slopes.swapaxes(0, 1), 0)
        self._intercepts = np.where(is_proven, fits.intercepts.swapaxes(0, 1), 0)
        self._margins = _CLEAR_MARGIN * fits.error.max(axis=-1).T
        self._cached: tuple[np.ndarray | None, range, np.ndarray] = (None, range(0), np.empty(0))

    def __call__(self, method: str, members: slice, rows: np.ndarray) -> np.ndarray:
        values = self._values(range(len(self.proven))[members], rows)
        classes = self._target.classes
        if classes is not None and method == "predict":
            return classes.take(self._predicted_codes(values, members))
        if classes is not None:
            self._require_clear_order(values, members, rows)
        return values[:, :, 0] if self._target.is_flat else values.swapaxes(2, 3)

    def _values(self, members: range, rows: np.ndarray) -> np.ndarray:
        """Return the models' outputs, as (members, splits, targets, rows)."""
        known_rows, known, values = self._cached
        if known_rows is not rows or members[0] not in known or members[-1] not in known:
            # Reading wide rows costs more than using them, so later members are done as well.
            _, n_splits, n_targets, n_features = self._slopes.shape
            fitting = 2 * BLOCK_BYTES // (8 * n_splits * n_targets * rows.shape[1])
            known = range(members[0], members[0] + max(len(members), min(fitting, 4 * n_features)))
            values = self._multiply(slice(known.start, known.stop), rows)
            self._cached = rows, known, values
        return values[members.start - known.start : members.stop - known.start]

    def _multiply(self, members: slice, rows: np.ndarray) -> np.ndarray:
        X, slopes = self._X, self._slopes[members]
        n_members, n_splits, n_targets, n_features = slopes.shape
        if len(rows) == 1:
            stacked = slopes.reshape(1, -1, n_features)
        else:
            stacked = slopes.swapaxes(0, 1).reshape(n_splits, -1, n_features)
        values: np.ndarray = np.empty((*stacked.shape[:2], rows.shape[1]))
        if rows.shape == (1, len(X)) and np.array_equal(rows[0], np.arange(len(X))):
            np.matmul(stacked, X.T, out=values)
        else:
            for run in runs_of_rows(rows.shape[1], n_features):
                for some in runs_of_rows(len(rows), rows[0, run].size * n_features, at_least=1):
                    taken = X.take(rows[some, run], axis=0).swapaxes(1, 2)
                    np.matmul(stacked[some], taken, out=values[some, :, run])
        if len(rows) == 1:
            values = values.reshape(n_members, n_splits, n_targets, -1)
        else:
            values = values.reshape(n_splits, n_members, n_targets, -1).swapaxes(0, 1)
        values += self._intercepts[members, :, :, None]
        return values

    def _predicted_codes(self, values: np.ndarray, members: slice) -> np.ndarray:
        """Return the index of each row's predicted class, and clear `proven` at near-ties."""
        margins = self._margins[members]
        if self._target.is_flat:
            self.proven[members] &= np.abs(values).min(axis=(2, 3)) > margins
            return (values[:, :, 0] > 0).view(np.int8)
        is_near_top = values >= values.max(axis=2, keepdims=True) - margins[..., None, None]
        self.proven[members] &= np.count_nonzero(is_near_top, axis=(2, 3)) == values.shape[3]
        return np.einsum("msct,c->mst", is_near_top, np.arange(values.shape[2])) % values.shape[2]

    def _require_clear_order(self, values: np.ndarray, members: slice, rows: np.ndarray) -> None:
        """Clear `proven` where rounding could change the sign or order of decision values."""
        margins = self._margins[members, :, None, None]
        n_repeats = (np.diff(np.sort(rows)) == 0).sum(axis=-1)
        n_ties = (np.diff(np.sort(values)) <= margins).sum(axis=-1).max(axis=-1)
        gaps = np.abs(values) if self._target.is_flat else np.diff(np.sort(values, axis=2), axis=2)
        self.proven[members] &= (n_ties <= n_repeats) & (gaps > margins).all(axis=(2, 3))


class LinearSweep(LinearShortcut, SweepShortcut):
    """Shortcut for a linear model, alone or after a scaler, on a block of splits at once."""

    name = "linear moments"
    estimators = (
        "sklearn.linear_model.LinearRegression",
        "sklearn.linear_model.Ridge",
        "sklearn.linear_model.RidgeClassifier",
    )

    def splits_at_once(self, sweep: Sweep) -> int:
        model, splits = RidgeFamily.of(sweep.members, sweep.before), sweep.splits
        n_rows, n_features = shape_of_features(sweep.X)
        n_targets, n_members = _count_targets(sweep), len(model.alphas)
        n_columns = n_features + n_targets
        n_train, n_test = splits.mean_sizes()
        if n_features > max(n_train, _FEW_COLUMNS):
            raise Decline("there are more columns than training rows")
        is_one_fit = isinstance(splits, EachRowOut) and not model.has_scaler
        cost = cost_of_sums(n_test if tests_the_rest(splits, 0) else n_train, n_columns)
        cost += cost_of_inverting(n_features, n_members) / (len(splits) if is_one_fit else 1)
        cost += cost_of_sums(n_rows, n_columns) / len(splits)
        if cost > model.separate_cost(n_train, n_features):
            raise Decline("separate fits cost less")
        matrices = 0 if is_one_fit else 8 * n_columns**2
        tests_only = sweep.parts == ("test",)
        if isinstance(splits, EachRowOut) and tests_only and not model.class_weight:
            n_rows = min(n_rows, _MOST_ROWS_CHARGED)
        numbers = n_rows * n_targets + matrices + 4 * n_members * n_targets * n_features
        at_once = max(1, BLOCK_BYTES // (8 * numbers))
        if isinstance(splits, Permuted):
            n_orders = max(1, _MOST_ORDERED_TARGETS // n_targets)
            return min(at_once, n_orders * len(splits.folds[0]))
        return at_once

    def fit(self, sweep: Sweep, block: SplitBlock, memo: dict[Any, Any]) -> Swept:
        rows, counts = block.test
        sizes = [rows.shape[1]] * len(block) if counts is None else map(np.count_nonzero, counts)
        n_scored = np.fromiter(sizes, int, len(block))
        model = RidgeFamily.of(sweep.members, sweep.before)
        with np.errstate(all="ignore"):
            if sweep.kind not in memo:
                X = memo["X"] = memo["X"] if "X" in memo else as_features(sweep.X)
                target = LinearTarget.of(sweep.kind, sweep.y, len(X), sweep.fit_params)
                memo[sweep.kind] = SharedData(X, target)
            data = memo[sweep.kind]
            if not np.isfinite(data.unweighted.total.magnitude).all():
                raise Decline("the features are not all finite")
            fits = BlockFitter(data, model, block, n_scored).fit()
        predictor = _LinearPredictor(fits, data.unweighted.X, data.target)
        return Swept(predictor.proven, predictor, data.target.classes)


def _count_targets(sweep: Sweep) -> int:
    """Estimate the number of target columns, or of classes, from a sample of `y`."""
    y = np.asarray(sweep.y)
    if y.ndim not in (1, 2) or not y.size:
        raise Decline("the target is not a column or a table")
    if not issubclass(sweep.kind, ClassifierMixin):
        return y.size // len(y)
    if y.ndim > 1:
        raise Decline("the target is not one label for each row")
    return len(set(map(str, y[:: max(1, len(y) // 256)].tolist())))


class RidgePath(LinearShortcut, Shortcut):
    """Shortcut for every ridge penalty from one decomposition, on one split, after any steps."""

    name = "ridge path"
    estimators = ("sklearn.linear_model.Ridge", "sklearn.linear_model.RidgeClassifier")

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        model, X = RidgeFamily.of(members), as_features(fold.X)
        short, long = sorted(X.shape)
        cost = 1.25 * cost_of_sums(long, short) + cost_of_inverting(short, len(members))
        if cost > model.separate_cost(*X.shape):
            raise Decline("separate fits cost less")
        target = LinearTarget.of(fold.kind, fold.y, len(X), fold.fit_params)
        every_row = np.arange(len(X))
        with np.errstate(all="ignore"):
            weights = target.weights(every_row, every_row, model.class_weight)
            if X.shape[1] > len(X):
                solver: Any = DualSolver(model, X, target.values, weights)
            else:
                total = DenseRows(X, target.values, weights).total
                solver = PrimalSolver(model, X.shape[1], total, total)
        columns = _columns_of(fold.X)

        def respond(rows: Any, methods: Sequence[str]) -> Iterator[Answer]:
            features = as_features(rows)
            if _columns_of(rows) != columns:
                raise Decline("the columns differ from those in training")
            with np.errstate(all="ignore"):
                features, fits = solver.for_rows(features)
            predictor = _LinearPredictor(fits.scored_on(len(features)), features, target)
            numbers, each_row = np.arange(len(members)), np.arange(len(features))[None]
            at_once = max(1, BLOCK_BYTES // (128 * len(features) * target.values.shape[1]))
            for start in range(0, len(members), at_once):
                some = slice(start, start + at_once)
                responses = {method: predictor(method, some, each_row)[:, 0] for method in methods}
                if (kept := predictor.proven[some, 0]).any():
                    responses = {method: block[kept] for method, block in responses.items()}
                    yield Answer(numbers[some][kept].tolist(), responses, target.classes)

        return respond


def _columns_of(X: Any) -> list[Any]:
    return list(getattr(X, "columns", range(X.shape[1])))


SHORTCUTS = [LinearSweep(), RidgePath()]

"""Shortcuts for logistic regression with an l2 penalty, or none.

They find the optimum, and answer where a separate fit is seen to come near it.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_class_weight

from dcv.data.rows import take
from dcv.shortcuts.iterative.encoding import Encoding, Feature, built, fill_values
from dcv.shortcuts.iterative.newton import Terms, least_curvature, minimise, probabilities
from dcv.shortcuts.iterative.warm_path import (
    LOOSEST_TOL,
    STOPS_EARLY,
    LinearModel,
    WarmPath,
    are_close,
    count_agreeing,
    require_converged,
)
from dcv.shortcuts.linear.inputs import LinearTarget, as_features, shape_of_features
from dcv.shortcuts.protocol import (
    BLOCK_BYTES,
    BaseShortcut,
    Decline,
    Fold,
    Params,
    Step,
    Sweep,
    SweepShortcut,
    Swept,
)
from dcv.splits.recipes import SplitBlock

# With more entries than this in a Hessian's distinct blocks, Newton's method is the slower.
_MOST_ENTRIES = 4000
# From this many rows on, arithmetic outweighs the checks around a separate fit.
_MANY_ROWS = 5000

# With no penalty, this one keeps Hessians regular, and a flatter loss may have no optimum.
_NO_PENALTY, _LEAST_CURVATURE = 1e-9, 1e-5
_MAY_LACK_OPTIMUM = "without a penalty there may be no optimum"

_SHARE_OF_SPREAD = 6e-3  # by which the logits of equivalent models may differ

_FEWEST_TRIALS = 10
_FEWEST_SPLITS_OF_MANY_ROWS = 5
_MOST_SPLITS = 256
# How many splits are looked at for one that has every class, to run separate fits on.
_SPLITS_TO_TRY = 20

# With fewer, L-BFGS gains little from a warm start, and stops at a place that depends on it.
_ROWS_PER_COEFFICIENT = 10
# A Hessian of this many features costs as much as one step of L-BFGS.
_FEATURES_PER_STEP = 4


class _LogisticShortcut(BaseShortcut):
    """Base of the shortcuts for logistic regression: the parameters that they know."""

    estimators = ("sklearn.linear_model.LogisticRegression",)
    varies = frozenset({"C"})
    knows = frozenset(
        {"penalty", "l1_ratio", "dual", "tol", "fit_intercept", "intercept_scaling", "class_weight"}
        | {"random_state", "solver", "max_iter", "verbose", "warm_start", "n_jobs"}
    )
    fit_params = frozenset({"sample_weight"})
    exact = False

    def objection(self, kind: type, params: Params) -> str | None:
        if params["solver"] not in ("lbfgs", "newton-cg", "newton-cholesky") or params["l1_ratio"]:
            return "the solver is liblinear or stochastic, or the penalty is not l2"
        if params["tol"] > LOOSEST_TOL:
            return STOPS_EARLY
        if params["verbose"]:
            return "verbose fits print"
        return None


def _c_of(params: Params) -> float:
    return np.inf if params["penalty"] is None else params["C"]


def _newton_pays(n_features: int, n_classes: int) -> bool:
    """Tell whether the Hessian is small enough for Newton's method to be the faster."""
    n_blocks = 1 if n_classes == 2 else n_classes * (n_classes + 1) // 2
    return n_blocks * (n_features + 1) ** 2 <= _MOST_ENTRIES


def _response(logits: np.ndarray, method: str, classes: np.ndarray) -> np.ndarray:
    """Turn logits, which run along the last axis, into what this method gives."""
    is_binary = len(classes) == 2
    if method == "predict":
        return classes.take(logits[..., 0] > 0 if is_binary else logits.argmax(axis=-1))
    if method == "decision_function":
        return logits[..., 0] if is_binary else logits
    probs = probabilities(logits, axis=-1)
    if is_binary:
        probs = np.concatenate([1 - probs, probs], axis=-1)
    return np.log(probs) if method == "predict_log_proba" else probs


def _are_equivalent(separate: LinearModel, found: LinearModel, X: Any) -> bool:
    """Tell whether two models give nearly the same probabilities and logits on `X`."""
    return _are_near(separate(X), found(X)) and are_close(separate, found, X, _SHARE_OF_SPREAD)


def _are_near(separate: np.ndarray, found: np.ndarray) -> bool:
    """Tell whether two sets of (rows, logits) are nearly the same, also as probabilities."""
    moved = np.abs(probabilities(separate, axis=1) - probabilities(found, axis=1))
    spread = np.linalg.norm(found - found.mean(axis=0)) + 1e-9 * np.linalg.norm(found)
    is_near = np.linalg.norm(separate - found) <= _SHARE_OF_SPREAD * spread
    return bool(is_near and moved.max(axis=1).mean() <= 1e-3)


class _StandardisedRows:
    """Features in standard units, which change the optimum only through the penalties."""

    def __init__(
        self, X: Any, y: Any, fit_params: Params, has_intercept: bool, before: Sequence[Step] = ()
    ) -> None:
        self.encoding = Encoding(before, X) if before else None
        X = self.encoding.X if self.encoding else X
        self.X = as_features(X.toarray() if before and sp.issparse(X) else X)
        self.features = self.encoding.features if self.encoding else [Feature()] * self.X.shape[1]
        if not np.isfinite(self.X).all():
            raise Decline("the features are not finite")
        target = LinearTarget.of(LogisticRegression, y, len(self.X), fit_params)
        assert target.classes is not None
        assert target.codes is not None
        self.classes, self.codes = target.classes, target.codes
        self.sample_weight = 1.0 if target.sample_weight is None else target.sample_weight
        self.one_hot = np.ascontiguousarray(target.values.T > 0)
        self.is_constant = np.ptp(self.X, axis=0) == 0
        self._mean = self.X.mean(axis=0) * has_intercept
        self.unit = np.where(self.is_constant, 1, self.X.std(axis=0))
        n_rows, n_features = self.X.shape
        self.design = np.ones((n_features + has_intercept, n_rows))
        self.design[:n_features] = ((self.X - self._mean) / self.unit).T
        self.zeros = np.zeros((len(self.one_hot), len(self.design)))

    def terms(self, counts: np.ndarray) -> Terms:
        """Give the terms of each split, with the gaps filled as its training rows would have it."""
        with_gaps = [term for term, each in enumerate(self.features) if each.strategy]
        gaps, shifts = (
            np.empty((len(with_gaps), len(self.X))),
            np.empty((len(counts), len(with_gaps))),
        )
        for place, term in enumerate(with_gaps):
            feature, values = self.features[term], self.design[term]
            gaps[place] = feature.gaps
            shifts[:, place] = fill_values(feature, values, counts) - values[gaps[place].argmax()]
        return Terms(self.design, with_gaps, gaps, shifts)

    def linear(self, coef: np.ndarray) -> LinearModel:
        """Convert one model's coefficients back to the units of the features."""
        slopes = coef[:, : len(self.unit)] / self.unit
        return LinearModel(slopes, coef[:, len(self.unit) :].sum(axis=1) - slopes @ self._mean)


class _Problems:
    """The logistic regressions of several resamples of one table.

    Those that lack a class, a category or the spread of a scaled feature need a separate fit.
    """

    def __init__(
        self,
        table: _StandardisedRows,
        counts: np.ndarray,
        class_weight: Any,
        orders: np.ndarray | None = None,
    ) -> None:
        self.terms = table.terms(counts)
        self._one_hot, codes = table.one_hot[None], table.codes[None]
        if orders is not None:
            self._one_hot, codes = table.one_hot[:, orders].transpose(1, 0, 2), table.codes[orders]
        weights = counts * table.sample_weight
        labels = range(len(table.classes))
        by_class = np.column_stack([np.vecdot(weights, codes == label) for label in labels])
        self.is_solvable: np.ndarray = by_class.min(axis=1) > 0
        if class_weight == "balanced":
            of_class = by_class.mean(axis=1, keepdims=True) / np.where(by_class > 0, by_class, 1)
            weights = weights * np.take_along_axis(of_class, codes, axis=1)
        elif class_weight:
            of_class = compute_class_weight(class_weight, classes=table.classes, y=table.classes)
            self.is_solvable &= (of_class > 0).all()
            weights = weights * of_class[codes]
        self._weights = weights
        self._penalties = np.zeros((len(counts), len(table.design)))
        self._penalties[:, : len(table.unit)] = table.unit**-2.0
        if table.encoding is not None:
            self.is_solvable &= table.encoding.serves(counts)
        if scaled := [term for term, each in enumerate(table.features) if each.is_scaled]:
            variances = np.where(
                table.is_constant, 1, self._variances(counts)[:, : len(table.unit)]
            )
            self._penalties[:, scaled] = variances[:, scaled]
            self.is_solvable &= (variances[:, scaled] > 1e-8).all(axis=1)

    def _variances(self, counts: np.ndarray) -> np.ndarray:
        """Return each term's variance, by which a scaler weighs its coefficient's penalty."""
        shared, with_gaps, gaps, shifts = self.terms
        shares = counts / counts.sum(axis=1, keepdims=True)
        squares = shares @ np.square(shared).T
        squares[:, with_gaps] += shifts * (shares @ (2 * shared[with_gaps] * gaps).T)
        squares[:, with_gaps] += shifts**2 * (shares @ gaps.T)
        return squares - np.square(self.terms.sums(shares[:, None])[:, 0])

    def solve(self, C: float, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return coefficients as (resamples, logits, terms), and which of them are optimal."""
        is_solvable = self.is_solvable
        coefs, reached = np.zeros((len(is_solvable), *start.shape)), is_solvable.copy()
        if is_solvable.any():
            one_hot = self._one_hot if len(self._one_hot) == 1 else self._one_hot[is_solvable]
            weights = self._weights if is_solvable.all() else self._weights[is_solvable]
            penalties = self._penalties[is_solvable] / C + _NO_PENALTY * (np.inf == C)
            terms = self.terms.of(is_solvable)
            found, is_optimal = minimise(terms, one_hot, weights, penalties, start)
            if np.inf == C:
                is_optimal &= least_curvature(terms, weights, found) > _LEAST_CURVATURE
            coefs[is_solvable], reached[is_solvable] = found, is_optimal
        return coefs, reached

    def path(self, Cs: list[float], start: np.ndarray) -> list[np.ndarray]:
        """Find the first resample's optimum for each C, each from the one before."""
        optima = [start]
        for C in Cs:
            coefs, reached = self.solve(C, optima[-1])
            if not reached[0]:
                raise Decline("no optimum was found")
            optima.append(coefs[0])
        return optima[1:]


class LogisticSweep(_LogisticShortcut, SweepShortcut):
    """Shortcut that solves a block of replicates or folds at once, by Newton's method."""

    name = "logistic newton"

    def splits_at_once(self, sweep: Sweep) -> int:
        if sweep.before and built(sweep.before) and not sweep.members[0]["fit_intercept"]:
            raise Decline("other steps may come first only if there is an intercept")
        n_rows = sweep.splits.n_rows
        # One split is solved twice, which on a tall table only several splits make up for.
        fewest_splits = _FEWEST_SPLITS_OF_MANY_ROWS if n_rows > _MANY_ROWS else 1
        n_trials = len(sweep.splits) * len(sweep.members)
        if n_trials < _FEWEST_TRIALS or len(sweep.splits) < fewest_splits:
            raise Decline("there are too few fits for it to pay")
        # Every fit here runs over all rows, whatever their weight.
        if 4 * len(sweep.splits[len(sweep.splits) // 2].train) < n_rows:
            raise Decline("the splits train on too few of the rows for it to pay")
        n_features = _width(sweep)
        try:
            n_classes = len(np.unique(sweep.y))
        except (TypeError, ValueError) as error:
            raise Decline("the labels cannot be sorted") from error
        if not _newton_pays(n_features, n_classes):
            raise Decline("there are too many coefficients for it to pay")
        if n_classes > 2 and np.inf in map(_c_of, sweep.members):
            raise Decline(_MAY_LACK_OPTIMUM)
        size = n_classes * (n_features + 1)
        numbers = max(4 * n_classes * n_rows, size**2, size * len(sweep.members))
        return int(np.clip(BLOCK_BYTES // (8 * numbers), 1, _MOST_SPLITS))

    def fit(self, sweep: Sweep, block: SplitBlock, memo: dict[Any, Any]) -> Swept:
        key, n_fits = (id(sweep.splits), id(sweep.members)), 0
        if key not in memo:  # the entry holds the sweep, so that those ids are not given to others
            has_intercept = sweep.members[0]["fit_intercept"]
            if (kind := (has_intercept, joblib.hash(sweep.before))) not in memo:
                arguments = sweep.X, sweep.y, sweep.fit_params, has_intercept, sweep.before
                memo[kind] = _StandardisedRows(*arguments)
            starts, n_fits = _starts(sweep, memo[kind], memo)
            memo[key] = memo[kind], starts, sweep
        table, starts, _ = memo[key]
        problems = _problems(sweep, table, block)
        coefs = np.zeros((len(sweep.members), len(block), *table.zeros.shape))
        proven = np.zeros(coefs.shape[:2], bool)
        for member, start in starts.items():
            coefs[member], proven[member] = problems.solve(_c_of(sweep.members[member]), start)

        def respond(method: str, members: slice, rows: np.ndarray) -> np.ndarray:
            logits = problems.terms.logits(coefs[members], rows)
            return _response(logits.swapaxes(2, 3), method, table.classes)

        return Swept(proven, respond, table.classes, n_fits + 1)


def _width(sweep: Sweep) -> int:
    """Count the features that reach the model. Only a scaler's are known without a fit."""
    if all(step.kind is StandardScaler for step in sweep.before):
        return shape_of_features(sweep.X)[1]
    return len(Encoding(sweep.before, sweep.X).features)


def _problems(sweep: Sweep, table: _StandardisedRows, block: SplitBlock) -> _Problems:
    class_weight = sweep.members[0]["class_weight"]
    return _Problems(table, block.train_counts, class_weight, block.target_orders)


def _starts(
    sweep: Sweep, table: _StandardisedRows, memo: dict[Any, Any]
) -> tuple[dict[int, np.ndarray], int]:
    """Find, on one split, the optimum of each member whose separate fit reaches it.

    Also returns the number of separate fits that this took.
    """
    last = len(sweep.splits) - 1
    for number in range(last, max(last - _SPLITS_TO_TRY, -1), -1):
        block = sweep.splits.block(range(number, number + 1))
        if (problem := _problems(sweep, table, block)).is_solvable[0]:
            break
    else:
        raise Decline("the splits lack a class, a category or the spread of a feature")
    (split,) = block.each
    target_rows = split.train if split.target_order is None else split.target_order[split.train]
    rows = hashlib.sha256(np.concatenate([split.train, target_rows]).tobytes()).digest()
    key, n_fits = (rows, id(table), repr(sweep.members)), 0
    if key not in memo:
        order = sorted(range(len(sweep.members)), key=lambda m: _c_of(sweep.members[m]))
        optima = problem.path([_c_of(sweep.members[member]) for member in order], table.zeros)

        def agrees(place: int) -> bool:
            nonlocal n_fits
            n_fits += 1
            separate = _separate_logits(
                sweep, sweep.members[order[place]], split.train, target_rows
            )
            return _are_near(separate, problem.terms.logits(optima[place][None])[0].T)

        try:
            memo[key] = dict(zip(order[: count_agreeing(len(order), agrees)], optima, strict=False))
        except Decline:
            memo[key] = {}
    if not memo[key]:
        raise Decline(STOPS_EARLY)
    return memo[key], n_fits


def _separate_logits(
    sweep: Sweep, params: Params, rows: np.ndarray, target_rows: np.ndarray
) -> np.ndarray:
    """Fit the steps and the model as scikit-learn does, and give the logits of all rows."""
    X, every_row = take(sweep.X, rows), sweep.X
    if sweep.before:
        steps = built(sweep.before)
        X, every_row = steps.fit_transform(X), steps.transform(every_row)
    arguments = {name: take(value, rows) for name, value in sweep.fit_params.items()}
    # These solvers draw nothing, and the user's own generator is left alone.
    model = sweep.kind(**{**params, "random_state": 0})
    require_converged(model.fit(X, take(sweep.y, target_rows), **arguments))
    return model.decision_function(every_row).reshape(sweep.splits.n_rows, -1)


class LogisticPath(_LogisticShortcut, WarmPath):
    """Shortcut that fits every C on one split, each started from the one before."""

    name = "logistic path"
    fewest_members = 5

    def objection(self, kind: type, params: Params) -> str | None:
        lacks_penalty = _c_of(params) == np.inf
        return super().objection(kind, params) or (_MAY_LACK_OPTIMUM if lacks_penalty else None)

    def path_order(self, params: Params) -> float:
        return params["C"]

    def agree(self, separate: LinearModel, found: LinearModel, X: Any) -> bool:
        return _are_equivalent(separate, found, X)

    def response(self, template: Any, outputs: np.ndarray, method: str) -> np.ndarray:
        return _response(outputs, method, template.classes_)

    def warm_fits(self, path: Sequence[Params], weakest: Any, fold: Fold) -> Iterator[LinearModel]:
        n_features, n_steps = weakest.n_features_in_, np.max(weakest.n_iter_)
        is_quick = weakest.solver == "lbfgs" and n_features > _FEATURES_PER_STEP * n_steps
        is_warm_better = is_quick and len(fold.y) > _MANY_ROWS
        if _newton_pays(n_features, len(weakest.classes_)) and not is_warm_better:
            with suppress(Decline):
                table = _StandardisedRows(fold.X, fold.y, fold.fit_params, weakest.fit_intercept)
                problem = _Problems(table, np.ones((1, len(table.X))), weakest.class_weight)
                return map(table.linear, problem.path([each["C"] for each in path], table.zeros))
        if weakest.solver == "lbfgs" and len(fold.y) < _ROWS_PER_COEFFICIENT * weakest.coef_.size:
            return iter(())
        return super().warm_fits(path, weakest, fold)


SHORTCUTS = [LogisticSweep(), LogisticPath()]

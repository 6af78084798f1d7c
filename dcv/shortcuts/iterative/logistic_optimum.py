"""The optimum of a logistic regression under an l2 penalty, and how near a real fit comes to it."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight

from dcv.shortcuts.iterative.newton import minimise, probabilities
from dcv.shortcuts.iterative.warm_path import LOOSEST_TOL, STOPS_EARLY, Linear, are_close
from dcv.shortcuts.linear.inputs import Target, as_features
from dcv.shortcuts.protocol import BaseShortcut, Decline, Params

# With more entries than this in a Hessian's distinct blocks, Newton's method is the slower.
_MOST_ENTRIES = 4000
# From this many rows on, arithmetic outweighs the checks around a real fit.
TALL = 5000


class LogisticShortcut(BaseShortcut):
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
        if params["C"] == np.inf or params["penalty"] is None:
            return "without a penalty there may be no optimum"
        if params["tol"] > LOOSEST_TOL:
            return STOPS_EARLY
        if params["verbose"]:
            return "verbose fits print"
        return None


def newton_pays(n_features: int, n_classes: int) -> bool:
    n_blocks = 1 if n_classes == 2 else n_classes * (n_classes + 1) // 2
    return n_blocks * (n_features + 1) ** 2 <= _MOST_ENTRIES


def response(logits: np.ndarray, method: str, classes: np.ndarray) -> np.ndarray:
    """What this method gives for logits that run along the last axis."""
    is_binary = len(classes) == 2
    if method == "predict":
        return classes.take(logits[..., 0] > 0 if is_binary else logits.argmax(axis=-1))
    if method == "decision_function":
        return logits[..., 0] if is_binary else logits
    chances = probabilities(logits, axis=-1)
    if is_binary:
        chances = np.concatenate([1 - chances, chances], axis=-1)
    return np.log(chances) if method == "predict_log_proba" else chances


def are_equivalent(real: Linear, found: Linear, X: Any) -> bool:
    moved = np.abs(probabilities(real(X), axis=1) - probabilities(found(X), axis=1))
    return moved.max(axis=1).mean() <= 1e-3 and are_close(real, found, X, share=6e-3)


class Table:
    """Rows in standard units, which change the optimum only through the penalties."""

    def __init__(self, X: Any, y: Any, fit_params: Params, has_intercept: bool) -> None:
        self.X = as_features(X)
        if not np.isfinite(self.X).all():
            raise Decline("the features are not finite")
        target = Target.of(LogisticRegression, y, len(self.X), fit_params)
        assert target.classes is not None
        assert target.codes is not None
        self.classes, self.codes = target.classes, target.codes
        self.sample_weight = 1.0 if target.sample_weight is None else target.sample_weight
        self.wanted = np.ascontiguousarray(target.values.T > 0)
        self.is_constant = np.ptp(self.X, axis=0) == 0
        self._mean = self.X.mean(axis=0) * has_intercept
        self.unit = np.where(self.is_constant, 1, self.X.std(axis=0))
        n_rows, n_features = self.X.shape
        self.design = np.ones((n_features + has_intercept, n_rows))
        self.design[:n_features] = ((self.X - self._mean) / self.unit).T
        self.origin = np.zeros((len(self.wanted), len(self.design)))

    def linear(self, coef: np.ndarray) -> Linear:
        """One model, in the units of the rows."""
        slopes = coef[:, : len(self.unit)] / self.unit
        return Linear(slopes, coef[:, len(self.unit) :].sum(axis=1) - slopes @ self._mean)


class Problems:
    """Fits on several resamples of a table. Those that are not `sound` need a real fit."""

    def __init__(
        self,
        table: Table,
        counts: np.ndarray,
        class_weight: Any,
        orders: np.ndarray | None = None,
        is_scaled: bool = False,
    ) -> None:
        self._design = table.design
        self._wanted = table.wanted[None] if orders is None else table.wanted[:, orders]
        if orders is not None:
            self._wanted = self._wanted.transpose(1, 0, 2)
        codes = table.codes[None] if orders is None else table.codes[orders]
        weights = counts * table.sample_weight
        labels = range(len(table.classes))
        by_class = np.column_stack([np.vecdot(weights, codes == label) for label in labels])
        self.sound: np.ndarray = by_class.min(axis=1) > 0
        if class_weight == "balanced":
            of_class = by_class.mean(axis=1, keepdims=True) / np.where(by_class > 0, by_class, 1)
            weights = weights * np.take_along_axis(of_class, codes, axis=1)
        elif class_weight:
            of_class = compute_class_weight(class_weight, classes=table.classes, y=table.classes)
            self.sound &= (of_class > 0).all()
            weights = weights * of_class[codes]
        self._weights = weights
        self._penalties = np.zeros((len(counts), len(table.design)))
        self._penalties[:, : len(table.unit)] = (
            self._variances(table, counts) if is_scaled else table.unit**-2.0
        )

    def _variances(self, table: Table, counts: np.ndarray) -> np.ndarray:
        """A scaler ahead of the model weighs each coefficient's penalty by its variance."""
        features = table.design[: len(table.unit)].T
        shares = counts / counts.sum(axis=1, keepdims=True)
        variances = shares @ np.square(features) - np.square(shares @ features)
        variances[:, table.is_constant] = 1
        self.sound &= (variances > 1e-8).all(axis=1)
        return variances

    def solve(self, C: float, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients as (resamples, logits, terms), and which of them are optimal."""
        sound = self.sound
        coefs, reached = np.zeros((len(sound), *start.shape)), sound.copy()
        if sound.any():
            wanted = self._wanted if len(self._wanted) == 1 else self._wanted[sound]
            coefs[sound], reached[sound] = minimise(
                self._design, wanted, self._weights[sound], self._penalties[sound] / C, start
            )
        return coefs, reached

    def path(self, Cs: list[float], start: np.ndarray) -> list[np.ndarray]:
        """The optima of the first resample, each found from the one before."""
        optima = [start]
        for C in Cs:
            coefs, reached = self.solve(C, optima[-1])
            if not reached[0]:
                raise Decline("no optimum was found")
            optima.append(coefs[0])
        return optima[1:]

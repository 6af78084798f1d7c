"""The shortcut for every alpha of a lasso or an elastic net."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

import numpy as np
import sklearn
from scipy.sparse import issparse
from sklearn.linear_model import enet_path
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_random_state, validate_data

from dcv.shortcuts.iterative.warm_path import (
    LOOSEST_TOL,
    STOPS_EARLY,
    LinearModel,
    WarmPath,
    are_close,
)
from dcv.shortcuts.linear.inputs import LinearTarget, as_features, shape_of_features
from dcv.shortcuts.memo import apart_from_warnings
from dcv.shortcuts.protocol import Decline, Fold, Params, Respond

# A Gram matrix of this many features costs about as much as a short fit.
_FEATURES_PER_FIT = 200
# The separate fits that check a path must be few among its members.
_FEWEST_ON_A_PATH, _FEWEST_ON_A_SPARSE_PATH = 10, 5
_ROWS_AT_ONCE = 1024
_TIGHTEST_TOL = 1e-8
_FARTHEST_MEAN = 1e5  # in standard deviations


class LassoPath(WarmPath):
    """Shortcut that fits all alphas from one Gram matrix, or else along a warm path."""

    name = "lasso path"
    estimators = ("sklearn.linear_model.Lasso", "sklearn.linear_model.ElasticNet")
    varies = frozenset({"alpha", "l1_ratio"})
    knows = frozenset(
        {"fit_intercept", "precompute", "max_iter", "copy_X", "tol", "warm_start", "positive"}
        | {"random_state", "selection"}
    )

    def objection(self, kind: type, params: Params) -> str | None:
        if params["alpha"] == 0 or params["max_iter"] is None:
            return "alpha is 0, or max_iter is not set"
        if not params["copy_X"]:
            return "copy_X=False writes to the input"
        if np.ndim(params["precompute"]):
            return "precompute is a matrix"
        return None

    def draws(self, params: Params) -> bool:
        return params["selection"] == "random"

    def path_order(self, params: Params) -> float:
        return -params["alpha"]

    def agree(self, separate: LinearModel, found: LinearModel, X: Any) -> bool:
        return are_close(separate, found, X, share=1e-3)

    def response(self, template: Any, outputs: np.ndarray, method: str) -> np.ndarray:
        return outputs[..., 0] if outputs.shape[-1] == 1 else outputs

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        if not _gram_pays(fold.X, len(members)):
            if members[0]["tol"] > LOOSEST_TOL:
                raise Decline(STOPS_EARLY)
            fewest = _FEWEST_ON_A_SPARSE_PATH if issparse(fold.X) else _FEWEST_ON_A_PATH
            if len(members) < fewest * len({params.get("l1_ratio") for params in members}):
                raise Decline("there are too few alphas for a path to pay")
            return super().fit(members, fold)
        template, models = fold.build(0), {}
        validate_data(template, fold.X, skip_check_array=True)
        gram = _GramSolver(template, fold)
        # The strongest come first. From the first that is cut short on, each warns in its own fit.
        unchecked = sklearn.config_context(skip_parameter_validation=True)
        with unchecked, apart_from_warnings(fold), suppress(Decline):
            for member in sorted(range(len(members)), key=lambda m: self.path_order(members[m])):
                models[member] = gram.solve(members[member])
        if not models:
            raise Decline(STOPS_EARLY)
        return self.make_respond(models, template)

    def warm_fits(self, path: Sequence[Params], weakest: Any, fold: Fold) -> Iterator[LinearModel]:
        # With nearly a coefficient for each row the optimum is flat, and fits end far apart on it.
        n_rows = np.count_nonzero(fold.fit_params.get("sample_weight", np.ones(len(fold.y))))
        models = super().warm_fits(path, weakest, fold)
        return takewhile(lambda model: 2 * (model.coef != 0).sum(axis=1).max() <= n_rows, models)


class LassoGram(LassoPath):
    """Shortcut that descends on one Gram matrix, in the very steps of separate fits."""

    name = "lasso Gram matrix"
    exact = True
    fewest_members = 3

    def objection(self, kind: type, params: Params) -> str | None:
        if params["selection"] != "cyclic" or params["tol"] < _TIGHTEST_TOL:
            return "the features are taken at random, or rounding would decide where a fit stops"
        return super().objection(kind, params)

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        if not _gram_pays(fold.X, len(members)):
            raise Decline("the table is sparse, wide or not of double precision")
        return super().fit(members, fold)


def _gram_pays(X: Any, n_members: int) -> bool:
    """Tell whether the table is dense, and narrow enough for a Gram matrix to save time."""
    try:
        n_rows, n_features = shape_of_features(X)
    except Decline:
        return False
    return n_features < min(n_rows, _FEATURES_PER_FIT * n_members)


class _GramSolver:
    """Coordinate descent on one Gram matrix for all members.

    Descent is so cheap that each member starts from zero, as a separate fit does. It then takes the
    same steps and stops at the same place, however loose `tol` is.
    """

    def __init__(self, template: Any, fold: Fold) -> None:
        X = as_features(fold.X)
        target = LinearTarget.of(fold.kind, fold.y, len(X), fold.fit_params)
        y, weights = target.values, target.sample_weight
        shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
        self._X_mean, self._y_mean = (template.fit_intercept * (shares @ part) for part in (X, y))
        roots = np.sqrt(shares * len(X))[:, None]
        self._X, self._y = X, np.ascontiguousarray((roots * (y - self._y_mean)).T)
        self._rng = check_random_state(
            template.random_state if template.selection == "random" else 0
        )
        self._gram = np.zeros((X.shape[1], X.shape[1]))
        self._products = np.zeros((len(self._y), X.shape[1]))
        for rows in gen_batches(len(X), _ROWS_AT_ONCE):
            centred = X[rows] - self._X_mean
            if weights is not None:
                centred *= roots[rows]
            self._gram += centred.T @ centred
            self._products += self._y[:, rows] @ centred
        if not np.isfinite(self._gram).all():
            raise Decline("the features are not finite")
        far = np.abs(self._X_mean) > _FARTHEST_MEAN * np.sqrt(self._gram.diagonal() / len(X))
        if np.ptp(X[:, far], axis=0).any():
            raise Decline("a feature is so far from zero that rounding would show")

    def solve(self, params: Params) -> LinearModel:
        coefs = []
        for y, products in zip(self._y, self._products, strict=True):
            _, coef, _, (n_iter,) = enet_path(
                self._X,  # read only for its shape
                y,
                alphas=[params["alpha"]],
                l1_ratio=params.get("l1_ratio", 1.0),
                precompute=self._gram,
                Xy=products,
                check_input=False,
                return_n_iter=True,
                random_state=self._rng,
                **{name: params[name] for name in ("positive", "tol", "max_iter", "selection")},
            )
            if n_iter >= params["max_iter"]:
                raise Decline(STOPS_EARLY)
            coefs.append(coef[:, 0])
        return LinearModel(np.array(coefs), self._y_mean - np.array(coefs) @ self._X_mean)


SHORTCUTS = (LassoPath(), LassoGram())

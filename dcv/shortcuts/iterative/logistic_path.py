"""Every C of a logistic regression, each started from the one before."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from dcv.shortcuts.iterative import logistic_optimum as optimum
from dcv.shortcuts.iterative.warm_path import Linear, WarmPath
from dcv.shortcuts.protocol import Decline, Fold, Params

# With fewer, L-BFGS gains little from a warm start, and stops at a place that depends on it.
_ROWS_PER_COEFFICIENT = 10


class LogisticPath(WarmPath):
    name = "logistic path"
    estimators = ("sklearn.linear_model.LogisticRegression",)
    varies = frozenset({"C"})
    knows = optimum.PARAMETERS
    fewest_members = 5

    def objection(self, kind: type, params: Params) -> str | None:
        return optimum.objection(params)

    def weakness(self, params: Params) -> float:
        return params["C"]

    def agree(self, real: Linear, found: Linear, X: Any) -> bool:
        return optimum.are_equivalent(real, found, X)

    def response(self, like: Any, outputs: np.ndarray, method: str) -> np.ndarray:
        return optimum.response(outputs, method, like.classes_)

    def walk(self, path: Sequence[Params], weakest: Any, fold: Fold) -> Iterator[Linear]:
        if optimum.newton_pays(weakest.n_features_in_, len(weakest.classes_)):
            with suppress(Decline):
                table = optimum.Table(fold.X, fold.y, fold.fit_params, weakest.fit_intercept)
                problem = optimum.Problems(table, np.ones((1, len(table.X))), weakest.class_weight)
                return map(table.linear, problem.path([each["C"] for each in path], table.origin))
        if weakest.solver == "lbfgs" and len(fold.y) < _ROWS_PER_COEFFICIENT * weakest.coef_.size:
            return iter(())
        return super().walk(path, weakest, fold)


SHORTCUTS = (LogisticPath(),)

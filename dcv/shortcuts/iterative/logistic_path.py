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
# A Hessian of this many features costs as much as one step of L-BFGS.
_FEATURES_PER_STEP = 4


class LogisticPath(optimum.LogisticShortcut, WarmPath):
    name = "logistic path"
    fewest_members = 5

    def weakness(self, params: Params) -> float:
        return params["C"]

    def agree(self, real: Linear, found: Linear, X: Any) -> bool:
        return optimum.are_equivalent(real, found, X)

    def response(self, like: Any, outputs: np.ndarray, method: str) -> np.ndarray:
        return optimum.response(outputs, method, like.classes_)

    def walk(self, path: Sequence[Params], weakest: Any, fold: Fold) -> Iterator[Linear]:
        n_features, n_steps = weakest.n_features_in_, np.max(weakest.n_iter_)
        is_quick = weakest.solver == "lbfgs" and n_features > _FEATURES_PER_STEP * n_steps
        is_warm_better = is_quick and len(fold.y) > optimum.TALL
        if optimum.newton_pays(n_features, len(weakest.classes_)) and not is_warm_better:
            with suppress(Decline):
                table = optimum.Table(fold.X, fold.y, fold.fit_params, weakest.fit_intercept)
                problem = optimum.Problems(table, np.ones((1, len(table.X))), weakest.class_weight)
                return map(table.linear, problem.path([each["C"] for each in path], table.origin))
        if weakest.solver == "lbfgs" and len(fold.y) < _ROWS_PER_COEFFICIENT * weakest.coef_.size:
            return iter(())
        return super().walk(path, weakest, fold)


SHORTCUTS = (LogisticPath(),)

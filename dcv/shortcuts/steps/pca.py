"""One full decomposition gives every `n_components` of a PCA, digit for digit."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcv.core.sklearn_private import safe_indexing
from dcv.data.rows import private_copy
from dcv.shortcuts.protocol import Decline, Fold, Params, StepShortcut

_BY_COMPONENT = (
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
)


class PCASizes(StepShortcut):
    name = "pca sizes"
    estimators = ("sklearn.decomposition.PCA",)
    varies = frozenset({"n_components", "whiten"})
    knows = frozenset(
        {"copy", "svd_solver", "tol", "iterated_power", "n_oversamples"}
        | {"power_iteration_normalizer", "random_state"}
    )

    def objection(self, kind: type, params: Params) -> str | None:
        if not params["copy"]:
            return "copy=False writes to the input"
        if params["n_components"] in ("mle", 0):
            return "n_components is 'mle' or 0"
        return None

    def fit_transform(
        self, members: Sequence[Params], member: int, fold: Fold, memo: dict[Any, Any]
    ) -> tuple[Any, Any]:
        params = members[member]
        solver = _solver(params, fold.X)
        # The SVD scales its own left vectors, which `transform` would match only to rounding.
        key = (solver, solver == "full" and params["whiten"])
        if key not in memo:
            whole = fold.build(member, n_components=None, svd_solver=solver)
            scores = whole.fit_transform(fold.X) if solver == "full" else None
            memo[key] = (whole.fit(fold.X) if scores is None else whole, scores)
        whole, scores = memo[key]
        pca = _truncated(whole, params)
        if scores is None:
            return pca, pca.transform(fold.X)
        kept = slice(len(pca.components_))
        return pca, private_copy(safe_indexing(scores, kept, axis=1))


def _solver(params: Params, X: Any) -> str:
    """The solver of the member's own fit, if that fit only truncates a full decomposition."""
    n_rows, n_columns = np.shape(X)
    rank, solver = min(n_rows, n_columns), params["svd_solver"]
    size = params["n_components"] or rank
    if solver == "auto":
        if sp.issparse(X):
            solver = "arpack"
        elif n_columns <= 1000 and n_rows >= 10 * n_columns:
            solver = "covariance_eigh"
        elif max(n_rows, n_columns) > 500 and 1 <= size < 0.8 * rank:
            solver = "randomized"
        else:
            solver = "full"
    if solver not in ("full", "covariance_eigh"):
        raise Decline(f"the {solver} solver finds other components for each size")
    if size > rank or (solver == "covariance_eigh" and n_rows < n_columns):
        raise Decline("there are too few rows or columns")
    return solver


def _truncated(whole: Any, params: Params) -> Any:
    pca = copy.copy(whole)
    for name in ("n_components", "whiten", "svd_solver"):
        setattr(pca, name, params[name])
    size = params["n_components"] or whole.n_components_
    if size < 1:
        size = whole.explained_variance_ratio_.cumsum().searchsorted(size, side="right") + 1
    for name in _BY_COMPONENT:
        setattr(pca, name, private_copy(getattr(whole, name)[:size]))
    dropped = whole.explained_variance_[size:]
    pca.noise_variance_ = dropped.mean() if len(dropped) else 0.0
    pca.n_components_, pca.mean_ = size, whole.mean_.copy()
    return pca


SHORTCUTS = (PCASizes(),)

"""The shortcut that checks the rows once for every `C` of a model that liblinear solves."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import validate_data

from dcv.core.sklearn_private import fit_by_liblinear
from dcv.shortcuts.limits import Iterations
from dcv.shortcuts.protocol import Answer, Decline, Fold, Params, Respond

# scikit-learn's own words, since users' warning filters match on them.
_CUT_SHORT = "Liblinear failed to converge, increase the number of iterations."


class LiblinearFits(Iterations):
    """Shortcut that repeats one fit's call of liblinear with each member's `C` and `max_iter`.

    On few rows, the checks around that call take longer than the call.
    """

    name = "liblinear fits"
    estimators = (
        "sklearn.linear_model.LogisticRegression",
        "sklearn.svm.LinearSVC",
        "sklearn.svm.LinearSVR",
    )
    varies = frozenset({"C", "max_iter"})
    fewest_members = 3
    fits_each_member = True
    most_rows = 3000

    def objection(self, kind: type, params: Params) -> str | None:
        if params.get("solver", "liblinear") != "liblinear" or params["C"] == math.inf:
            return "the solver is not liblinear, or there is no penalty"
        return super().objection(kind, params)

    def pays(self, members: Sequence[Params]) -> bool:
        return len({params["C"] for params in members}) > 1

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        order = sorted(range(len(members)), key=lambda member: -members[member]["max_iter"])
        model = fold.build(order[0])
        X = fold.X.copy() if issparse(fold.X) else fold.X  # its checks may sort the indices
        solve = fit_by_liblinear(model, X, fold.y, **fold.fit_params)
        latest: dict[float, tuple[np.ndarray, float]] = {}
        solved = {}
        for member in order:
            C, max_iter = members[member]["C"], members[member]["max_iter"]
            if C not in latest or latest[C][1] + 1 >= max_iter:
                latest[C] = solve(C, max_iter)
            solved[member] = latest[C][0], latest[C][1] >= max_iter

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            rows = validate_data(model, X, accept_sparse="csr", reset=False)
            for member, (coef, is_cut_short) in solved.items():
                found = _responses(model, coef, rows, methods)
                if member == order[0] and not all(
                    np.array_equal(found[method][0], getattr(model, method)(X))
                    for method in methods
                ):
                    raise Decline("this release of scikit-learn predicts in another way")
                warning = ConvergenceWarning(_CUT_SHORT) if is_cut_short else None
                yield Answer([member], found, getattr(model, "classes_", None), warning)

        return respond


def _responses(model: Any, coef: np.ndarray, X: Any, methods: Sequence[str]) -> dict[str, Any]:
    """Give what the model's methods would, had liblinear returned these coefficients."""
    intercept: Any = 0.0
    if model.fit_intercept:
        coef, intercept = coef[:, :-1], model.intercept_scaling * coef[:, -1]
    if not hasattr(model, "classes_"):
        return {"predict": (X @ coef.ravel() + intercept)[None]}
    scores = safe_sparse_dot(X, coef.T, dense_output=True) + intercept
    scores = scores.ravel() if len(coef) == 1 else scores
    chosen = scores > 0 if len(coef) == 1 else scores.argmax(axis=1)
    found = {"decision_function": scores, "predict": model.classes_.take(chosen)}
    if "predict_proba" in methods:
        found["predict_proba"] = np.column_stack([1 - expit(scores), expit(scores)])
    return {method: found[method][None] for method in methods}


SHORTCUTS = [LiblinearFits()]

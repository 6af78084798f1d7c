"""One kernel matrix serves every C, epsilon and nu of a support vector machine."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from dcv.core.sklearn_private import kernel_gamma, set_kernel_gamma
from dcv.shortcuts.protocol import Answer, Decline, Fold, Params, Respond, Shortcut
from dcv.shortcuts.svm.kernel import Kernel, cost_in_libsvm

# On fewer rows, a fit is mostly scikit-learn's checks.
_FEWEST_ROWS = 150
# The share of their spread by which predictions may at worst be off.
_TOLERANCE = 1e-8


class SharedKernel(Shortcut):
    name = "shared kernel"
    estimators = tuple(f"sklearn.svm.{name}" for name in ("SVC", "SVR", "NuSVC", "NuSVR"))
    varies = frozenset({"C", "epsilon", "nu", "class_weight"})
    knows = frozenset(
        {"kernel", "gamma", "degree", "coef0", "tol", "shrinking", "cache_size", "max_iter"}
        | {"probability", "decision_function_shape", "break_ties", "random_state", "verbose"}
    )
    fewest_members = 3

    def objection(self, kind: type, params: Params) -> str | None:
        if params["kernel"] not in ("linear", "poly", "rbf", "sigmoid"):
            return "the kernel is precomputed, or a function"
        if params.get("probability", False) not in (False, "deprecated"):
            return "probability=True runs a cross-validation of its own"
        if params["verbose"] or params["max_iter"] != -1:
            return "each fit may have something of its own to say (verbose or max_iter)"
        return None

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        if sp.issparse(fold.X):
            raise Decline("the input is sparse")
        n_rows, n_columns = np.shape(fold.X)
        if 8 * n_rows**2 > members[0]["cache_size"] * 2**20:
            raise Decline("the kernel matrix would exceed cache_size")
        if n_rows < _FEWEST_ROWS:
            raise Decline("there are too few rows for it to pay")
        # A plain fit of the middle member shows how much of the matrix a fit reads.
        order = sorted(range(len(members)), key=lambda m: members[m].get("C", 0))
        first = order.pop(len(order) // 2)
        plain = fold.fit(first)
        kernel = Kernel(plain.kernel, kernel_gamma(plain), plain.degree, float(plain.coef0))
        models, X = {}, fold.X
        if _pays(len(order) * len(plain.support_) / n_rows, n_columns):
            X = validate_data(plain, X, reset=False, dtype=np.float64, order="C")
            # Without a matrix, the plain fit still answers for its own member.
            with suppress(Decline, FloatingPointError):
                with np.errstate(over="raise", invalid="raise"):
                    matrix = kernel.of_training_rows(X)
                with sklearn.config_context(assume_finite=True):
                    models = {m: fold.fit(m, matrix, kernel="precomputed") for m in order}

        def respond(rows: Any, methods: Sequence[str]) -> Iterator[Answer]:
            classes = getattr(plain, "classes_", None)
            yield Answer([first], {m: getattr(plain, m)(rows)[None] for m in methods}, classes)
            queries = _Queries(plain, kernel, X, rows)
            for member, model in models.items():
                responses = {method: queries.ask(model, method)[None] for method in methods}
                yield Answer([member], responses, classes)

        return respond


def _pays(matrices_read: float, n_columns: int) -> bool:
    """Compares what an entry costs in libsvm and in the shared matrix, in rough nanoseconds."""
    return matrices_read * cost_in_libsvm(n_columns) > 12 + n_columns / 60


class _Queries:
    """Rows to predict for, with models that were fitted on the kernel matrix."""

    def __init__(self, plain: Any, kernel: Kernel, X: np.ndarray, rows: Any) -> None:
        self._plain, self._kernel, self._X, self._rows = plain, kernel, X, rows

    @cached_property
    def _shared(self) -> tuple[np.ndarray, float]:
        queries = validate_data(self._plain, self._rows, reset=False, dtype=np.float64, order="C")
        return self._kernel.between(queries, self._X)

    def ask(self, model: Any, method: str) -> np.ndarray:
        # Decision values get ranked, so that even their last digits count.
        is_plain_vote = method == "predict" and not getattr(model, "break_ties", False)
        if is_plain_vote and len(self._rows) <= len(self._X):
            with sklearn.config_context(assume_finite=True):
                if (predicted := self._predict_from_matrix(model)) is not None:
                    return predicted
        return getattr(self._as_plain(model), method)(self._rows)

    def _predict_from_matrix(self, model: Any) -> np.ndarray | None:
        """None if rounding in the matrix might show."""
        matrix, error = self._shared
        doubt = error * np.abs(model.dual_coef_).sum()
        predicted = model.predict(matrix)
        if not is_classifier(model):
            return predicted if doubt < _TOLERANCE * predicted.std() else None
        by_pair = copy.copy(model)
        by_pair.decision_function_shape = "ovo"
        return predicted if doubt < np.abs(by_pair.decision_function(matrix)).min() else None

    def _as_plain(self, model: Any) -> Any:
        """The model as a fit on the rows themselves leaves it."""
        restored = copy.copy(model)
        for name in ("kernel", "shape_fit_", "n_features_in_", "feature_names_in_"):
            if hasattr(self._plain, name):
                setattr(restored, name, getattr(self._plain, name))
        set_kernel_gamma(restored, self._kernel.gamma)
        restored.support_vectors_ = self._X[model.support_]
        return restored


SHORTCUTS = (SharedKernel(),)

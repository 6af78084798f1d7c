"""The shortcut that shares one kernel matrix among every C, epsilon and nu of an SVM."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from scipy.linalg.blas import ddot
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from dcv.core.sklearn_private import kernel_gamma, set_kernel_gamma
from dcv.shortcuts.protocol import Answer, Decline, Fold, Params, Respond, Shortcut

_EPS = np.finfo(np.float64).eps
_ENTRIES_IN_CACHE = 2**15
# What it costs to work out one entry again, in the unit of `_cost_in_libsvm`.
_COST_OF_REDOING = 3000

# On fewer rows, a fit is mostly scikit-learn's checks.
_FEWEST_ROWS = 150
# The share of their spread by which predictions may at worst be off.
_TOLERANCE = 1e-8


def _cost_in_libsvm(n_columns: int) -> float:
    """Estimate what libsvm spends on one entry of the kernel, in nanoseconds."""
    return 6 + n_columns / 16


@dataclass(frozen=True)
class Kernel:
    """A kernel function whose matrix leads libsvm through just the steps that the rows would.

    libsvm trains on kernel values rounded to float32, apart from the diagonal. A matrix product
    differs from its own sums in the last digits of a float64, which rarely shows after that
    rounding. Where it might, and on the diagonal, the value is worked out again in libsvm's way.
    """

    name: str
    gamma: float
    degree: int
    coef0: float

    def of_training_rows(self, X: np.ndarray) -> np.ndarray:
        """Compute the matrix to fit on. Decline if too many entries hang on rounding."""
        matrix = X @ X.T
        places = [np.arange(len(X)) * (len(X) + 1)]
        for start, values, error in self._blocks(matrix, X, X):
            low, high = (values - error).astype(np.float32), (values + error).astype(np.float32)
            places.append(start * len(X) + np.flatnonzero(low != high))
        affordable = matrix.size * _cost_in_libsvm(X.shape[1]) / _COST_OF_REDOING
        if sum(map(len, places)) > len(X) + affordable + 100:
            raise Decline("too many kernel values hang on rounding")
        squares = [ddot(row, row) for row in X]
        for place in np.concatenate(places).tolist():
            i, j = divmod(place, len(X))
            matrix[i, j] = self._apply(ddot(X[i], X[j]), squares[i] + squares[j], math)
        return matrix

    def between(self, queries: np.ndarray, X: np.ndarray) -> tuple[np.ndarray, float]:
        """Compute the matrix to predict from, and how far at most an entry is from libsvm's."""
        matrix = queries @ X.T
        return matrix, np.max([error.max() for _, _, error in self._blocks(matrix, queries, X)])

    def _blocks(
        self, dots: np.ndarray, left: np.ndarray, right: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Turn `dots` into kernel values in place. Gives each block's start, values and error."""
        of_left, of_right = (np.einsum("ij,ij->i", rows, rows) for rows in (left, right))
        rounding = 2 * (left.shape[1] + 4) * _EPS
        # Without signs, a sum of products is at least as large as its parts, even near zero.
        is_signed = min(left.min(), right.min()) < 0
        at_once = max(1, _ENTRIES_IN_CACHE // len(right))
        for start in range(0, len(left), at_once):
            block = dots[start : start + at_once]
            squares = of_left[start : start + at_once, None] + of_right
            values = self._apply(block, squares, np)
            if self.name == "rbf":
                error = values * (squares * (self.gamma * rounding) + 4 * _EPS)
            else:
                moved = block + rounding * (squares / 2 if is_signed else block)
                error = np.abs(self._apply(moved, squares, np) - values) + 4 * _EPS * np.abs(values)
            block[:] = values
            yield start, block, error

    def _apply(self, dot: Any, squares: Any, library: Any) -> Any:
        """Turn dot products into kernel values, with the functions of `math` or `numpy`."""
        if self.name == "linear":
            return dot
        if self.name == "rbf":
            return library.exp(-self.gamma * (squares - 2 * dot))
        base = self.gamma * dot + self.coef0
        if self.name == "sigmoid":
            return library.tanh(base)
        power = base**0
        for bit in reversed(f"{self.degree:b}"):  # by squaring, as libsvm does
            power, base = power * base if bit == "1" else power, base * base
        return power


class SharedKernel(Shortcut):
    """Shortcut that fits one member on the rows, and the others on a precomputed kernel."""

    name = "shared kernel"
    estimators = tuple(f"sklearn.svm.{name}" for name in ("SVC", "SVR", "NuSVC", "NuSVR"))
    varies = frozenset({"C", "epsilon", "nu", "class_weight"})
    knows = frozenset(
        {"kernel", "gamma", "degree", "coef0", "tol", "shrinking", "cache_size", "max_iter"}
        | {"probability", "decision_function_shape", "break_ties", "random_state", "verbose"}
    )
    fewest_members = 3
    fits_each_member = True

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
        if _matrix_pays(len(order) * len(plain.support_) / n_rows, n_columns):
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
            queries = _KernelPredictor(plain, kernel, X, rows)
            for member, model in models.items():
                responses = {method: queries.response(model, method)[None] for method in methods}
                yield Answer([member], responses, classes)

        return respond


def _matrix_pays(matrices_read: float, n_columns: int) -> bool:
    """Tell whether a shared matrix costs less than the entries that libsvm would compute."""
    # Its cache of columns and its predictions cost about twice as much again.
    return 3 * matrices_read * _cost_in_libsvm(n_columns) > 12 + n_columns / 60


class _KernelPredictor:
    """The responses, on some rows, of models that were fitted on the kernel matrix."""

    def __init__(self, plain: Any, kernel: Kernel, X: np.ndarray, rows: Any) -> None:
        self._plain, self._kernel, self._X, self._rows = plain, kernel, X, rows

    @cached_property
    def _shared(self) -> tuple[np.ndarray, float]:
        queries = validate_data(self._plain, self._rows, reset=False, dtype=np.float64, order="C")
        return self._kernel.between(queries, self._X)

    def response(self, model: Any, method: str) -> np.ndarray:
        """Return what the method would give had the model been fitted on the rows."""
        # Decision values get ranked, so that even their last digits count.
        is_plain_vote = method == "predict" and not getattr(model, "break_ties", False)
        if is_plain_vote and len(self._rows) <= len(self._X):
            with sklearn.config_context(assume_finite=True):
                if (predicted := self._predict_from_matrix(model)) is not None:
                    return predicted
        return getattr(self._as_fitted_on_rows(model), method)(self._rows)

    def _predict_from_matrix(self, model: Any) -> np.ndarray | None:
        """Predict from the shared matrix; give None if its rounding might show."""
        matrix, error = self._shared
        worst_error = error * np.abs(model.dual_coef_).sum()
        predicted = model.predict(matrix)
        if not is_classifier(model):
            return predicted if worst_error < _TOLERANCE * predicted.std() else None
        by_pair = copy.copy(model)
        by_pair.decision_function_shape = "ovo"
        return predicted if worst_error < np.abs(by_pair.decision_function(matrix)).min() else None

    def _as_fitted_on_rows(self, model: Any) -> Any:
        """Copy the model as a fit on the rows themselves would have left it."""
        restored = copy.copy(model)
        for name in ("kernel", "shape_fit_", "n_features_in_", "feature_names_in_"):
            if hasattr(self._plain, name):
                setattr(restored, name, getattr(self._plain, name))
        set_kernel_gamma(restored, self._kernel.gamma)
        restored.support_vectors_ = self._X[model.support_]
        return restored


SHORTCUTS = [SharedKernel()]

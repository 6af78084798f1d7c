"""Which linear models and data the shortcuts accept, in the form that the algebra needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import type_of_target

from dcv.core.anatomy import package_of
from dcv.shortcuts.protocol import BaseShortcut, Decline, Params, Step

_NUMBERS = "biuf"


class LinearShortcut(BaseShortcut):
    """Base of the shortcuts for ridge and least squares: the parameters that they know."""

    varies = frozenset({"alpha"})
    knows = frozenset(
        {"class_weight", "copy_X", "fit_intercept", "max_iter", "n_jobs"}
        | {"positive", "random_state", "solver", "tol"}
    )
    fit_params = frozenset({"sample_weight"})

    def objection(self, kind: type, params: Params) -> str | None:
        if params["positive"]:
            return "positive=True has no closed form"
        if params.get("solver", "svd") not in ("auto", "cholesky", "svd"):
            return "the solver is iterative"
        if not params["copy_X"]:
            return "copy_X=False overwrites the training rows"
        if not isinstance(params.get("alpha", 0), Real):
            return "alpha is not one number"
        return None


@dataclass(frozen=True)
class RidgeFamily:
    """An optional `StandardScaler`, then ridge under several penalties, or least squares."""

    alphas: tuple[float, ...]
    fit_intercept: bool
    with_mean: bool
    with_std: bool
    uses_svd: bool
    cutoff: float  # the separate fit drops singular values below this share of the largest
    class_weight: Any

    @classmethod
    def of(cls, members: Sequence[Params], before: Sequence[Step] = ()) -> Self:
        """Read the family from its members' parameters and the steps ahead of them."""
        first = members[0]
        return cls(
            tuple(float(member.get("alpha", 0)) for member in members),
            bool(first["fit_intercept"]),
            *_scaling(before),
            uses_svd=first.get("solver", "svd") == "svd",
            cutoff=0.0 if "alpha" in first else float(first["tol"]),
            class_weight=first.get("class_weight"),
        )

    @property
    def has_scaler(self) -> bool:
        """Whether a scaler changes the fit. Centring ahead of an intercept does not."""
        return self.with_std or (self.with_mean and not self.fit_intercept)

    def separate_cost(self, n_rows: float, n_features: int) -> float:
        """Estimate the least cost of separate fits on a split, in floating-point operations."""
        short, long = sorted((n_rows, n_features))
        algebra = (long * short**2 + short**3 / 3) * (4 if self.uses_svd else 1)
        return len(self.alphas) * (_COST_OF_CALL + 2 * _COST_OF_COPY * short * long + algebra)


# Checking the arguments of a fit, and copying one number, in floating-point operations.
_COST_OF_CALL = 3e7
_COST_OF_COPY = 100


def cost_of_sums(n_rows: float, n_columns: float) -> float:
    """Estimate the cost of summing the moments of a table, in floating-point operations."""
    return n_rows * n_columns * (n_columns + _COST_OF_COPY)


def _scaling(before: Sequence[Step]) -> tuple[bool, bool]:
    """Return the scaler's `with_mean` and `with_std`. Decline any other earlier step."""
    if not before:
        return False, False
    params: Any = before[0].params
    if len(before) > 1 or before[0].kind is not StandardScaler:
        raise Decline("the steps ahead of the model are not one StandardScaler")
    is_known = params.keys() == {"copy", "with_mean", "with_std"}
    if not (is_known and all(isinstance(v, bool | np.bool_) for v in params.values())):
        raise Decline("the scaler has a parameter that is unknown or not valid")
    if not params["copy"]:
        raise Decline("the scaler overwrites its input")
    return bool(params["with_mean"]), bool(params["with_std"])


def shape_of_features(X: Any) -> tuple[int, int]:
    """Return the shape of a dense table that is fitted in double precision, or decline.

    No rows are read.
    """
    if type(X) is pd.DataFrame:
        are_named = {type(name) is str for name in X.columns}
        if len(are_named) > 1 or not X.columns.is_unique:
            raise Decline("the column names are repeated or of mixed types")
        dtypes = set(X.dtypes)
    elif type(X) in (np.ndarray, np.memmap):
        dtypes = {X.dtype}
    elif package_of(X) == "polars" and hasattr(X, "dtypes"):
        are_plain = all(d.is_integer() or d.is_float() or str(d) == "Boolean" for d in X.dtypes)
        dtypes = {np.asarray(X.head(1)).dtype if are_plain else None}
    else:
        raise Decline("the features are not a dense array or a data frame")
    if not all(isinstance(dtype, np.dtype) and dtype.kind in _NUMBERS for dtype in dtypes):
        raise Decline("the features are not plain numbers")
    if len(X.shape) != 2 or 0 in X.shape:
        raise Decline("the features are not a table")
    if (common := np.result_type(*dtypes)).kind == "f" and common != np.float64:
        raise Decline("the features are not in double precision")
    return X.shape


def as_features(X: Any) -> np.ndarray:
    """Convert the features to a C-ordered array of doubles, which may be `X` itself."""
    shape_of_features(X)
    return np.ascontiguousarray(X.to_numpy(np.float64) if type(X) is pd.DataFrame else X, float)


@dataclass(frozen=True)
class LinearTarget:
    """The targets and weights of a least-squares fit. A class is a column of ±1."""

    values: np.ndarray  # (rows, targets)
    is_flat: bool  # whether responses lack an axis over targets
    sample_weight: np.ndarray | None
    classes: np.ndarray | None = None
    codes: np.ndarray | None = None

    @classmethod
    def of(cls, kind: type, y: Any, n_rows: int, fit_params: Params) -> Self:
        """Convert `y` and the weights as this class of estimator would, or decline."""
        weights = fit_params.get("sample_weight")
        if weights is not None:
            weights = _finite_numbers(weights)
            if weights.shape != (n_rows,) or weights.min() < 0:
                raise Decline("the weights are not one number from 0 up for each row")
        if issubclass(kind, ClassifierMixin):
            classes, codes = _encode_labels(y, n_rows)
            columns = np.arange(len(classes))[int(len(classes) == 2) :]
            signs = np.where(codes[:, None] == columns, 1.0, -1.0)
            return cls(signs, len(classes) == 2, weights, classes, codes)
        values = _finite_numbers(y)
        if values.ndim not in (1, 2) or len(values) != n_rows or not values.size:
            raise Decline("the target does not match the rows")
        is_flat = values.ndim == 1 or (values.size == n_rows and kind is not LinearRegression)
        return cls(values.reshape(n_rows, -1), is_flat, weights)

    def weights(self, rows: np.ndarray, target_rows: np.ndarray, class_weight: Any) -> Any:
        """Multiply the sample weights of `rows` by the class weights of `target_rows`."""
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        if not class_weight:
            return weights
        assert self.classes is not None
        assert self.codes is not None
        codes = self.codes[target_rows]
        if class_weight == "balanced":
            of_class = len(codes) / len(self.classes) / np.bincount(codes)
        else:
            of_class = compute_class_weight(class_weight, classes=self.classes, y=self.classes)
        return of_class[codes] if weights is None else weights * of_class[codes]

    def has_every_class(self, means: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
        """Tell which splits see every class and draw no warning, from their means of `values`."""
        if self.classes is None:
            return np.ones(means.shape[:-1], bool)
        is_quiet = (n_rows <= 20) | (n_rows > 2 * len(self.classes))
        return is_quiet & (np.abs(means) < 1 - 1e-9).all(axis=-1)


def _finite_numbers(data: Any) -> np.ndarray:
    values = np.asarray(data)
    if values.dtype.kind not in _NUMBERS or not np.isfinite(values).all():
        raise Decline("the target or the weights are not finite numbers")
    return np.ascontiguousarray(values, float)


def _encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes as scikit-learn lists them, and each row's index among them."""
    labels = np.asarray(y)
    is_plain = labels.dtype.kind in "OU" or isinstance(getattr(y, "dtype", labels.dtype), np.dtype)
    # scikit-learn turns the nullable integers of pandas into floats, and its classes with them.
    if labels.shape != (n_rows,) or not (is_plain or package_of(y) == "polars"):
        raise Decline("the target is not one plain label for each row")
    classes, codes = np.unique(labels, return_inverse=True)
    if not 2 <= len(classes) < n_rows / 2 or type_of_target(labels) not in ("binary", "multiclass"):
        raise Decline("the target is not a few classes")
    # scikit-learn's classes are never objects.
    return np.array(classes.tolist()) if classes.dtype == object else classes, codes

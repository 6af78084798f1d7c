"""Features, targets and weights as arrays of doubles, where a separate fit would take them so."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.linear_model import LinearRegression
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import type_of_target

from dcv.core.anatomy import package_of
from dcv.shortcuts.protocol import Decline, Params

_NUMBERS = "biuf"


def shape_of_features(X: Any) -> tuple[int, int]:
    """Declines all but dense tables that are fitted in double precision. Reads no rows."""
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
    shape_of_features(X)
    return np.ascontiguousarray(X.to_numpy(np.float64) if type(X) is pd.DataFrame else X, float)


@dataclass(frozen=True)
class Target:
    """What the least squares are fitted to. A classifier has a column of ±1 for each class."""

    values: np.ndarray  # (rows, targets)
    is_flat: bool  # whether responses lack an axis over targets
    sample_weight: np.ndarray | None
    classes: np.ndarray | None = None
    codes: np.ndarray | None = None

    @classmethod
    def of(cls, kind: type, y: Any, n_rows: int, fit_params: Params) -> Self:
        weights = fit_params.get("sample_weight")
        if weights is not None:
            weights = _finite_numbers(weights)
            if weights.shape != (n_rows,) or weights.min() < 0:
                raise Decline("the weights are not one number from 0 up for each row")
        if issubclass(kind, ClassifierMixin):
            classes, codes = _coded(y, n_rows)
            columns = np.arange(len(classes))[int(len(classes) == 2) :]
            signs = np.where(codes[:, None] == columns, 1.0, -1.0)
            return cls(signs, len(classes) == 2, weights, classes, codes)
        values = _finite_numbers(y)
        if values.ndim not in (1, 2) or len(values) != n_rows or not values.size:
            raise Decline("the target does not match the rows")
        is_flat = values.ndim == 1 or (values.size == n_rows and kind is not LinearRegression)
        return cls(values.reshape(n_rows, -1), is_flat, weights)

    def weights(self, rows: np.ndarray, labelled_as: np.ndarray, class_weight: Any) -> Any:
        """The weights of these training rows, which take their targets from `labelled_as`."""
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        if not class_weight:
            return weights
        assert self.classes is not None
        assert self.codes is not None
        codes = self.codes[labelled_as]
        if class_weight == "balanced":
            of_class = len(codes) / len(self.classes) / np.bincount(codes)
        else:
            of_class = compute_class_weight(class_weight, classes=self.classes, y=self.classes)
        return of_class[codes] if weights is None else weights * of_class[codes]

    def suits(self, means: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
        """Whether splits with these means of `values` see every class, and draw no warning."""
        if self.classes is None:
            return np.ones(means.shape[:-1], bool)
        is_quiet = (n_rows <= 20) | (n_rows > 2 * len(self.classes))
        return is_quiet & (np.abs(means) < 1 - 1e-9).all(axis=-1)


def _finite_numbers(data: Any) -> np.ndarray:
    values = np.asarray(data)
    if values.dtype.kind not in _NUMBERS or not np.isfinite(values).all():
        raise Decline("the target or the weights are not finite numbers")
    return np.ascontiguousarray(values, float)


def _coded(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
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

"""A job's target and sample weights, in the forms that block metrics read."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np

NUMERIC_KINDS = "biuf"


class Declined(Exception):
    """No cell of the block can be vouched for; scikit-learn's scorer must answer."""


def require(condition: object) -> None:
    if not condition:
        raise Declined


@dataclass(frozen=True, eq=False)
class Targets:
    """The whole of a target: one column of finite numbers or of strings, or a table of numbers."""

    values: np.ndarray
    weights: np.ndarray | None  # NaN where negative or infinite, which spoils only their cells
    float_dtypes: tuple[np.dtype, ...]  # those that have a say in a regression metric's precision

    @classmethod
    def of(cls, y: Any, sample_weight: Any = None) -> Self | None:
        """None if block metrics cannot serve this target."""
        values = _as_array(y)
        if values is None or not _is_clean(values, y):
            return None
        if sample_weight is None:
            return cls(values, None, _float_dtypes(values, y))
        weights = _as_array(sample_weight)
        if weights is None or weights.shape != values.shape[:1]:
            return None
        if weights.dtype.kind not in NUMERIC_KINDS:
            return None
        usable = np.where(np.isfinite(weights) & (weights >= 0), weights.astype(float), np.nan)
        return cls(values, usable, _float_dtypes(values, y) + _float_dtypes(weights, sample_weight))

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind in NUMERIC_KINDS

    @cached_property
    def columns(self) -> list[Self]:
        """Those of a table, each as a target of its own."""
        return [replace(self, values=column) for column in np.ascontiguousarray(self.values.T)]

    @cached_property
    def _are_labels(self) -> bool:
        if (values := self.values).ndim > 1:
            return False
        return values.dtype.kind != "f" or np.array_equal(values, values.astype(np.int64))

    @cached_property
    def labels(self) -> list[Any]:
        """The distinct values, sorted. A continuous target declines."""
        require(self._are_labels)
        if self.is_numeric:
            return np.unique(self.values).tolist()
        return sorted(set(self.values.tolist()))

    @cached_property
    def codes(self) -> np.ndarray:
        return self.encode(self.values)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """The position of each value in `labels`, or -1."""
        require(values.dtype.kind in (NUMERIC_KINDS if self.is_numeric else "OU"))
        return self._encode_numbers(values) if self.is_numeric else self._encode_strings(values)

    def code_of(self, label: Any) -> int:
        require(label in self.labels)
        return self.labels.index(label)

    def _encode_numbers(self, values: np.ndarray) -> np.ndarray:
        labels = np.array(self.labels)
        if values.dtype.kind != "f" and labels[0] == 0 and labels[-1] == len(labels) - 1:
            codes = values.astype(np.intp, copy=False)
            if codes.min() >= 0 and codes.max() < len(labels):
                return codes
        codes = labels[:-1].searchsorted(values)
        return np.where(labels.take(codes) == values, codes, -1)

    def _encode_strings(self, values: np.ndarray) -> np.ndarray:
        positions = {label: code for code, label in enumerate(self.labels)}
        found = map(positions.get, values.ravel().tolist(), repeat(-1))
        try:
            return np.fromiter(found, np.intp, values.size).reshape(values.shape)
        except TypeError as unhashable:
            raise Declined from unhashable


def _as_array(data: Any) -> np.ndarray | None:
    try:
        array = np.asarray(data)
    except (TypeError, ValueError):
        return None
    is_table = array.ndim == 2 and array.dtype.kind in NUMERIC_KINDS
    return array if (array.ndim == 1 or is_table) and array.size else None


def _is_clean(values: np.ndarray, source: Any) -> bool:
    if values.dtype.kind in NUMERIC_KINDS:
        return bool(np.isfinite(values).all())
    # numpy turns a list of numbers and strings into strings, so look at the list itself.
    items = values.tolist() if hasattr(source, "dtype") else source
    return values.dtype.kind in "OU" and all(map(isinstance, items, repeat(str)))


def _float_dtypes(column: np.ndarray, source: Any) -> tuple[np.dtype, ...]:
    """scikit-learn lets a list of floats take the precision of the predictions."""
    return (column.dtype,) if column.dtype.kind == "f" and hasattr(source, "dtype") else ()

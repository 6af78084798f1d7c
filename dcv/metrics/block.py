"""The input of block metrics: a target, and k candidates' responses on s splits of m rows."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from itertools import repeat
from typing import Any, Self, TypeVar, cast

import numpy as np

from dcv.data.survival import as_columns

NUMERIC_KINDS = "biuf"

_Function = TypeVar("_Function", bound=Callable[..., Any])


class NeedsScorer(Exception):
    """Raised when no cell of a block can be computed safely, so the scorer must be called."""


def require(condition: object) -> None:
    """Leave the block to scikit-learn's scorer unless the condition holds."""
    if not condition:
        raise NeedsScorer


@dataclass(frozen=True, eq=False)
class Targets:
    """A whole target and its weights: a column of numbers or strings, or a table of numbers."""

    values: np.ndarray
    weights: np.ndarray | None  # NaN where negative or infinite, which spoils only their cells
    float_dtypes: tuple[np.dtype, ...]  # those that have a say in a regression metric's precision

    @classmethod
    def of(cls, y: Any, sample_weight: Any = None) -> Self | None:
        """Convert a target and its weights; give None if block metrics cannot serve them."""
        values = _as_array(as_columns(y))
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
        """The columns of a table of targets, each as a target of its own."""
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
        """Find the position of each value in `labels`, or -1."""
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
            raise NeedsScorer from unhashable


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
    """List the column's float type, if it has a say in the precision of a metric.

    scikit-learn lets a list of floats take the precision of the predictions.
    """
    return (column.dtype,) if column.dtype.kind == "f" and hasattr(source, "dtype") else ()


class Block:
    """Rows to score, and the models' raw responses on them.

    `rows`, of shape (s or 1, m), indexes the target. `sample_rows` indexes its weights, if the
    target was shuffled and they were not. `counts`, of shape (s, m), says how many times each
    row occurs. `responses` maps a method's name to its outputs, of shape (k, s or 1, m) or
    (k, s or 1, m, classes). `classes` is the models' `classes_`.
    """

    def __init__(
        self,
        targets: Targets,
        rows: np.ndarray,
        responses: Mapping[str, np.ndarray],
        classes: Any = None,
        counts: np.ndarray | None = None,
        sample_rows: np.ndarray | None = None,
    ) -> None:
        self.targets = targets
        self.rows = rows
        self.responses = responses
        # A model of several targets has a list of arrays, which may differ in length.
        self.classes = None if classes is None else np.asarray(classes, object).tolist()
        self.sample_rows = rows if sample_rows is None else sample_rows
        self.row_cache: dict[Any, Any] = {}
        self._set_counts(counts)

    def _set_counts(self, counts: np.ndarray | None) -> None:
        """Set how often each row occurs, and forget what depended on that."""
        self.counts = None if counts is None else np.ascontiguousarray(counts)
        n_counted = 1 if counts is None else len(counts)
        self.n_splits = max(len(self.rows), len(self.sample_rows), n_counted)
        self.count_cache: dict[Any, Any] = {}

    def resampled(self, counts: np.ndarray | None) -> "Block":
        """Copy the block with other counts. Sorts, codes and row losses are shared."""
        block = copy.copy(self)
        block._set_counts(counts)
        return block

    def response(self, method: str, n_columns: int | None = None) -> np.ndarray:
        """Get a response in C order, so that sums along its rows do not depend on other axes."""
        require(method in self.responses)
        values = np.ascontiguousarray(self.responses[method])
        length = self.rows.shape[1]
        require(values.shape[2:] == ((length,) if n_columns is None else (length, n_columns)))
        require(values.size and (values.shape[1] in (1, self.n_splits) or self.n_splits == 1))
        return values


Kernel = Callable[[Block], np.ndarray]


def _cached_in(cache: str, function: _Function) -> _Function:
    @wraps(function)
    def cached(block: Block, *arguments: Any) -> Any:
        known, key = getattr(block, cache), (function, arguments)
        if key not in known:
            known[key] = function(block, *arguments)
        return known[key]

    return cast(_Function, cached)


def once_per_rows(function: _Function) -> _Function:
    """Cache a function that ignores `counts`, for all metrics and resamples of a block."""
    return _cached_in("row_cache", function)


def once_per_counts(function: _Function) -> _Function:
    """Cache a function for all metrics of a block."""
    return _cached_in("count_cache", function)

"""The types of the studies' arguments."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator


class Splitter(Protocol):
    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


Models: TypeAlias = BaseEstimator | Mapping[str, BaseEstimator]
# Data frames and Dask collections count as arrays.
Features: TypeAlias = ArrayLike | sp.sparray | sp.spmatrix | str | os.PathLike[str]
ColumnLike: TypeAlias = ArrayLike | str | None
CV: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
MetricLike: TypeAlias = str | Callable[..., Any]
Scoring: TypeAlias = MetricLike | Sequence[MetricLike] | Mapping[str, MetricLike] | None
Grid: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]

"""Scorers that give what a bootstrap needs besides its scores. They run on the workers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import metrics
from sklearn.base import BaseEstimator

from dcv.core.sklearn_private import num_samples, scorer_parts
from dcv.data.rows import take
from dcv.results.record import STATISTIC
from dcv.shortcuts.protocol import FitlessShortcut
from dcv.stats import no_information


def components(value: Any) -> dict[str, float]:
    """Turn a number, a vector, a Series or a dict into named numbers."""
    if isinstance(value, float):
        return {STATISTIC: float(value)}
    if isinstance(value, Mapping | pd.Series):
        parts = [(f"{key}", np.asarray(part, float)) for key, part in value.items()]
    elif value is None:
        raise TypeError("The statistic must give a number or a vector, but it gave None.")
    else:
        parts = [("", np.asarray(value, float))]
    named = {}
    for key, numbers in parts:
        for index, number in np.ndenumerate(numbers.squeeze() if numbers.ndim > 1 else numbers):
            label = ", ".join(filter(None, [key, *map(str, index)]))
            named[f"{STATISTIC}[{label}]" if label else STATISTIC] = float(number)
    return named


@dataclass(frozen=True)
class OfModel:
    function: Callable[[Any], Any]

    def __call__(self, model: Any, X: Any, y: Any = None) -> dict[str, float]:
        return components(self.function(model))


class NoModel(BaseEstimator):
    """Stands in for the model of a statistic of the rows."""

    def fit(self, X: Any, y: Any = None) -> Self:
        return self


class StatisticsInARow(FitlessShortcut):
    name = "statistic"
    estimators = (NoModel,)
    varies = knows = frozenset()


@dataclass(frozen=True)
class OfRows:
    """A statistic of the rows. Further columns of paired data come as keywords."""

    function: Callable[[Any], Any]
    is_tuple: bool
    # Where the data holds the labels of the groups: a part's position, and its column if any.
    labels_at: tuple[tuple[int, int | None], ...] = ()

    def __call__(
        self, model: Any, X: Any, y: Any = None, starts_group: Any = None, **others: Any
    ) -> dict[str, float]:
        parts = [X, *others.values()]
        for part, column in self.labels_at:
            parts[part] = _relabelled(parts[part], column, starts_group.cumsum() - 1)
        return components(self.function(tuple(parts) if self.is_tuple else parts[0]))


def places_of_labels(parts: Sequence[Any], groups: Any) -> tuple[tuple[int, int | None], ...]:
    """Find the parts of some data, and the columns of those, that are the same as the groups."""
    labels, found = np.asarray(groups).ravel(), list[tuple[int, int | None]]()
    for number, part in enumerate(parts):
        shape: Any = getattr(part, "shape", (len(part),) if isinstance(part, list) else ())
        if len(shape) == 1 and not np.ndim(next(iter(part))) and np.array_equal(part, labels):
            found.append((number, None))
        elif len(shape) == 2 and not sp.issparse(part):
            cells, columns = getattr(part, "iloc", part), range(shape[1])
            found += [(number, c) for c in columns if np.array_equal(cells[:, c], labels)]
    return tuple(found)


def _relabelled(part: Any, column: int | None, numbers: np.ndarray) -> Any:
    """Put the numbers of the groups' copies in place of their labels; as text if those were."""
    if column is None:
        is_text = isinstance(next(iter(part)), str)
        labels = numbers.astype(str) if is_text else numbers
        if isinstance(part, pd.Series):
            is_category = isinstance(part.dtype, pd.CategoricalDtype)
            return pd.Series(labels, part.index, "category" if is_category else None, part.name)
        if isinstance(part, np.ndarray | list):
            return labels.tolist() if isinstance(part, list) else labels
        return type(part)(part.name, labels)  # of polars
    if isinstance(part, pd.DataFrame):
        part = part.copy(deep=False)
        part.isetitem(column, _relabelled(part.iloc[:, column], None, numbers).array)
    elif isinstance(part, np.ndarray):
        part = part.copy()
        part[:, column] = numbers
    else:
        part = part.with_columns(_relabelled(part[:, column], None, numbers))
    return part


@dataclass(frozen=True)
class WithoutInformation:
    """The score that a model's predictions would get if they were paired with targets at random."""

    scorer: Any
    seed: int

    def __call__(self, model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        parts = scorer_parts(self.scorer)
        if parts is not None and parts.function is metrics.roc_auc_score:
            return parts.sign * no_information.NO_INFORMATION_AUC
        if parts is not None and np.ndim(y) == 1 and not parts.keywords:
            if parts.function is metrics.accuracy_score:
                rate = no_information.no_information_error_rate(y, model.predict(X), sample_weight)
                return parts.sign * (1 - float(rate))
            if parts.function is metrics.mean_squared_error:
                loss = no_information.no_information_squared_error(
                    y, model.predict(X), sample_weight
                )
                return parts.sign * float(loss)

        def score(order: np.ndarray) -> float:
            weights = {} if sample_weight is None else {"sample_weight": sample_weight[order]}
            return self.scorer(model, X, take(y, order), **weights)

        return float(
            no_information.no_information_by_permutation(score, num_samples(X), seed=self.seed)
        )

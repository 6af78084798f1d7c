"""Scorers that give what a bootstrap needs besides its scores. They run on the workers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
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

    def __call__(self, model: Any, X: Any, y: Any = None, **others: Any) -> dict[str, float]:
        return components(self.function((X, *others.values()) if self.is_tuple else X))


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

"""Scorers that give what a bootstrap needs besides its scores. They run on the workers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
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
from dcv.splits.bootstrap import Draws
from dcv.splits.samples import Samples, SeparateDraws
from dcv.stats import no_information

_CELLS_AT_ONCE = 2**18  # few enough to stay in the processor's cache


def components(value: Any) -> dict[str, float]:
    """Turn a number, a vector, a Series or a dict into named numbers."""
    if isinstance(value, float):
        return {STATISTIC: float(value)}
    return {name: float(number) for name, number in _components(value, ()).items()}


def _components(value: Any, last: tuple[int, ...]) -> dict[str, Any]:
    """Name the components of an answer, which have the shape `last`."""
    if value is None:
        raise TypeError("The statistic must give a number or a vector, but it gave None.")
    is_named = isinstance(value, Mapping) or (isinstance(value, pd.Series) and not last)
    named = {}
    for key, part in value.items() if is_named else [("", value)]:
        numbers = np.asarray(part, float)
        shape = numbers.shape[: numbers.ndim - len(last)]
        if shape + last != numbers.shape:
            raise ValueError(
                "With vectorized=True, the function must reduce the axis that it is given, and "
                f"leave one value for each resample along its last axis. For {last[0]} it gave the "
                f"shape {numbers.shape}."
            )
        shape = tuple(size for size in shape if size != 1) if len(shape) > 1 else shape
        for index in np.ndindex(shape):
            label = ", ".join(filter(None, [f"{key}", *map(str, index)]))
            name = f"{STATISTIC}[{label}]" if label else STATISTIC
            named[name] = numbers.reshape(shape + last)[index]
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


@dataclass(frozen=True)
class AlongLastAxis:
    """Calls a vectorised statistic on one resample, as SciPy does: with the rows last."""

    function: Callable[..., Any]

    def __call__(self, parts: Sequence[Any]) -> Any:
        return self.function(*(np.moveaxis(np.asarray(part), 0, -1) for part in parts), axis=-1)


@dataclass(frozen=True, eq=False)
class OfNumberedRows:
    """A statistic of data that it holds itself. It is scored on the numbers of the rows drawn."""

    function: Callable[[Any], Any]
    parts: tuple[Any, ...]
    are_paired: bool  # if not, the rows are numbered one part after another

    def __call__(self, model: Any, X: np.ndarray, y: Any = None) -> dict[str, float]:
        rows = self._rows_of_parts(X[None])
        return components(self.function(tuple(map(take, self.parts, (own[0] for own in rows)))))

    def _cuts(self, rows: np.ndarray) -> tuple[int, ...]:
        """Find where each further part begins among the rows of a sample."""
        return tuple(int((rows < start).sum()) for start in self._starts[1:])

    @cached_property
    def _starts(self) -> list[int]:
        sizes = [] if self.are_paired else map(num_samples, self.parts[:-1])
        return [0, *accumulate(sizes)]

    def _rows_of_parts(self, samples: np.ndarray) -> list[np.ndarray]:
        if self.are_paired:
            return [samples] * len(self.parts)
        pieces = np.split(samples, self._cuts(samples[0]), axis=1)
        return [piece - start for piece, start in zip(pieces, self._starts, strict=True)]


@dataclass(frozen=True, eq=False)
class OfManySamples(OfNumberedRows):
    """A vectorised statistic of arrays, which is called on many samples at once."""

    function: AlongLastAxis

    def of_samples(self, samples: Samples, numbers: range) -> dict[str, np.ndarray]:
        """Give each component's values on these samples."""
        found: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(numbers), np.nan))
        step = max(1, _CELLS_AT_ONCE // (samples.n_rows * self.parts[0][0].size))
        for start in range(0, len(numbers), step):
            for places, rows in self._batches(samples, numbers[start : start + step]):
                for name, values in self.of_batch(rows).items():
                    found[name][start:][places] = values
        return found

    def _batches(self, samples: Samples, numbers: range) -> Iterator[tuple[Any, np.ndarray]]:
        """Yield the places of samples whose parts have the same sizes, and their rows."""
        if isinstance(samples.draws, Draws | SeparateDraws):
            yield slice(len(numbers)), samples.draws.picks(numbers)
            return
        listed, alike = list(samples.test_rows(numbers)), defaultdict(list)
        for place, rows in enumerate(listed):
            alike[len(rows), self._cuts(rows)].append(place)
        for places in alike.values():
            yield places, np.stack([listed[place] for place in places])

    def of_batch(self, samples: np.ndarray) -> dict[str, np.ndarray]:
        """Call the function on (samples, rows) numbers, and name the components of its answer."""
        both = zip(self.parts, self._rows_of_parts(samples), strict=True)
        arrays = (np.moveaxis(part, 0, -1).take(rows, axis=-1) for part, rows in both)
        return _components(self.function.function(*arrays, axis=-1), (len(samples),))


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

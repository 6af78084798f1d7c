"""Permutation importance of the columns of X, measured by each trial while it has its model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import get_tags

from dcv.core.outcomes import IMPORTANCE
from dcv.core.seeds import derive_seed
from dcv.data.rows import LazyRows, private_copy, take
from dcv.metrics.context import reads_queries, reads_scales
from dcv.metrics.names import IDEALS
from dcv.results.importance import importance_name
from dcv.results.record import Measure
from dcv.results.rescoring import Rescorer, TestedRows, families_of, reads_responses
from dcv.stats.variance import effective_number
from dcv.studies.design import SplitRows
from dcv.worker.request import Scorer
from dcv.worker.sample import plain_targets
from dcv.worker.scoring import Responses

_N_SHUFFLES, _N_PARTS, _N_DONORS = 5, 20, 200


def features_of(X: Any, models: Any) -> tuple[Any, ...]:
    """Name the columns of X, or raise if they cannot be shuffled."""
    if any(get_tags(model).input_tags.pairwise for model in models):
        raise ValueError("importance=True shuffles features, and a precomputed kernel has none.")
    X = X.source.empty["X"] if isinstance(X, LazyRows) else _as_table(X)
    if len(getattr(X, "shape", ())) != 2:
        raise ValueError("importance=True shuffles the columns of X, so X must be a table.")
    names = getattr(X, "columns", range(X.shape[1]))
    return tuple(name if isinstance(name, int | str) else str(name) for name in names)


def importance_scorer(first: Scorer, measure: Measure, rows: SplitRows) -> Scorer:
    """Make the scorer that measures how far the first metric falls without each column."""
    labels, X, context = rows.labels, rows.data.table.X, first.context
    if context is not None and context.is_pooled:
        raise ValueError(
            f"Importance is measured on each split, and {first.name} has no value on one row. Use "
            "k-fold, such as cv=10, or put first a metric like mae or accuracy."
        )
    numbers = np.arange(rows.splits.n_rows)
    units = numbers if labels.group_codes is None else labels.group_codes
    donors = np.random.default_rng(rows.seed).permutation(numbers)[:_N_DONORS]
    function = Importance(
        first.function,
        IDEALS.get((measure.recipe or {}).get("function", "")),
        rows.seed,
        labels.time is not None,
        None if isinstance(X, LazyRows) else _as_table(take(X, donors)),
    )
    units = units if labels.time is None else np.unique(labels.time, return_inverse=True)[1]
    params = {**first.params, "row_numbers": numbers, "row_units": units}
    return Scorer(IMPORTANCE, function, params, context=context and replace(context, units=None))


@dataclass(frozen=True, eq=False)
class Importance:
    """A scorer that gives each column's importance on one split, and its variance over the rows."""

    scorer: Any
    ideal: float | None  # the best value, if that is not the greatest
    seed: int
    in_time: bool
    donors: Any  # some rows of X, for a column that has one value in all the test rows

    def __call__(
        self, model: Any, X: Any, y: Any = None, *, row_numbers: Any, row_units: Any, **params: Any
    ) -> dict[str, float]:
        X, weights = _as_table(X), params.get("sample_weight")
        weights = None if weights is None else np.asarray(weights)
        random = np.random.default_rng([self.seed, derive_seed(*row_numbers[:1000].tolist())])
        units = np.unique(row_units, return_inverse=True)[1]
        n_units = int(units.max()) + 1
        order = np.arange(n_units) if self.in_time else random.permutation(n_units)
        parts = np.unique(order * _N_PARTS // n_units, return_inverse=True)[1][units]
        method = next((m for m in reads_responses(self.scorer) if hasattr(model, m)), None)
        targets, sizes = plain_targets(y), np.array([len(units)])
        if targets is None or reads_queries(self.scorer) or reads_scales(self.scorer):
            method = None

        def ask(table: Any) -> Any:
            if method is None:
                return self.scorer(model, table, y, **params)
            classes = getattr(model, "classes_", None)
            return Responses({method: getattr(model, method)(table)}, classes)

        def fall(answers: list[Any]) -> tuple[float, float]:
            """Give the first answer's score less the mean of the others', and its variance."""
            if method is None:
                return answers[0] - float(np.mean(answers[1:])), np.nan
            rows = TestedRows(row_numbers, targets, weights, None, 0 * sizes, sizes, sizes, True)  # type: ignore[arg-type]
            families = families_of(np.fromiter(answers, object)[:, None], [method])
            rescorer = Rescorer(self.scorer, 1, rows, families, len(answers), y)
            scores, sides, variance = rescorer.pooled(), np.ones(len(answers)), np.nan
            if self.ideal is not None:
                sides, scores = np.sign(self.ideal - scores), -np.abs(self.ideal - scores)
            if parts.any():
                deviations = sides[:, None] * rescorer.deviations(parts, self.seed)
                variance = np.square(deviations[0] - deviations[1:].mean(axis=0)).sum()
            return float((scores[0] - scores[1:]).mean()), float(variance)

        total = float(len(units) if weights is None else weights.sum())
        df = effective_number(np.bincount(parts, weights)) - 1
        found, whole = {"weight": total, "df": df}, ask(private_copy(X))
        shuffles = [_derangement(len(units), random) for _ in range(_N_SHUFFLES)]
        lenders = random.integers(_N_DONORS, size=np.shape(shuffles))
        for place in range(X.shape[1]):
            source, picks = X, shuffles
            if _is_constant(X, place):
                if self.donors is None:
                    continue
                source, picks = self.donors, list(lenders % self.donors.shape[0])
            answers = [ask(_with_column(X, place, source, rows)) for rows in picks]
            found[f"{place}"], found[f"{place} variance"] = fall([whole, *answers])
        return {importance_name(what): value for what, value in found.items()}


def _as_table(X: Any) -> Any:
    is_nested = isinstance(X, list) and isinstance(X[0], list | tuple | np.ndarray)
    return np.array(X, object) if is_nested else X


def _derangement(n_rows: int, random: np.random.Generator) -> np.ndarray:
    """Shuffle so that no row keeps its own value, which in a small split would hide importance."""
    order = random.permutation(n_rows)
    return np.roll(order, 1)[order.argsort()]


def _is_constant(X: Any, place: int) -> bool:
    column = X.iloc[:, place] if isinstance(X, pd.DataFrame) else X[:, [place]]
    values = np.asarray(column.toarray() if sp.issparse(column) else column).ravel()
    try:
        return len(pd.unique(values)) == 1
    except TypeError:  # its cells are lists or dicts
        return len(values) == 1


def _with_column(X: Any, place: int, source: Any, rows: np.ndarray) -> Any:
    """Copy X, with one column taken from these rows of the source."""
    if sp.issparse(X):
        parts = X[:, :place], source[:, [place]][rows], X[:, place + 1 :]
        return sp.hstack(parts, X.format)
    X = private_copy(X)
    if isinstance(X, pd.DataFrame):
        X.isetitem(place, source.iloc[rows, place].set_axis(X.index))
    elif isinstance(X, np.ndarray):
        X[:, place] = source[rows, place]
    else:  # of polars
        X = X.with_columns(source[:, place].gather(rows))
    return X

"""The steps that turn a table into numbers. They are fitted with the model, inside each fold."""

from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from dcv.cli.features import Features
from dcv.cli.spec import check_limit

MOST_LEVELS, MOST_ONE_HOT_COLUMNS = 100, 20_000
_MOST_DENSE_CELLS = 2**26

Steps = list[tuple[str, Any]]


def preparation(
    features: Features, scales: bool, one_hot: bool, takes_sparse: bool = True
) -> Steps:
    """The steps that this table needs and no more, so that shortcuts apply wherever they can."""
    if not features.used:
        raise ValueError("No column is left to learn from. See --keep and --drop.")
    scale: Steps = [("scale", StandardScaler())] if scales else []
    impute: Steps = [("impute", SimpleImputer(strategy="median", keep_empty_features=True))]
    for_numbers = impute + scale if features.has_gaps else scale
    if features.are_numbers:
        return for_numbers
    for_dates = [("calendar", FunctionTransformer(calendar)), *impute, *scale]
    encoder = _one_hot(features, scales, takes_sparse) if one_hot else Numbering(missing=-2)
    parts = [
        ("numbers", Pipeline(for_numbers) if for_numbers else "passthrough", features.numbers),
        ("dates", Pipeline(for_dates), features.dates),
        ("categories", encoder, list(features.categories)),
    ]
    return [("prepare", ColumnTransformer([p for p in parts if p[2]], sparse_threshold=1))]


def _one_hot(features: Features, scales: bool, takes_sparse: bool) -> Pipeline:
    width = sum(min(n_levels, MOST_LEVELS) for n_levels in features.categories.values())
    check_limit(width, MOST_ONE_HOT_COLUMNS, "one-hot columns")
    encoder = OneHotEncoder(
        handle_unknown="infrequent_if_exist",
        max_categories=MOST_LEVELS,
        # Bytes are quicker to fill, and turn into floats beside scaled columns.
        dtype=np.uint8 if scales and (features.numbers or features.dates) else float,
        sparse_output=takes_sparse and width * features.n_rows > _MOST_DENSE_CELLS,
    )
    return Pipeline([("number", Numbering()), ("encode", encoder)])


def calendar(dates: pd.DataFrame) -> np.ndarray:
    """Each column of dates as a trend, a month, a day of the week and an hour."""
    parts = []
    for _, column in dates.items():
        when = column.dt
        parts += [when.year + when.day_of_year / 366, when.month, when.day_of_week, when.hour]
    return np.column_stack(parts).astype(float)


class Numbering(TransformerMixin, BaseEstimator):
    """Each label's place among the sorted labels of the training rows, or -1 if it has none.

    A missing label is the last of them, unless `missing` gives it another number. scikit-learn's
    encoders do the same, but look up text one cell at a time.
    """

    def __init__(self, missing: int | None = None) -> None:
        self.missing = missing

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.levels_ = [pc.unique(_labels(column)).sort() for _, column in X.items()]
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        codes = np.empty(X.shape, order="F")
        for own, (_, column), levels in zip(codes.T, X.items(), self.levels_, strict=True):
            own[:] = pc.index_in(_labels(column), levels).fill_null(-1)
            if self.missing is not None and levels.null_count:
                own[own == len(levels) - 1] = self.missing
        return codes


def _labels(column: pd.Series) -> Any:
    return pa.array(column, pa.large_string(), from_pandas=True)

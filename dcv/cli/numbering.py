"""Categories as numbers. scikit-learn's encoders look up text one cell at a time, in Python."""

from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import BaseEstimator, TransformerMixin


class Numbering(TransformerMixin, BaseEstimator):
    """Each label's place among the sorted labels of the training rows, or -1 if it has none.

    A missing label is the last of them, unless `missing` gives it another number.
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

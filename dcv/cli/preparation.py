"""Which columns the built-in models learn from, and the steps that turn them into numbers.

The steps are fitted with the model, inside each fold.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from dcv.cli.spec import check_limit
from dcv.data.subjects import is_named_as_id
from dcv.files.names import listed

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|row|key))$|[a-z](Id|ID)$|^(?i:id)[\W_]")
_FEW_LEVELS = 20

MOST_LEVELS, MOST_ONE_HOT_COLUMNS = 100, 20_000
_MOST_DENSE_CELLS = 2**26

_SIGNS = r"\u3040-\u9fff"  # of Chinese and Japanese, which put no spaces between words
_WORD = rf"[{_SIGNS}]|[^\W{_SIGNS}]+"
_WORDS_IN_PROSE = 6  # names and addresses have fewer
# Trees try a few columns at a time, so many words would crowd out the others.
_MOST_WORDS, _WORDS_FOR_TREES, _WORDS_BESIDE_OTHERS = 50_000, 1000, 200

Steps = list[tuple[str, Any]]


@dataclass
class Features:
    numbers: list[str] = field(default_factory=list)
    dates: list[str] = field(default_factory=list)
    categories: dict[str, int] = field(default_factory=dict)  # how many levels each has
    prose: list[str] = field(default_factory=list)  # learnt from by its words
    texts: list[str] = field(default_factory=list)  # for users' own pipelines only
    decisions: list[str] = field(default_factory=list)
    has_gaps: bool = False  # among the numbers
    n_rows: int = 0
    drops_first_level: bool = False  # an unpenalised Cox model cannot take them all

    @property
    def used(self) -> list[str]:
        return [*self.numbers, *self.dates, *self.categories, *self.prose]

    @property
    def are_numbers(self) -> bool:
        return not (self.dates or self.categories or self.prose or self.texts)


def plain_types(table: pd.DataFrame) -> pd.DataFrame:
    """Columns in types that scikit-learn takes, with NaN for what is missing."""
    changed = {}
    for name, kind in table.dtypes.items():
        if isinstance(kind, np.dtype) and kind.kind in "iufM":
            continue
        column = table[name]
        if kind.kind == "m":
            changed[name] = column.dt.total_seconds()
        elif kind.kind in "biuf":
            changed[name] = column.astype(float)
        elif kind.kind == "O" and kind != "str" and infer_dtype(column) != "mixed":
            changed[name] = column.astype(str).where(column.notna())
    return table.assign(**changed)


def read_features(
    table: pd.DataFrame, n_rows: int, keep: Collection[str], words: Collection[str]
) -> Features:
    """Sort the columns by kind. A sample of the rows cannot show that one never varies."""
    features, left_out, lengths = Features(n_rows=n_rows), defaultdict(list), {}
    for name, column in table.items():
        if column.dtype == object and infer_dtype(column) == "mixed":
            left_out["lists or other objects"].append(name)
            continue
        is_number, has_gaps = column.dtype.kind in "iuf", column.hasnans
        # Of numbers, it matters only whether they vary.
        n_levels = (column.agg(["min", "max"]) if is_number else column).nunique()
        may_go = name not in keep and table.shape[1] > 1
        if n_levels + has_gaps < 2 and len(table) == n_rows:
            left_out["the same in every row"].append(name)
        elif column.dtype.kind == "M":
            features.dates.append(name)
        elif not is_number:
            is_distinct = n_levels > max(column.count() / 2, _FEW_LEVELS)
            lengths[name] = _mean_words(column) if is_distinct or n_levels > MOST_LEVELS else 0
            is_prose = lengths[name] >= _WORDS_IN_PROSE and len(table) == n_rows
            if name in words or is_prose:
                features.prose.append(name)
            elif is_distinct and name not in keep:
                features.texts.append(name)
            else:
                features.categories[name] = n_levels + has_gaps
        elif may_go and not has_gaps and _is_id(name, column.to_numpy(), n_rows):
            left_out["an id or row number; see --keep"].append(name)
        elif np.isinf(column).any():
            raise ValueError(f"Column {name!r} holds infinity. Correct it, or --drop it.")
        else:
            features.numbers.append(name)
    if not features.used:  # then even short phrases are worth a try
        features.prose = [name for name in features.texts if lengths[name] > 1.5]
        features.texts = [name for name in features.texts if name not in features.prose]
    if odd := [name for name in words if name not in features.prose]:
        raise ValueError(f"Column {odd[0]!r} is no feature with text, so it has no words.")
    left_out["an id, a name or short text; see --keep and --words"] = features.texts
    features.decisions = [f"Left out {listed(n, 8)} ({why})." for why, n in left_out.items() if n]
    if features.prose:
        features.decisions.append(f"The words of {listed(features.prose, 8)} are features.")
    return features


def _mean_words(column: pd.Series) -> float:
    some = column.iloc[:: len(column) // 1000 + 1].fillna("")
    return float(np.mean([len(re.findall(rf"[{_SIGNS}]|[^\s{_SIGNS}]+", str(t))) for t in some]))


def _is_id(name: str, values: np.ndarray, n_rows: int) -> bool:
    """Whether these are distinct whole numbers that are named as an id or count the rows."""
    # Rows that lack a target leave holes in a count.
    may_count = len(values) > _FEW_LEVELS and values[0] <= 2 and values[-1] < 2 * n_rows
    counts_rows = may_count and (values[1:] > values[:-1]).all()
    is_named = _ID_NAME.search(name) or is_named_as_id(name)
    is_id = counts_rows or (is_named and len(pd.unique(values)) == len(values))
    return bool(is_id and not (values % 1).any())


def preparation(
    features: Features, scales: bool, one_hot: bool, takes_sparse: bool = True
) -> Steps:
    """The steps that this table needs and no more, so that shortcuts apply wherever they can."""
    if not features.used:
        raise ValueError(" ".join(["No column is left to learn from.", *features.decisions]))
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
    for number, name in enumerate(features.prose):
        parts.append((f"words_{number}", _words(features, one_hot, takes_sparse), [name]))
    threshold = int(takes_sparse)  # the share of zeros decides nothing
    return [("prepare", ColumnTransformer([p for p in parts if p[2]], sparse_threshold=threshold))]


def _words(features: Features, is_linear: bool, takes_sparse: bool) -> Pipeline:
    most = _WORDS_FOR_TREES if features.used == features.prose else _WORDS_BESIDE_OTHERS
    weigh = TfidfVectorizer(
        token_pattern=_WORD,
        sublinear_tf=True,
        max_features=_MOST_WORDS if is_linear and takes_sparse else most,
    )
    return Pipeline([("texts", FunctionTransformer(texts)), ("weigh", weigh)])


def texts(column: pd.DataFrame) -> list[str]:
    return column.iloc[:, 0].fillna("").tolist()


def _one_hot(features: Features, scales: bool, takes_sparse: bool) -> Pipeline:
    width = sum(min(n_levels, MOST_LEVELS) for n_levels in features.categories.values())
    check_limit(width, MOST_ONE_HOT_COLUMNS, "one-hot columns")
    encoder = OneHotEncoder(
        drop="first" if features.drops_first_level else None,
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

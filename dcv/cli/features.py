"""Which columns the built-in models learn from, and as what."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from dcv.files.names import listed

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|row|key))$|[a-z](Id|ID)$|^(?i:id)[\W_]")
_FEW_LEVELS = 20


@dataclass
class Features:
    numbers: list[str] = field(default_factory=list)
    dates: list[str] = field(default_factory=list)
    categories: dict[str, int] = field(default_factory=dict)  # how many levels each has
    texts: list[str] = field(default_factory=list)  # for users' own pipelines only
    has_gaps: bool = False  # among the numbers
    n_rows: int = 0

    @property
    def used(self) -> list[str]:
        return [*self.numbers, *self.dates, *self.categories]

    @property
    def are_numbers(self) -> bool:
        return not (self.dates or self.categories or self.texts)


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
    table: pd.DataFrame, n_rows: int, keep: Collection[str], notes: list[str]
) -> Features:
    """Sort the columns by kind. A sample of the rows cannot show that one never varies."""
    features, left_out = Features(n_rows=n_rows), defaultdict(list)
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
            if name not in keep and n_levels > max(column.count() / 2, _FEW_LEVELS):
                left_out["an id or free text; see --keep"].append(name)
                features.texts.append(name)
            else:
                features.categories[name] = n_levels + has_gaps
        elif may_go and not has_gaps and _is_id(name, column.to_numpy(), n_rows):
            left_out["an id or row number; see --keep"].append(name)
        elif np.isinf(column).any():
            raise ValueError(f"Column {name!r} holds infinity. Correct it, or --drop it.")
        else:
            features.numbers.append(name)
    for reason, names in left_out.items():
        notes.append(f"Left out {listed(names, 8)} ({reason}).")
    return features


def _is_id(name: str, values: np.ndarray, n_rows: int) -> bool:
    """Whether these are distinct whole numbers that are named as an id or count the rows."""
    # Rows that lack a target leave holes in a count.
    may_count = len(values) > _FEW_LEVELS and values[0] <= 2 and values[-1] < 2 * n_rows
    counts_rows = may_count and (values[1:] > values[:-1]).all()
    is_id = counts_rows or (_ID_NAME.search(name) and len(pd.unique(values)) == len(values))
    return bool(is_id and not (values % 1).any())

"""Which columns the built-in models learn from, and as what."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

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
    for name, column in table.items():
        kind = column.dtype
        if kind.kind == "m":
            changed[name] = column.dt.total_seconds()
        elif kind.kind == "b" or (kind.kind in "iuf" and not isinstance(kind, np.dtype)):
            changed[name] = column.astype(float)
        elif kind.kind == "O" and kind != "str" and infer_dtype(column) != "mixed":
            changed[name] = column.astype(str).where(column.notna())
    return table.assign(**changed)


def read_features(
    table: pd.DataFrame, n_rows: int, keep: Collection[str], notes: list[str]
) -> Features:
    """`table` may be a sample of the rows, which cannot show that a column never varies."""
    features, left_out = Features(n_rows=n_rows), defaultdict(list)
    for name in table:
        column = table[name].dropna()
        if column.dtype == object and infer_dtype(column) == "mixed":
            left_out["lists or other objects"].append(name)
            continue
        n_levels, may_go = column.nunique(), name not in keep and table.shape[1] > 1
        if n_levels + (0 < len(column) < len(table)) < 2 and len(table) == n_rows:
            left_out["the same in every row"].append(name)
        elif column.dtype.kind == "M":
            features.dates.append(name)
        elif column.dtype.kind not in "iuf":
            if name not in keep and n_levels > max(len(column) / 2, _FEW_LEVELS):
                left_out["an id or free text; see --keep"].append(name)
                features.texts.append(name)
            else:
                features.categories[name] = n_levels + (len(column) < len(table))
        elif may_go and n_levels == len(table) and _is_id(name, column.to_numpy(), n_rows):
            left_out["an id or row number; see --keep"].append(name)
        elif np.isinf(column).any():
            raise ValueError(f"Column {name!r} holds infinity. Correct it, or --drop it.")
        else:
            features.numbers.append(name)
    for reason, names in left_out.items():
        listed = ", ".join(map(repr, names[:8])) + f" and {len(names) - 8} more" * (len(names) > 8)
        notes.append(f"Left out {listed} ({reason}).")
    return features


def _is_id(name: str, values: np.ndarray, n_rows: int) -> bool:
    """Of a column whose values are all distinct."""
    if (values % 1).any():
        return False
    # Rows that lack a target leave holes in a count.
    counts_rows = values[0] <= 2 and values[-1] < 2 * n_rows and (np.diff(values) > 0).all()
    return bool(_ID_NAME.search(name)) or bool(counts_rows and len(values) > _FEW_LEVELS)

"""The held-out rows that workers send back for intervals, when a study does not keep them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.data.survival import as_columns
from dcv.splits.bootstrap import Resamples
from dcv.splits.hashing import hash_labels, scramble
from dcv.splits.recipes import Splits

MOST_RESPONSES = 2**20  # over all trials
MOST_IN_A_DROP_IN = 2**17  # they are pickled with the fitted search
_FEWEST_ROWS, _MOST_ROWS = 256, 2**15  # for each candidate
_MOST_TRIALS, _MOST_SPLITS, _FEWEST_SPLITS = 2**15, 256, 10
_REPLICATES = 4  # between them they test five rows in six
_FEWEST_GROUPS = 30


class SampledRows(NamedTuple):
    """Some test rows of one split, and the weight of all its test rows."""

    numbers: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    total: float
    is_whole: bool

    @classmethod
    def joined(cls, parts: Sequence["SampledRows"]) -> "SampledRows":
        columns: Any = [
            None if any(each is None for each in column) else np.concatenate(column)
            for column in zip(*(part[:4] for part in parts), strict=True)
        ]
        total, is_whole = sum(p.total for p in parts), all(p.is_whole for p in parts)
        return cls._make([*columns, total, is_whole])


@dataclass(frozen=True, eq=False)
class RowSample:
    """A share of the rows or groups, in the first splits. A larger sample contains a smaller."""

    share: float
    n_splits: int
    groups: Any = None  # a label for each row; then groups are sampled whole

    @classmethod
    def of(
        cls,
        n_candidates: int,
        splits: Splits,
        groups: Any = None,
        n_groups: int | None = None,
        most: int = MOST_IN_A_DROP_IN,
    ) -> "RowSample":
        """Take as much as `most` responses allow, and never too little for a variance."""
        test_size, n_candidates = max(splits.mean_sizes()[1], 1), max(n_candidates, 1)
        n_folds = max(1, round(splits.n_rows / test_size))
        n_rows = np.clip(most // n_candidates, _FEWEST_ROWS, _MOST_ROWS)
        room = int(min(n_rows // test_size, _MOST_TRIALS // n_candidates, _MOST_SPLITS))
        n_splits = max(room - room % n_folds or room, min(n_folds, _FEWEST_SPLITS))
        n_splits = min(len(splits), _REPLICATES if isinstance(splits, Resamples) else n_splits)
        share = float(min(1, n_rows / max(n_splits * test_size, 1)))
        if groups is not None and n_groups is None:
            groups, distinct = pd.factorize(np.asarray(groups).ravel())
            n_groups = len(distinct)
        if share < 1 and share * (n_groups or 0) < _FEWEST_GROUPS:
            groups = None  # the split scores must then show how groups differ
        return cls(share, n_splits, groups)

    def cut(
        self, rows: np.ndarray, y: np.ndarray, weights: Any, groups: Any
    ) -> tuple[Any, SampledRows]:
        """Find the sample among some test rows: its positions there, and its description."""
        if groups is not None and groups.dtype.kind not in "iu":
            groups = hash_labels(groups).view(np.int64)
        picked: Any = slice(None)
        if self.share < 1:
            bits = scramble(rows if groups is None else groups, "sample")
            picked = np.flatnonzero(bits < np.uint64(self.share * 2**64))
        total = float(len(rows) if weights is None else weights.sum())
        columns = [each if each is None else each[picked] for each in (rows, y, weights, groups)]
        return picked, SampledRows._make([*columns, total, self.share == 1])


def plain_targets(y: Any) -> np.ndarray | None:
    """Give a target as an array of numbers or strings; None if it has no such form."""
    if y is None or sp.issparse(y):
        return None
    try:
        values = np.asarray(as_columns(y))
        values = np.array(values.tolist()) if values.dtype == object else values
    except (TypeError, ValueError):  # its rows differ in length
        return None
    values = values[:, 0] if values.shape[1:] == (1,) else values
    return None if values.dtype.kind in "OV" else values

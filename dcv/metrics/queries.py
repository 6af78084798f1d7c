"""Normalised discounted cumulative gain: how well the rows of each query are ordered."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import ndcg_score

from dcv.metrics.block import NUMERIC_KINDS, Block, once_per_rows, require
from dcv.metrics.sums import total

# The argument of `fit` by which each library's ranker learns of the queries.
_QUERY_ARGUMENTS = {"XGBRanker": "qid", "LGBMRanker": "group", "CatBoostRanker": "group_id"}


def query_argument(model: Any) -> str | None:
    """Name the argument of `fit` that takes the queries; None if the model is no ranker."""
    names = (kind.__name__ for kind in type(model).__mro__)
    return next(filter(None, map(_QUERY_ARGUMENTS.get, names)), None)


def ndcg(y_true: Any, y_score: Any, *, sample_weight: Any = None) -> float:
    """Average scikit-learn's NDCG over the queries, each weighted by its rows' mean weight.

    `y_true` holds each row's relevance and query. Or else it and the scores are tables with a row
    for each query, as in scikit-learn.
    """
    y, scores = np.asarray(y_true, float), np.asarray(y_score, float)
    if y.ndim == 2 and y.shape == scores.shape:
        return ndcg_score(y, scores, sample_weight=sample_weight)
    if y.shape != (scores.size, 2) or not np.isfinite(scores).all():
        raise ValueError(
            "ndcg needs groups, which are the queries, and a finite score for each row."
        )
    if (y[:, 0] < 0).any():
        raise ValueError("ndcg needs relevances of 0 or more.")
    values, shares = _of_queries(y[:, 0], scores.ravel(), pd.factorize(y[:, 1])[0])
    return float(
        np.average(values, weights=shares * (1 if sample_weight is None else sample_weight))
    )


def separate_copies(queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Number the queries of these rows so that one that was drawn twice is two."""
    codes = pd.factorize(queries)[0]
    if len(pd.unique(rows)) == len(rows):
        return codes
    copies = pd.Series(rows).groupby([codes, rows]).cumcount().to_numpy()
    return pd.factorize(codes * (copies.max() + 1) + copies)[0]


def _of_queries(
    relevance: np.ndarray, scores: np.ndarray, queries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each row its query's NDCG, and its share of that query's rows."""
    sizes = np.bincount(queries)
    ranked, ideal = (np.lexsort((-values, queries)) for values in (scores, relevance))
    query = queries[ranked]
    discounts = 1 / np.log2(2 + np.arange(len(query)) - (sizes.cumsum() - sizes)[query])
    # Rows with one score share their places.
    ties = np.cumsum(np.r_[False, (np.diff(query) != 0) | (np.diff(scores[ranked]) != 0)])
    shared = (np.bincount(ties, discounts) / np.bincount(ties))[ties]
    gained = np.bincount(query, relevance[ranked] * shared)
    best = np.bincount(query, relevance[ideal] * discounts)
    return (gained / np.where(best > 0, best, 1))[queries], 1 / sizes[queries]


@once_per_rows
def _by_row(block: Block) -> np.ndarray:
    """Stack the rows' values and shares, to shape (2, k, s or 1, m)."""
    scores, y = block.response("predict"), block.targets.values
    require(scores.dtype.kind in NUMERIC_KINDS and np.isfinite(scores).all())
    require(y.shape[1:] == (2,) and y[:, 0].min() >= 0)
    scores, rows = np.broadcast_arrays(scores.astype(float), block.rows)
    found = np.empty((2, *scores.shape))
    for split, line in enumerate(rows[0]):
        queries = separate_copies(y[line, 1], line)
        for candidate, own in enumerate(scores[:, split]):
            found[:, candidate, split] = _of_queries(y[line, 0].astype(float), own, queries)
    return found


def of_block(block: Block) -> np.ndarray:
    """Compute the mean over the queries in each cell of a block."""
    values, shares = _by_row(block)
    return total(block, values * shares) / total(block, shares[:1])

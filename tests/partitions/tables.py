"""One small table, cut in several ways."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from dcv.partitions.table import PartitionedTable

FEATURES = ["a", "b", "c"]
CUTS = {"one": [], "even": [60, 120, 180], "uneven": [0, 1, 1, 50, 237, 240]}


def frame(n_rows=240):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.normal(size=(n_rows, 3)) * [1, 10, 0.1] + [0, 1e3, 5], columns=FEATURES
    )
    table["y"] = table.a + table.b / 10 + rng.normal(size=n_rows)
    table["label"] = np.where(table.y > table.y.median(), "yes", "no")
    table["kind"] = np.digitize(table.y, table.y.quantile([0.2, 0.6]))
    table["shop"] = [f"shop {number}" for number in rng.integers(17, size=n_rows)]
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(50, size=n_rows), "D")
    table["weight"] = rng.uniform(0, 2, n_rows)
    return table


def columns(*others):
    return frame()[[*FEATURES, *others]]


def cut(table, cuts="uneven", each=lambda piece: piece):
    ends = pairwise([0, *CUTS[cuts], len(table)])
    pieces = [each(table.iloc[start:stop]) for start, stop in ends]
    return dd.from_delayed([*map(dask.delayed, pieces)], meta=pieces[0].iloc[:0], verify_meta=False)


def pairs_of(X, cv=5, classifies=False, seed=0, **given):
    splits = PartitionedTable.open(X, given, classifies).splits(cv, seed)
    return [(splits[number].train, splits[number].test) for number in range(len(splits))]


def ways(results):
    return {code.removeprefix("fit_") for code in results.notes.code if code.startswith("fit_")}


def assert_same_scores(ours, theirs, rtol=1e-9):
    assert (ours.scores.status == "ok").all()
    assert list(ours.scores.metric) == list(theirs.scores.metric)
    for name in ("score", "train_score"):
        np.testing.assert_allclose(ours.scores[name], theirs.scores[name], rtol=rtol)


def counting_reads():
    """Four partitions, and a list that grows whenever the features of one are read."""
    reads, table = [], cut(columns("y"), "even")
    X = table[FEATURES].to_dask_array(lengths=True)
    X = X.map_blocks(lambda block: reads.append(1) or block, meta=np.empty((0, 3)))
    reads.clear()
    return X, table.y, reads

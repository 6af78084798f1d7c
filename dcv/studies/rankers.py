"""Gives a ranker the groups of its training rows as queries, in the form that its library takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dcv.core.sklearn_private import rows_of_params
from dcv.data.rows import take
from dcv.metrics.queries import query_argument, separate_copies
from dcv.splits.inner import metadata_field
from dcv.studies.compat.routing import is_routing
from dcv.worker.boosters import FitData
from dcv.worker.stopping import last_of

_OWN_QUERIES = {"qid", "group", "group_id"}


def ranks_queries(model: Any, X: Any, params: Mapping[str, Any], metadata: Any) -> bool:
    """Whether the model ends in a ranker, and the rows have groups but bring no other queries."""
    if metadata is None or metadata_field(metadata, "group") is None:
        return False
    given = {name.rpartition("__")[2] for name in params}
    has_own = bool(given & _OWN_QUERIES) or "qid" in getattr(X, "columns", ())
    return query_argument(last_of(model)[0]) is not None and not has_own


def _queries(metadata: np.ndarray) -> np.ndarray:
    """Number the queries as they first occur. One that was drawn twice is two."""
    rows = metadata_field(metadata, "row")
    return separate_copies(metadata["group"], np.arange(len(metadata)) if rows is None else rows)


def sorted_by_query(rows: FitData, metadata: np.ndarray) -> tuple[FitData, np.ndarray]:
    """Put the rows of each query together, as every library needs them."""
    order = np.argsort(_queries(metadata), kind="stable")
    params = rows_of_params(rows.X, rows.params, order)
    return FitData(take(rows.X, order), take(rows.y, order), params), metadata[order]


def with_queries(
    model: Any, rows: FitData, metadata: np.ndarray, held: FitData | None, held_metadata: Any
) -> tuple[FitData, FitData | None]:
    """Add the queries to the arguments of sorted rows to fit, and of those to validate on."""
    ranker, prefix = last_of(model)
    prefix, name = "" if is_routing() else prefix, query_argument(ranker)
    weights = f"{prefix}sample_weight"

    def described(some: FitData, queries: np.ndarray) -> FitData:
        sizes = np.bincount(queries)
        params = {**some.params, f"{prefix}{name}": sizes if name == "group" else queries}
        if name == "qid" and params.get(weights) is not None:  # XGBoost weighs whole queries
            params[weights] = np.bincount(queries, params[weights]) / sizes
        return some._replace(params=params)

    rows = described(rows, _queries(metadata))
    held = held and described(held, _queries(held_metadata))
    if held and name == "group":
        rows.params[f"{prefix}eval_group"] = [held.params[f"{prefix}group"]]  # type: ignore[index]
    return rows, held

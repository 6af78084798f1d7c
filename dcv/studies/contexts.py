"""What a study's metrics need of its rows beside their targets, and whether they suit them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from dcv.core.anatomy import Anatomy
from dcv.core.sklearn_private import calls_own_score, takes_sample_weight
from dcv.data.rows import LazyRows
from dcv.data.survival import survival_fields
from dcv.data.table import Table
from dcv.metrics import Metric
from dcv.metrics.context import Context, reads_queries, reads_scales
from dcv.metrics.forecasts import naive_errors
from dcv.metrics.queries import query_argument
from dcv.results.record import Design
from dcv.results.recording import measure_of
from dcv.results.view import is_pooled_only
from dcv.splits.recipes import Splits
from dcv.worker.request import Scorer
from dcv.worker.sample import plain_targets

_MOST_CELLS_UNASKED = 2**23  # splits by rows


def implied_scoring(models: Sequence[Any], table: Table) -> str | None:
    """Name the metric of rankers and survival models, where their own `score` cannot serve."""
    if table.groups is not None and all(
        any(map(query_argument, Anatomy().parts(m))) for m in models
    ):
        return "ndcg"
    lacks_score = not all(hasattr(model, "score") for model in models)
    return "c_index" if lacks_score and survival_fields(table.y) else None


def suited_design(
    design: Design, metrics: Sequence[Metric], table: Table, splits: Splits | None
) -> Design:
    """Refuse metrics that these rows cannot serve, and add the scales of MASE to the design.

    Rows in time get those unasked, so that the metric can be added to the results later.
    """
    for metric in metrics:
        _check_suits(metric, table)
    is_asked = any(reads_scales(metric.scorer) for metric in metrics)
    is_cheap = design.in_time and design.n_splits * design.n_rows <= _MOST_CELLS_UNASKED
    if not (is_asked or is_cheap) or (y := _amounts(table)) is None:
        return design
    # The last scale is that of all rows. It serves a final test, and every resample.
    numbers = range(0 if design.kind == "bootstrap" else design.n_splits)
    parts = () if splits is None else (splits[number].train for number in numbers)
    try:
        scales = naive_errors(y, table.time, table.group_codes, chain(parts, [slice(None)]))
    except ValueError:
        if is_asked:
            raise
        return design
    return replace(design, naive_errors=scales)


def _amounts(table: Table) -> np.ndarray | None:
    y = None if isinstance(table.y, LazyRows) else plain_targets(table.y)
    return y if y is not None and y.ndim == 1 and y.dtype.kind in "iuf" else None


def _check_suits(metric: Metric, table: Table) -> None:
    scorer, name = metric.scorer, metric.name
    if (reads_queries(scorer) or reads_scales(scorer)) and isinstance(table.X, LazyRows):
        raise ValueError(f"{name} needs rows in memory, but X is partitioned.")
    if reads_scales(scorer) and _amounts(table) is None:
        raise ValueError(f"{name} needs a target that is one column of numbers.")
    if reads_queries(scorer) and table.groups is None and _amounts(table) is not None:
        raise ValueError(f"{name} needs the queries. Pass them as groups.")
    function = (measure_of(metric).recipe or {}).get("function")
    if function not in (None, "c_index") and survival_fields(table.y):
        raise ValueError(f"y is a survival target, which {name} cannot score. Use 'c_index'.")


def scorers_of(
    metrics: Sequence[Metric], table: Table, design: Design, is_test: bool = False
) -> list[Scorer]:
    """Give each metric its weights and context: on the rows that are split, or in a final test."""
    params = {} if table.weights is None else {"sample_weight": table.weights}
    for metric in metrics:
        if params and not takes_sample_weight(metric.scorer):
            raise ValueError(f"sample_weight is given, but {metric.name} takes no weights.")
    return [
        Scorer(m.name, m.scorer, params, m.lower_is_better, _context(m, table, design, is_test))
        for m in metrics
    ]


def _context(metric: Metric, table: Table, design: Design, is_test: bool) -> Context | None:
    scorer, scales = metric.scorer, design.naive_errors
    if reads_queries(scorer) and table.groups is not None:
        return Context(queries=table.group_codes)
    if reads_queries(scorer) and is_test:
        _check_suits(metric, table)
    if reads_scales(scorer) and scales is not None:
        return Context(scales=scales[-1:] if is_test else scales)
    if not is_test and is_pooled_only(measure_of(metric), design):
        return Context(is_pooled=True)
    is_once = is_test or design.kind == "holdout"
    if is_once and calls_own_score(scorer) and not isinstance(table.X, LazyRows):
        if table.time is not None:
            return Context(units=np.argsort(table.time, kind="stable").argsort(), in_time=True)
        return Context(units=np.arange(table.n_rows) if table.groups is None else table.group_codes)
    return None

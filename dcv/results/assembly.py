"""A study's tables of plain data, put together from the outcomes of its requests."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dcv.core.outcomes import Outcomes
from dcv.results.params import plain_params
from dcv.results.record import Record


def tables_from(
    record: Record, parts: Iterable[tuple[str, Sequence[int], int, Outcomes]]
) -> dict[str, Outcomes]:
    """Build a study's tables from outcomes, each with its table's name, rows and first column."""
    tables: dict[str, Outcomes] = {}
    for name, rows, first_column, outcomes in parts:
        if name not in tables:
            tables[name] = Outcomes(*record.shape(name))
        tables[name].paste(outcomes, rows, first_column)
    for table in tables.values():
        _drop_objects(table)
        _name_the_unnamed(table, record.measures[0].name)
    return tables


def _name_the_unnamed(table: Outcomes, name: str) -> None:
    for part in [part for part, metric in table.scores if not metric]:
        table.scores.setdefault((part, name), table.scores.pop((part, "")))
    table.failures = {
        replace(failure, metric=name) if failure.metric == "" else failure: cells
        for failure, cells in table.failures.items()
    }


def _drop_objects(table: Outcomes) -> None:
    """Leave only plain data in a table."""
    table.kept.pop("model", None)
    table.warnings = Counter(
        {(row, replace(warned, warning=None)): n for (row, warned), n in table.warnings.items()}
    )
    # Studies ask for a statistic only to learn what a search chose.
    for cell, params in np.ndenumerate(table.kept.pop("statistic", ())):
        if params is not None:
            (table.kept_table("chosen")[cell],) = plain_params([params])

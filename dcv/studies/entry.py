"""Opens a study on rows that are in memory, or on partitions."""

from collections.abc import Mapping
from typing import Any

from dcv.partitions import is_partitioned
from dcv.studies.final import divide
from dcv.studies.study import Study, study_table


def open_study(
    models: Mapping[str, Any],
    X: Any,
    columns: Mapping[str, Any],
    cv: Any,
    scoring: Any,
    seed: int,
    fitting: Mapping[str, int | None],
    *,
    test_size: Any = None,
    test: Any = None,
    refits: bool = False,
) -> tuple[Study, Any, Any]:
    """With its rows' positions in X, and the table that is set aside; both may be None.

    `columns` holds y, groups, time and sample_weight; `fitting`, epochs and max_train_rows.
    """
    dated = getattr(cv, "time", None) if columns["time"] is None else columns["time"]
    aside = (models, cv, seed, test_size, test, {**columns, "time": dated})
    if is_partitioned(X):
        from dcv.studies import partitioned, partitioned_table

        allowed = partitioned.checked_fitting(refits=refits, **fitting)
        whole = partitioned_table.open_table(models, X, cv, columns)
        parts, *rest = partitioned_table.divide_partitioned(whole, *aside)
        return partitioned.PartitionedStudy(models, parts, cv, scoring, seed, allowed), *rest  # type: ignore[return-value]
    for name in (name for name, value in fitting.items() if value is not None):
        raise ValueError(
            f"{name} is for partitioned data, but X is in memory. Pass a Dask collection or the "
            "path of Parquet files."
        )
    table, numbering, test_table = divide(study_table(X, cv=cv, **columns), *aside)
    return Study(models, table, cv, scoring, seed), numbering, test_table

"""The bootstrap of predictions that a table already holds, which fits nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

import dcv
from dcv.cli.call import count_splits, implied_task, read_metrics
from dcv.cli.dataset import load_dataset
from dcv.cli.spec import Spec
from dcv.cli.target import TargetEncoding
from dcv.results.results import Results

_OF_FITS = ("models", "early_stopping", "fit_params", "importance", "epochs", "max_train_rows")


def bootstrap_of_predicted(spec: Spec, notes: list[str]) -> Callable[[], Results]:
    """Read the table, and give the call. Rows in time are drawn in blocks, subjects whole."""
    design, data = spec.design, spec.data
    unused = [key for key in _OF_FITS if getattr(spec, key)]
    unused += ["estimates"] * bool(design.estimates) + ["by"] * bool(data.by)
    if design.kind != "bootstrap" or unused:
        what = unused[0] if unused else f"design of kind {design.kind!r}"
        raise ValueError(f"A bootstrap of the columns in --predicted takes no {what}.")
    n_replicates, scoring = count_splits(design), read_metrics(spec.metrics)
    data.partitioned = False
    dataset = load_dataset(data, implied_task(spec, ()), False, notes)
    table, roles, block = dataset.table, dataset.roles, design.block
    y = roles["y"]
    if roles["time"]:
        table = table.sort_values(roles["time"], kind="stable")
    if dataset.in_time and block is None and not roles["groups"]:
        notes.append("Neighbouring rows are drawn in blocks, since they are in time; see --block.")
        block = "auto"
    if design.stratify and not (dataset.classifies or data.event):
        raise ValueError("Only classes can be stratified, and this is regression.")
    return partial(
        dcv.bootstrap_predictions,
        table[y] if isinstance(y, str) else y[table.index],
        {name: _as_predictions(table[name], dataset.encoding) for name in roles["predicted"]},
        scoring=scoring or None,
        n_replicates=n_replicates,
        groups=table[roles["groups"]] if roles["groups"] else None,
        block=block,
        stratify=bool(design.stratify),
        sample_weight=table[roles["sample_weight"]] if roles["sample_weight"] else None,
        random_state=spec.seed,
    )


def _as_predictions(column: pd.Series, encoding: TargetEncoding) -> Any:
    """Labels, encoded as the target's are; or amounts, or scores of the positive class."""
    if column.hasnans:
        raise ValueError(f"{column.name!r} lacks a prediction in {column.isna().sum():,} rows.")
    is_label = column.isin(encoding.classes or [])
    if is_label.all():
        return encoding.encoded(column)
    if column.dtype.kind not in "iuf":
        odd = column[~is_label].iloc[0]
        raise ValueError(
            f"{column.name!r} has {odd!r}, which is no number and none of the classes."
        )
    return column

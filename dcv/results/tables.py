"""Outcomes as long tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dcv.core.outcomes import Status
from dcv.results.columns import values_of
from dcv.results.kept import NAMES, RANKS, Predicted, columns_of, lacking, not_kept, target_names
from dcv.results.record import MAIN, RowLabels
from dcv.results.view import View
from dcv.stats.intervals import tail_share

_STATUS_NAMES = [status.name.lower() for status in Status]


def scores_table(view: View) -> pd.DataFrame:
    table, metrics = view.table(), view.metrics
    finished = table.finished
    candidates, splits = finished.nonzero()

    def by_metric(values: list[np.ndarray]) -> np.ndarray:
        return np.stack([each[finished] for each in values], axis=1).ravel()

    def by_trial(values: np.ndarray) -> np.ndarray:
        return values.repeat(len(metrics))

    numbers = np.tile(np.arange(len(metrics)), len(splits))
    has_train = view.record.train_score
    columns = {
        "candidate": view.name_index.take(by_trial(candidates)),
        "split": by_trial(splits),
        "metric": pd.Index([metric.measure.name for metric in metrics]).take(numbers),
        "score": by_metric([metric.scores for metric in metrics]),
        "train_score": by_metric([m.read(MAIN, "train") for m in metrics]) if has_train else np.nan,
        "status": pd.Index(_STATUS_NAMES).take(by_metric([metric.status for metric in metrics])),
        "fit_time": by_trial(table.fit_time[finished]),
        "fit_is_shared": by_trial(table.shared[finished]),
    }
    if "n_rounds" in table.kept:
        columns["n_rounds"] = by_trial(table.kept["n_rounds"][finished].astype(float))
    return pd.DataFrame(columns, copy=False)


def params_table(keys: Mapping[str, Any], params: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Make a table of the keys and a column for each parameter; NaN where a row lacks it."""
    columns = dict(keys)
    for name in dict.fromkeys(name for each in params for name in each):
        values = pd.Series([each.get(name, np.nan) for each in params], dtype=object)
        # Inference would turn None into NaN, and 1 beside 1.0 into a float.
        kinds = {type(each[name]) for each in params if name in each}
        is_uniform = len(kinds) == 1 and type(None) not in kinds
        columns[f"param_{name}" if name in keys else name] = (
            values.infer_objects() if is_uniform else values
        )
    return pd.DataFrame(columns)


def chosen_table(view: View) -> pd.DataFrame:
    chosen = view.table().kept.get("chosen", np.empty((0, 0), object))
    candidates, splits = np.not_equal(chosen, np.array(None)).nonzero()
    keys = {"candidate": view.name_index.take(candidates), "split": splits}
    return params_table(keys, chosen[candidates, splits].tolist())


def predictions_table(view: View) -> pd.DataFrame:
    held_out, labels = view.record.design.held_out, view.record.row_labels
    if not view.record.predictions or held_out is None:
        raise not_kept(view)
    kept = view.rows_table.kept.get("responses", np.empty((0, 0), object))
    cells = [(cell, found) for cell, found in np.ndenumerate(kept) if found and found.by_method]
    if not cells:
        return pd.DataFrame(columns=["candidate", "split", "row", "actual", "prediction"])
    candidates, splits = np.transpose([cell for cell, _ in cells])
    sizes, places = np.diff(held_out.starts)[splits], held_out.places(splits)
    columns = {
        "candidate": view.name_index.take(candidates.repeat(sizes)),
        "split": splits.repeat(sizes),
        **_row_columns(held_out.rows[places], labels),
    }
    targets = target_names(view)
    if held_out.targets is not None:
        actual = held_out.targets[places].reshape(len(places), -1).T
        named = zip(targets or [None], actual, strict=False)
        columns |= {_column_name("actual", target): values for target, values in named}
    responses = columns_of([found for _, found in cells], sizes, targets)
    # Beside probabilities, decision values are kept only so that later metrics are exact.
    read = {metric.methods[0] for metric in view.metrics if metric.methods}
    has_chances = all("predict_proba" in found.by_method for _, found in cells)
    for (method, label), values in responses.items():
        if method != "decision_function" or method in read or not has_chances:
            columns[_column_name(NAMES[method], label)] = values
    return pd.DataFrame(columns, copy=False)


def _column_name(name: str, label: Any) -> str:
    parts = () if label is None else label if isinstance(label, tuple) else (label,)
    return "_".join(map(str, (name, *parts)))


def _row_columns(rows: np.ndarray, labels: RowLabels | None) -> dict[str, Any]:
    columns: dict[str, Any] = {"row": rows}
    if labels is not None:
        if levels := [values_of(level, rows) for level in labels.index]:
            is_flat = len(levels) == 1
            columns["index"] = levels[0] if is_flat else pd.MultiIndex.from_arrays(levels).values
        for name, column in (("time", labels.time), ("group", labels.groups)):
            columns |= {} if column is None else {name: values_of(column, rows)}
    return columns


def stability_table(view: View, candidates: Sequence[int], level: float) -> pd.DataFrame:
    """Make a row for each candidate and row of X: how its held-out predictions spread."""
    tail, frames, has_several = float(tail_share(level)), [], False
    for number in candidates:
        predicted = Predicted.of(view, number)
        found = {label: scores for label, (_, scores) in predicted.scores(RANKS).items()}
        if predicted.classes is None:
            found = {label: values for (_, label), values in predicted.columns.items()}
        has_several |= len(found) > 1
        for label, values in found.items():
            by_row = pd.Series(values, dtype=float).groupby(predicted.rows.numbers)
            spread = by_row.agg(n_fits="size", mean="mean", std="std")
            spread = spread.assign(low=by_row.quantile(tail), high=by_row.quantile(1 - tail))
            columns = _row_columns(spread.index.to_numpy(), view.record.row_labels)
            named = {"candidate": view.names[number], "label": [label] * len(spread), **columns}
            frames.append(pd.DataFrame(named).join(spread.reset_index(drop=True)))
    if not frames:
        raise lacking(view, "The spread of a classifier's predictions", RANKS)
    table = pd.concat(frames, ignore_index=True)
    if table["n_fits"].max() < 2:
        raise ValueError("Each row was predicted by one fit. Use dcv.bootstrap, or pass repeats.")
    return table if has_several else table.drop(columns="label")

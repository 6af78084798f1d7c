"""Outcomes as long tables, and the work that they took."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dcv.core.outcomes import ShortcutUse, Status
from dcv.results.record import MAIN
from dcv.results.view import View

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
    held_out = view.record.design.held_out
    if not view.record.predictions or held_out is None:
        raise ValueError("Predictions were not kept. Pass predictions=True to the study.")
    kept = view.table().kept.get("responses", np.empty((0, 0), object))
    cells = [(cell, found) for cell, found in np.ndenumerate(kept) if found and found.by_method]
    if not cells:
        return pd.DataFrame(columns=["candidate", "split", "row", "actual", "prediction"])
    candidates, splits = np.transpose([cell for cell, _ in cells])
    sizes, places = np.diff(held_out.starts)[splits], held_out.places(splits)
    columns = {
        "candidate": view.name_index.take(candidates.repeat(sizes)),
        "split": splits.repeat(sizes),
        "row": held_out.rows[places],
        **({} if held_out.targets is None else _spread("actual", held_out.targets[places])),
    }
    parts = [_response_columns(found) for _, found in cells]
    for name in dict.fromkeys(name for part in parts for name in part):
        pieces = [
            part[name]
            if name in part
            else np.full(size, np.nan, object if name == "prediction" else float)
            for part, size in zip(parts, sizes, strict=True)
        ]
        columns[name] = np.concatenate(pieces)
    return pd.DataFrame(columns, copy=False)


def _response_columns(responses: Any) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    names = {
        "predict": "prediction",
        "predict_proba": "probability",
        "decision_function": "decision",
    }
    for method, name in names.items():
        response = responses.by_method.get(method)
        if response is not None and not (isinstance(response, list) and method != "predict"):
            labels = None if method == "predict" else responses.classes
            columns |= _spread(name, np.asarray(response), labels)
    return columns


def _spread(name: str, values: np.ndarray, labels: Any = None) -> dict[str, np.ndarray]:
    """Make a column for each class or target."""
    values = values.reshape(len(values), -1) if len(values) else values.reshape(0, 1)
    if values.shape[1] == 1 and name != "probability":
        return {name: values[:, 0]}
    if labels is None or len(labels) != values.shape[1]:
        labels = range(values.shape[1])
    return {f"{name}_{label}": column for label, column in zip(labels, values.T, strict=True)}


@dataclass(frozen=True)
class Work:
    n_trials: int  # asked for: candidates by splits, less those that a strategy passed over
    n_finished: int
    n_fits: int  # of single steps, inner searches and refits included
    shortcuts: pd.DataFrame  # shortcut, trials, declined_because

    def __repr__(self) -> str:
        line = f"{self.n_finished} of {self.n_trials} trials from {self.n_fits} fits"
        return line + (f"\n{self.shortcuts.to_string(index=False)}" if len(self.shortcuts) else "")


def work_of(view: View) -> Work:
    table = view.table()
    n_finished = int(table.finished.sum())
    uses: Counter[ShortcutUse] = sum((each.shortcuts for each in view.tables.values()), Counter())
    rows = sorted(((use.shortcut, n, use.declined_because) for use, n in uses.items()), key=str)
    return Work(
        n_finished if view.record.is_adaptive else table.status.size,
        n_finished,
        sum(each.n_fits for each in view.tables.values()),
        pd.DataFrame(rows, columns=["shortcut", "trials", "declined_because"]),
    )

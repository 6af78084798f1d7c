"""Permutation importance over the splits, from what each trial measured."""

import numpy as np
import pandas as pd

from dcv.core.outcomes import IMPORTANCE
from dcv.results.kept import Unavailable
from dcv.results.row_errors import split_design
from dcv.results.view import View
from dcv.stats.intervals import t_interval
from dcv.stats.scores import moments, present_mean
from dcv.stats.variance import SHARED_TRAINING, error_of_splits


def importance_name(what: str | int) -> str:
    """Name a number that trials report: a column's place, that with "variance", "weight", "df"."""
    return f"{IMPORTANCE} {what}"


def has_importance(view: View) -> bool:
    return ("test", importance_name("weight")) in view.table().scores


def importance_table(view: View, level: float = 0.95) -> pd.DataFrame:
    """Make a row for each candidate and column of X, the most important first."""
    record, design, table = view.record, view.record.design, view.table()
    if not record.features:
        raise Unavailable("Importance was not measured. Pass importance=True to dcv.evaluate.")
    if not has_importance(view):
        cause = next((each.message for each in table.failures), "No fit has ended.")
        raise Unavailable(f"Importance could not be measured. {cause}")

    def read(what: str | int) -> np.ndarray:
        return table.scores.get(("test", importance_name(what)), np.full(table.shape, np.nan))

    places = range(len(record.features))
    values = np.stack([read(place) for place in places], axis=1)
    variances = np.stack([read(f"{place} variance") for place in places], axis=1)
    weights = read("weight")[:, None] + 0 * values
    with np.errstate(all="ignore"):
        n_splits, _, deviation = moments(values)
        shares = weights / np.nansum(weights, axis=-1, keepdims=True)
        estimate = present_mean(values * shares) * n_splits
        # Repeats test the same rows again, so they do not shrink the error that those give.
        n_repeats = np.maximum(n_splits / design.n_folds, 1)
        error = np.sqrt(present_mean(variances * shares**2) * n_splits * n_repeats)
        df = np.maximum(np.nansum(read("df"), axis=1)[:, None] / n_repeats, 1)
        if design.kind != "holdout":
            # Importance is a product of what the training rows and the test rows say of a column.
            # They are the same rows, so its error is twice that of the test rows alone.
            error *= np.sqrt(SHARED_TRAINING)
            suffice = np.isfinite(error) & (design.n_groups is None) & (not design.in_time)
            spread = deviation, n_splits, split_design(design)
            found, df = error_of_splits(*spread, error, np.where(error > 0, df, np.nan), suffice)
            error = np.fmax(found, error * np.sqrt(SHARED_TRAINING))
        low, high = t_interval(estimate, error, np.fmax(df, 1), level)
    columns = {
        "candidate": view.name_index.repeat(len(places)),
        "feature": list(record.features) * len(view.names),
        **{"estimate": estimate.ravel(), "low": low.ravel(), "high": high.ravel()},
    }
    order = np.argsort(-estimate, kind="stable") + len(places) * np.arange(len(estimate))[:, None]
    return pd.DataFrame(columns).iloc[order.ravel()].reset_index(drop=True)

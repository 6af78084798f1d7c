"""Timestamps in a form that can be sorted and subtracted."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from dcv.core.sklearn_private import num_samples
from dcv.data.subjects import rises_within_entities


def sorting_time(X: Any) -> np.ndarray | None:
    """Find the timestamps of the first datetime index or column that the rows are sorted by."""
    for column in datetime_columns(X):
        stamps = pd.Index(column if isinstance(column, pd.Series | pd.Index) else column.to_numpy())
        is_sorted = stamps.is_monotonic_increasing or stamps.is_monotonic_decreasing
        if is_sorted and not stamps.hasnans and stamps[0] != stamps[-1]:
            return timestamps(X, column)
    return None


def panel_dates(X: Any) -> Any:
    """Find the first datetime index or column that the rows are sorted by within entities."""
    return next((column for column in datetime_columns(X) if sorts_a_panel(column, X)), None)


def sorts_a_panel(dates: Any, X: Any) -> bool:
    return not pd.isna(np.asarray(dates)).any() and rises_within_entities(timestamps(X, dates), X)


def datetime_columns(X: Any) -> list[Any]:
    if not isinstance(X, pd.DataFrame | pd.Series):
        schema = getattr(X, "schema", None)
        fields = schema.items() if isinstance(schema, Mapping) else ()
        return [X[name] for name, kind in fields if str(kind).startswith("Date")]
    levels = [X.index.get_level_values(level) for level in range(X.index.nlevels)]
    kinds = enumerate(X.dtypes) if X.ndim == 2 else ()
    columns = [X.iloc[:, position] for position, kind in kinds if kind.kind in "MO"]
    return [column for column in (*levels, *columns) if _holds_dates(column)]


def _holds_dates(column: Any) -> bool:
    kind = column.dtype
    if kind == np.dtype(object):
        return isinstance(column.array[0], date) and infer_dtype(column) in ("date", "datetime")
    return kind.kind == "M" or isinstance(kind, pd.PeriodDtype)


def timestamps(X: Any, time: Any) -> np.ndarray:
    """Give each row's time as dates, durations or floats; without a time, its position."""
    n_rows = num_samples(X)
    if time is None:
        time = getattr(X, "index", None)
        if not isinstance(time, pd.DatetimeIndex | pd.PeriodIndex):
            return np.arange(n_rows)
    elif isinstance(time, str):
        if time not in getattr(X, "columns", ()):
            raise ValueError(f"time={time!r} is not a column of X.")
        time = X[time]
    values = time if isinstance(time, pd.Series | pd.Index) else np.asarray(time)
    if values.shape != (n_rows,):
        raise ValueError(
            f"time must hold one timestamp for each of {n_rows} rows; its shape is {values.shape}."
        )
    polars_zone = getattr(getattr(time, "dtype", None), "time_zone", None)
    times = _comparable(pd.Index(values), polars_zone)
    if missing := np.count_nonzero(~np.isfinite(times)):
        raise ValueError(f"time is missing for {missing} of {n_rows} rows. Drop or fill them.")
    return times


def origin_of(time: Any) -> int:
    """Give the number that `timestamps` subtracts from these times."""
    index = pd.Index(time if isinstance(time, pd.Series) else np.asarray(time)).infer_objects()
    return int(index.min()) if index.dtype.kind in "iu" else 0


def _comparable(index: Any, zone: str | None) -> np.ndarray:
    if index.dtype.kind == "O":
        index = pd.Index(index.astype(object).to_numpy()).infer_objects()
    if index.dtype.kind in "iuf":
        # Counting from the earliest keeps large integers, such as nanoseconds, exact.
        origin = 0 if index.dtype.kind == "f" else index.min()
        return (index - origin).to_numpy(float, na_value=np.nan)
    if index.dtype.kind == "m":
        return pd.TimedeltaIndex(index).to_numpy()
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp().to_numpy()
    if index.dtype.kind != "M" or zone:
        try:
            index = pd.to_datetime(index, format="ISO8601", utc=True).tz_convert(zone)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "time must hold datetimes, dates, periods, numbers or ISO 8601 strings such as "
                "'2024-01-31'. Convert other text with pandas.to_datetime."
            ) from error
    index = pd.DatetimeIndex(index)
    if index.tz is None:
        return index.to_numpy()
    local = index.tz_localize(None)
    # Daily data follows the local calendar, so that a change of the clocks moves no window.
    daily = (local - local.normalize()).nunique() == 1 and local.nunique() == index.nunique()
    return (local if daily else index.tz_convert(None)).to_numpy()

"""A column of the user's table as plain arrays, which a run folder can hold, and back."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from dcv.core.plain import is_plain
from dcv.results.record import Column


def column_of(values: Any, n_rows: int, name: str) -> Column:
    """Copy one value for each row. Objects other than numbers and text are kept as their text."""
    values = values.compute() if hasattr(values, "compute") else values
    if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        values = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} must hold one value for each of the {n_rows} rows of X; "
            f"its shape is {values.shape}."
        )
    series = pd.Series(values).infer_objects()
    kind = series.dtype
    if isinstance(kind, pd.DatetimeTZDtype):
        # Only the zones of the standard library are rebuilt by their names.
        zone = "UTC" if str(kind.tz).startswith("tz") else str(kind.tz)
        return Column(series.dt.tz_convert(None).to_numpy(), zone=zone)
    if isinstance(kind, np.dtype) and kind.kind in "biufmM":
        return Column(series.to_numpy(copy=True))
    if is_numeric_dtype(kind) and not is_bool_dtype(kind):
        return Column(np.array(series.tolist() if not series.hasnans else series.astype(float)))
    codes, labels = pd.factorize(series, sort=True)
    return Column(codes, np.fromiter((e if is_plain(e) else str(e) for e in labels), object))


def values_of(column: Column, rows: Any = slice(None)) -> pd.Index:
    """Give the values of these rows."""
    values = column.values[rows]
    if column.labels is not None:
        return pd.Index(np.append(column.labels, np.nan)[values], tupleize_cols=False)
    if column.zone is not None:
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(column.zone)
    return pd.Index(values)

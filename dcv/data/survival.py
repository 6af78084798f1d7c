"""Survival targets: record arrays of an event flag and a time, as in scikit-survival."""

from typing import Any

import numpy as np


def survival_fields(y: Any) -> tuple[str, str] | None:
    """Name the fields of the flag and the time; None if this is no survival target."""
    names = y.dtype.names if isinstance(y, np.ndarray) and y.ndim == 1 else None
    if names is None or len(names) != 2:
        return None
    flag, time = names if y.dtype[0].kind == "b" else names[::-1]
    return (flag, time) if y.dtype[flag].kind == "b" and y.dtype[time].kind in "iuf" else None


def event_flags(y: Any) -> np.ndarray | None:
    """Give the flags of a survival target; None for any other target."""
    return y[fields[0]] if (fields := survival_fields(y)) else None


def as_columns(y: Any) -> Any:
    """Turn a survival target into a table of flags and times. Other targets pass as they are."""
    fields = survival_fields(y)
    return np.column_stack([y[name] for name in fields]).astype(float) if fields else y

"""Windows that move forward in time."""

import copy
from collections.abc import Iterator
from datetime import timedelta
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_scalar

from dcv.data.time import timestamps

_LENGTHS = ("test_size", "train_size", "gap", "step", "horizon")


class Rolling(BaseCrossValidator):
    """Train on the past and test on what follows, in windows that end at the last row.

    A length is a number of rows, a duration (`"30D"`, a `Timedelta`) or, when time is numeric,
    a float in its units. Rows of one timestamp stay together. The input need not be sorted;
    the indices come in time order. `groups` is not used. On rows in plain order, the folds are
    those of `TimeSeriesSplit`.

    Parameters
    ----------
    n_splits : int
        The number of test windows.
    test_size : length, optional
        By default the distinct timestamps are divided into `n_splits + 1` equal parts.
    train_size : length, optional
        The most history to train on, which makes the window slide. By default it expands.
    gap : length
        The stretch before each test window that is not trained on.
    step : length, optional
        How far each window lies from the next; by default, `test_size`.
    horizon : length, optional
        How far a label looks ahead; an integer counts distinct timestamps. Training rows whose
        label reaches the test window are dropped, if `gap` has not dropped them already.
    time : array or column name, optional
        Datetimes, dates, periods, ISO 8601 strings or numbers. By default, the datetime or
        period index of `X` if it has one, else the order of the rows.

    Examples
    --------
    >>> days = np.arange("2024-01-01", "2024-01-09", dtype="datetime64[D]")
    >>> for train, test in Rolling(2, test_size="2D", gap="1D", time=days).split(days):
    ...     print(train, test)
    [0 1 2] [4 5]
    [0 1 2 3 4] [6 7]
    """

    def __init__(
        self,
        n_splits: int = 5,
        test_size: Any = None,
        train_size: Any = None,
        gap: Any = 0,
        step: Any = None,
        horizon: Any = None,
        time: Any = None,
    ):
        self.n_splits = check_scalar(n_splits, "n_splits", Integral, min_val=1)
        self.test_size = test_size
        self.train_size = train_size
        self.gap = gap
        self.step = step
        self.horizon = horizon
        self.time = time
        for name in _LENGTHS:
            _length(name, getattr(self, name))

    def __repr__(self) -> str:
        shown = {name: repr(getattr(self, name)) for name in ("n_splits", *_LENGTHS, "time")}
        if hasattr(self.time, "__len__") and not isinstance(self.time, str):
            shown["time"] = f"<{len(self.time)} timestamps>"
        given = ", ".join(f"{name}={text}" for name, text in shown.items() if text != "None")
        return f"{type(self).__name__}({given})"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def with_time(self, time: Any) -> Self:
        """Make a copy that takes its timestamps from `time`."""
        timed = copy.copy(self)
        timed.time = time
        return timed

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training rows and test rows of each window, earliest first."""
        times = timestamps(X, self.time)
        order = np.argsort(times, kind="stable")
        for train, test in self._windows(times[order]):
            yield order[train].copy(), order[test].copy()

    def cutoffs(self, times: np.ndarray) -> np.ndarray:
        """Give, for each row, the time before which training must end if that row is tested."""
        ordered, found = np.sort(times), []
        for name in ("gap", "horizon"):
            length = _length(name, getattr(self, name), times.dtype) or 0
            if isinstance(length, int):
                units = ordered if name == "gap" else np.unique(ordered)
                found.append(units[np.maximum(units.searchsorted(times) - length, 0)])
            else:
                found.append(ordered[ordered.searchsorted(times - length)])
        return np.minimum(*found)

    def _windows(self, times: np.ndarray) -> list[tuple[slice, slice]]:
        """Every window over sorted times, so that a bad one is found before any fit."""
        size, train_size, gap, step, horizon = (
            _length(name, getattr(self, name), times.dtype) for name in _LENGTHS
        )
        firsts = np.flatnonzero(np.r_[len(times) > 0, times[1:] != times[:-1]])
        if len(firsts) <= self.n_splits:
            raise ValueError(
                f"Too little history for {self!r}: it needs more than {self.n_splits} rows with "
                f"distinct times, and there are {len(firsts)}."
            )
        windows: list[tuple[slice, slice]] = []
        for number in range(1, self.n_splits + 1):
            start, end = self._test_window(times, firsts, size, step, self.n_splits - number)
            stop = _before(times, start, gap)
            if isinstance(horizon, int):
                stop = min(stop, firsts[max(int(firsts.searchsorted(start)) - horizon, 0)])
            else:
                stop = min(stop, _before(times, start, horizon))
            if stop == 0:
                raise ValueError(
                    f"Too little history for {self!r}: window {number} has no earlier rows to "
                    "train on. Use fewer splits, or a shorter test_size, step, gap or horizon."
                )
            begin = 0 if train_size is None else _back(times, stop, train_size)
            if isinstance(train_size, int) and stop - begin > train_size:
                begin = int(times.searchsorted(times[begin], "right"))
            if start == end or begin == stop:
                raise ValueError(
                    f"Window {number} of {self!r} has no {'test' if start == end else 'training'} "
                    "rows: it falls in a break in the data, or within the rows of one timestamp. "
                    f"Use a longer {'test_size' if start == end else 'train_size'}."
                )
            if windows and windows[-1][1] == slice(start, end):
                raise ValueError(f"Two windows of {self!r} test the same rows. Use a longer step.")
            windows.append((slice(begin, stop), slice(start, end)))
        return windows

    def _test_window(
        self, times: np.ndarray, firsts: np.ndarray, size: Any, step: Any, n_later: int
    ) -> tuple[int, int]:
        n_rows, n_stamps = len(times), len(firsts) // (self.n_splits + 1)
        step = size if step is None else step
        if step is None:
            end = firsts[-n_later * n_stamps] if n_later else n_rows
        else:
            end = _back(times, n_rows, n_later * step)
        if size is None:
            return firsts[max(firsts.searchsorted(end) - n_stamps, 0)], end
        if type(size) is type(step):  # measured from the last row, windows do not drift
            return _back(times, n_rows, n_later * step + size), end
        return _back(times, end, size), end


def _back(times: np.ndarray, end: int, length: Any) -> int:
    """Find where the stretch of this length that ends before row `end` begins."""
    if end == 0 or not length:
        return end
    if isinstance(length, int):
        return int(times.searchsorted(times[max(end - length, 0)]))
    return int(times.searchsorted(times[end - 1] - length, "right"))


def _before(times: np.ndarray, start: int, length: Any) -> int:
    """Count the rows that lie more than this length before row `start`."""
    if not length or isinstance(length, int):
        return _back(times, start, length)
    return int(times.searchsorted(times[start] - length))


def _length(name: str, value: Any, time_type: np.dtype | None = None) -> Any:
    """Parse a length: None, rows as an int, numeric time as a float, or a timedelta64."""
    if value is None:
        return None
    try:
        if isinstance(value, str | timedelta | np.timedelta64) and not str(value).isdigit():
            length: Any = pd.Timedelta(value).to_timedelta64()
        else:
            length = int(value) if isinstance(value, Integral) else float(value + 0)
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must be a number of rows or a fixed duration such as '30D' (months and "
            f"years vary in length); got {value!r}."
        ) from None
    may_be_zero = name in ("gap", "horizon")
    if not (length > 0 * length or (may_be_zero and length == 0 * length)):
        allowed = "0 or above 0" if may_be_zero else "above 0"
        raise ValueError(f"{name} must be {allowed}; got {value!r}.")
    if time_type is not None and length and not isinstance(length, int):
        if isinstance(length, float) and time_type.kind != "f":
            raise ValueError(f"{name}={value!r} is a float, which needs numeric `time`.")
        if isinstance(length, np.timedelta64) and time_type.kind not in "mM":
            raise ValueError(f"{name}={value!r} is a duration, which needs dates as `time`.")
    return length

"""Times that a table gives as numbers: 20240131 in one column, or a year and a month in two."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dcv.cli.spec import Data
from dcv.data.time import panel_dates, sorting_time, sorts_a_panel
from dcv.files.columns import DATE_NAME
from dcv.files.names import folded

# The names of each part of a time, with its least and greatest value.
_PARTS = {
    "year": ("year|yr|yyyy", 1000, 2200),
    "quarter": ("quarter|qtr", 1, 4),
    "month": ("month|mon|mnth|mo", 1, 12),
    "week": ("week|wk|weekofyear", 0, 53),
    "day": ("day|dy|dayofmonth|doy|dayofyear", 1, 366),
    "hour": ("hour|hr", 0, 24),
}
_FEWEST_TIMES = 12


def with_numbered_time(
    table: pd.DataFrame, data: Data, taken: list[str], keeps_numbers: bool, notes: list[str]
) -> pd.DataFrame:
    """Make dates of the numbers that the rows are sorted by, overall or within each entity.

    The columns in `taken` have other purposes. Dates replace a column's numbers, unless
    `keeps_numbers` says that a pipeline of the user's expects those.
    """
    is_asked = isinstance(data.time, str)
    if not is_asked and (data.time is False or data.groups or _is_in_time(table)):
        return table
    numbers = table.select_dtypes(["integer", "floating"], "timedelta").drop(
        columns=taken, errors="ignore"
    )
    for name, dates, may_repeat in (*_in_one_column(numbers), *_in_parts(numbers)):
        if is_asked:
            if folded(name) == folded(str(data.time)) and (may_repeat or name not in table):
                return table.assign(**{name: dates})
            continue
        dated = dates.dropna().rename(name)
        if len(dated) < 0.9 * len(table):
            continue
        is_sorted = dated.nunique() >= _FEWEST_TIMES and sorting_time(dated.to_frame()) is not None
        if not is_sorted and not (may_repeat and sorts_a_panel(dated, table.loc[dated.index])):
            continue
        if is_sorted and (keeps_numbers or not may_repeat or name not in table):
            notes.append(f"The rows are sorted by {name!r}, and split in time; see --no-time.")
            data.time = name = f"{name} as a date" if name in table else name
        elif name in table:
            notes.append(f"The numbers of {name!r} are taken for dates.")
        return table.assign(**{name: dates})
    return table


def _is_in_time(table: pd.DataFrame) -> bool:
    return sorting_time(table) is not None or panel_dates(table) is not None


def _in_one_column(numbers: pd.DataFrame) -> Iterator[tuple[str, pd.Series, bool]]:
    """The dates of each column that is named as a date, and counts them in a usual way."""
    for name in filter(DATE_NAME.search, numbers):
        column = numbers[name].astype(float)
        low, high = column.min(), column.max()
        if low >= 20_000 and high <= 60_000:  # a spreadsheet's days
            yield name, pd.to_datetime(column, unit="D", origin="1899-12-30"), True
        elif low >= 1e8 and high < 4e12:
            yield name, pd.to_datetime(column, unit="s" if high < 4e9 else "ms"), True
        elif low >= 1e5 and high < 22e6:
            digits = column.dropna().astype(int).astype(str)
            for form in ["%Y%m%d"] if low > 1e6 else ["%Y%m", "%y%m%d"]:
                if not (dates := pd.to_datetime(digits, format=form, errors="coerce")).hasnans:
                    yield name, dates.reindex(numbers.index), True
                    break


def _in_parts(numbers: pd.DataFrame) -> Iterator[tuple[str, pd.Series, bool]]:
    """The dates that columns such as `year` and `month` give together, under their joined names."""
    names = {
        part: name
        for part, (pattern, low, high) in _PARTS.items()
        for name in numbers
        if re.fullmatch(pattern + "|time|date" * (part == "year"), folded(name))
        and numbers[name].between(low, high).all()
    }
    for part, overrules in (("month", ["quarter", "week"]), ("week", ["quarter", "day"])):
        if part in names:
            names = {each: name for each, name in names.items() if each not in overrules}
    if "year" not in names and not {"month", "day"} <= names.keys():
        return
    if len(names) == 1 and not numbers[names["year"]].is_unique:
        return  # cars of one year are no series, and a country by year is left to a finding
    value = {part: numbers[name].to_numpy(float) for part, name in names.items()}
    year = value.get("year", np.full(len(numbers), 2000.0))
    months = (year // 1 - 1970) * 12 + value.get("month", 3 * value.get("quarter", 1) - 2) - 1
    days = year % 1 * 365 + value.get("day", 1) - 1
    days += 7 * value.get("week", 0) + value.get("hour", 0) / 24
    dates = months.astype(int).astype("M8[M]") + np.round(days * 86_400).astype("m8[s]")
    yield (
        "+".join(names.values()),
        pd.Series(dates, numbers.index),
        "year" in names and len(names) > 1,
    )

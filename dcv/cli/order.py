"""The groups or the time that a table implies, without which shuffled folds would leak."""

import shlex

import pandas as pd

from dcv.cli.spec import Data
from dcv.data.subjects import FEWEST_SUBJECTS, repeated_id
from dcv.data.time import panel_dates, sorting_time, sorts_a_panel
from dcv.files.names import find_column

_MOST_UNDATED = 0.1


def without_undated(table: pd.DataFrame, data: Data, notes: list[str]) -> pd.DataFrame:
    """Leave out the rows that have no place in the time by which the others are split."""
    names = [find_column(data.time, table.columns)] if isinstance(data.time, str) else []
    if data.time is None and not data.groups and sorting_time(table) is None:
        names = list(table.select_dtypes(["datetime", "datetimetz"]))
    for name in names:
        dated = table[table[name].notna()].reset_index(drop=True) if table[name].hasnans else table
        if not 0 < (n := len(table) - len(dated)) <= _MOST_UNDATED * len(table):
            continue
        if (
            data.time
            or sorting_time(dated[[name]]) is not None
            or sorts_a_panel(dated[name], dated)
        ):
            notes.append(f"Left out {n:,} of the rows, which are in time, for lack of a {name!r}.")
            return dated
    return table


def subjects_or_panel(
    others: pd.DataFrame, data: Data, keep: list[str], rolls: bool, notes: list[str]
) -> dict[str, str]:
    """Pick a column as the groups or as the time, where shuffled folds would leak."""
    is_sorted = data.time is None and sorting_time(others) is not None
    if data.groups or data.time or is_sorted:
        return {}
    dates = panel_dates(others) if data.time is None else None
    subjects = None
    if data.groups is None and not rolls:
        # Two shops make a panel, but too few groups.
        fewest = FEWEST_SUBJECTS if dates is None else 2
        subjects = repeated_id(others.drop(columns=keep, errors="ignore"), fewest, least_repeated=0)
    if subjects and dates is not None:
        raise ValueError(
            f"The rows are sorted by {dates.name!r} within each {subjects[0]!r}. To score the "
            f"future of those that are here, pass --time {shlex.quote(dates.name)}. To score new "
            f"ones, pass --groups {shlex.quote(subjects[0])}."
        )
    if dates is not None:
        notes.append(
            f"The rows are sorted by {dates.name!r} within each entity, so they are split in "
            "time; see --no-time and --groups."
        )
        return {"time": dates.name}
    if subjects:
        notes.append(
            f"{subjects[0]!r} looks like the id of {subjects[1].max() + 1:,} subjects and repeats, "
            "so it is no feature, and each one's rows stay together; see --no-groups."
        )
        return {"groups": subjects[0]}
    return {}

"""A study's rows: one interface, its form for data in memory, and the rows set aside to test on."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from dcv.data.rows import private_copy, stacked
from dcv.data.table import Table, as_table
from dcv.data.time import datetime_columns, panel_dates, sorting_time, timestamps
from dcv.findings.finding import attempt
from dcv.findings.rows import findings_of_features, findings_of_splits
from dcv.findings.sample import read_target
from dcv.results.record import Design
from dcv.results.recording import Examination
from dcv.splits import Bootstrap, Rolling
from dcv.splits.recipes import Splits
from dcv.splits.safe import is_number

TWO_TIMES = "The splitter's time is not the study's. Give time once, to the study."


class StudyData(Protocol):
    """What a study needs of its rows, whether they are in memory or partitioned."""

    @property
    def table(self) -> Table:
        """The features, target and weights, as trials take them."""

    @property
    def labels(self) -> Table:
        """The target, groups, time and weights, in the caller. Reading them may take a pass."""

    @property
    def has_cheap_labels(self) -> bool:
        """Whether `labels` may be read for something that the user did not ask for."""

    @property
    def can_be_gathered(self) -> bool:
        """Whether, as test rows, they are scored all at once and their predictions kept."""

    def of_rows(self, rows: np.ndarray, columns: np.ndarray | None = None) -> Self:
        """Take some rows and, of a kernel, some columns."""

    def own_splits(self, cv: Any, seed: int) -> tuple[Splits, Design] | None:
        """Work out the splits without `labels`, if that can be done and is worth it."""

    def examine(self, splits: Splits, design: Design) -> Examination:
        """Look for signs that scores on these splits may mislead."""

    def open_test(self, X: Any, y: Any, columns: Mapping[str, Any]) -> "StudyData":
        """Open the user's own test rows, and check them against these."""


@dataclass(frozen=True)
class InMemoryData:
    table: Table
    cv: Any = None
    classifies: bool = False
    has_cheap_labels = can_be_gathered = True

    @property
    def labels(self) -> Table:
        return self.table

    def of_rows(self, rows: np.ndarray, columns: np.ndarray | None = None) -> Self:
        some = self.table.of_rows(rows)
        return replace(self, table=some if columns is None else replace(some, X=some.X[:, columns]))

    def own_splits(self, cv: Any, seed: int) -> None:
        return None

    def examine(self, splits: Splits, design: Design) -> Examination:
        table = as_split_by(self.cv, self.table)
        target = attempt(read_target, table.y, self.classifies)
        found = findings_of_splits(target, splits, table.groups is None and table.time is None)
        found += findings_of_features(table, target, splits)
        return Examination(found, target, table.weights)

    def open_test(self, X: Any, y: Any, columns: Mapping[str, Any]) -> "InMemoryData":
        searched, named = self.table, names_in(X, columns)
        if y is not None and not isinstance(y, str) and "y" in named:
            X = as_table(X, named["y"], time=False).X
        try:
            table = as_table(X, **{"time": False, **named, **({} if y is None else {"y": y})})
        except (TypeError, ValueError) as error:
            raise type(error)(f"In test: {error}") from None
        if table.time is None and searched.time is not None and searched.time.dtype.kind == "M":
            table = replace(table, time=_matching_dates(table.X, searched))
        check_test(table, searched)
        return InMemoryData(replace(table, X=private_copy(table.X), y=private_copy(table.y)))


def study_table(X: Any, y: Any, cv: Any, groups: Any, time: Any, sample_weight: Any) -> Table:
    """Make the table, with the time that the splitter brings or implies."""
    own = cv.time if isinstance(cv, Rolling) else None
    if own is not None and (time is None or time is False):
        time = own
    table = as_table(X, y, groups, time, sample_weight)
    if own is not None and own is not time and not np.array_equal(timestamps(X, own), table.time):  # type: ignore[arg-type]
        raise ValueError(TWO_TIMES)
    may_be_panel = time is None and groups is None and table.time is None
    heeds_dates = is_number(cv) or isinstance(cv, Bootstrap | Rolling)
    if may_be_panel and heeds_dates and (dates := panel_dates(table.X)) is not None:
        return replace(table, time=timestamps(table.X, dates))
    if table.time_is_given or not isinstance(cv, Rolling | TimeSeriesSplit):
        return table
    if table.time is None:
        order = timestamps(table.X, None) if isinstance(cv, Rolling) else np.arange(table.n_rows)
        return replace(table, time=order)
    if isinstance(cv, TimeSeriesSplit) and table.time[0] > table.time[-1]:
        raise ValueError(
            "These rows are sorted newest first, so TimeSeriesSplit would train on the future. "
            "Sort them oldest first, or pass a number or dcv.splits.Rolling as cv."
        )
    return table


def as_split_by(cv: Any, table: Table) -> Table:
    """Drop a time that was only read from the order of the rows, if the user's splits ignore it."""
    heeds_order = is_number(cv) or isinstance(cv, Bootstrap | Rolling | TimeSeriesSplit)
    return table if table.time_is_given or heeds_order else replace(table, time=None)


def names_in(X: Any, columns: Mapping[str, Any]) -> dict[str, Any]:
    """Pick those of a study's arguments that name columns of `X`."""
    present = getattr(X, "columns", ())
    listed = {role: name if isinstance(name, list) else [name] for role, name in columns.items()}
    return {
        role: columns[role]
        for role, names in listed.items()
        if all(isinstance(name, str) and name in present for name in names)
    }


def _matching_dates(X: Any, searched: Table) -> np.ndarray | None:
    """Read the test rows' dates from the index or column that holds those of the rows searched."""
    if not searched.n_rows:  # partitions, of which only the columns are at hand
        return sorting_time(X)
    for theirs, ours in zip(datetime_columns(X), datetime_columns(searched.X), strict=False):
        with suppress(ValueError):  # some of its dates are missing
            if np.array_equal(timestamps(searched.X, ours), searched.time):  # type: ignore[arg-type]
                return timestamps(X, theirs)
    return None


def joined(searched: StudyData, test: StudyData) -> InMemoryData:
    """Put the user's own test rows after the rows searched, for a fit on them all."""
    if not (isinstance(searched, InMemoryData) and isinstance(test, InMemoryData)):
        raise ValueError(
            "Partitioned rows cannot be joined to test rows of your own. Join the tables, and fit "
            "a model with best_params."
        )
    first, second = searched.table, test.table
    both = Table(stacked(first.X, second.X), stacked(first.y, second.y))
    # Where the test rows do not say, they are one more group, at the latest time, of weight 1.
    if (codes := first.group_codes) is not None:
        more = np.zeros(second.n_rows, int) if second.group_codes is None else second.group_codes
        both = replace(both, groups=stacked(codes, int(codes.max()) + 1 + more.astype(int)))
    if first.time is not None:
        time = np.full(second.n_rows, first.time.max()) if second.time is None else second.time
        if second.time is not None and (shift := second.time_origin - first.time_origin):
            time = time + shift
        both = replace(both, time=stacked(first.time, time), time_is_given=first.time_is_given)
    if first.weights is not None:
        weights = np.ones(second.n_rows) if second.weights is None else second.weights
        both = replace(both, weights=stacked(first.weights, weights))
    return replace(searched, table=both)


def check_test(table: Table, searched: Table) -> None:
    """Refuse test rows that do not match the rows searched, or that would leak into them."""
    if table.y is None and searched.y is not None:
        raise ValueError("test needs a target too. Pass test=(X, y).")
    for describe in (
        lambda X: getattr(X, "shape", ())[1:],
        lambda X: list(getattr(X, "columns", ())),
    ):
        theirs, ours = describe(table.X), describe(searched.X)
        if theirs and ours and theirs != ours:
            raise ValueError(f"The features of test, {theirs}, are not those of X, {ours}.")
    if table.groups is not None and np.isin(table.groups, searched.groups).any():  # type: ignore[arg-type]
        raise ValueError("test shares groups with the rows searched. Keep each group on one side.")
    if table.time is None or searched.time is None:
        return
    if table.time.dtype.kind != searched.time.dtype.kind:
        raise ValueError("The time of test is of another kind than that of the rows searched.")
    earliest = table.time.min()
    if shift := table.time_origin - searched.time_origin:  # never for dates, which take no number
        earliest += shift
    if earliest < searched.time.max():
        raise ValueError(
            "test has rows earlier in time than some searched. It must follow them; or pass "
            "time=False if order does not matter."
        )

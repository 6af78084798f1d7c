"""The rows that a search sets aside, the refit of its choice, and the test of that choice."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from dcv.core.outcomes import Outcomes, Status
from dcv.data.rows import private_copy
from dcv.data.table import Table, as_table
from dcv.data.time import datetime_columns, sorting_time, timestamps
from dcv.results.record import FINAL, REFIT
from dcv.scheduler.session import Session
from dcv.splits.drawn import Listed
from dcv.splits.safe import is_number, is_splitter, set_aside
from dcv.studies.design import describe_splits, with_held_out
from dcv.studies.guard import disarmed
from dcv.studies.ledger import Ledger
from dcv.studies.study import Study, classifies
from dcv.studies.wrappers import AlreadyFitted, unwrapped
from dcv.worker.request import Candidate, Request


def divide(
    whole: Table,
    models: Mapping[str, Any],
    cv: Any,
    seed: int,
    test_size: Any,
    test: Any,
    arguments: Mapping[str, Any],
) -> tuple[Table, np.ndarray | None, Table | None]:
    """The table to search, its rows' positions in the whole, and the table to test on."""
    if test_size is None:
        return whole, None, None if test is None else _own_test(whole, test, arguments)
    if test is not None:
        raise ValueError("Pass test_size or test, not both.")
    if not (is_number(cv) or is_splitter(cv)) or hasattr(cv, "test_fold"):
        raise ValueError(
            "cv numbers the rows, but test_size takes some away. Pass the test rows as test=(X, y)."
        )
    rows = [np.sort(side) for side in set_aside(test_size, cv, whole, classifies(models), seed)]
    sides = [whole.of_rows(side) for side in rows]
    (model,) = models.values()
    if get_tags(model).input_tags.pairwise:
        sides = [replace(side, X=side.X[:, rows[0]]) for side in sides]
    return sides[0], rows[0], sides[1]


def _own_test(searched: Table, test: Any, arguments: Mapping[str, Any]) -> Table:
    X, y = test if isinstance(test, tuple | list) and len(test) == 2 else (test, None)
    columns = getattr(X, "columns", ())
    named = {k: v for k, v in arguments.items() if isinstance(v, str) and v in columns}
    if y is not None and not isinstance(y, str) and "y" in named:
        X = as_table(X, named["y"], time=False).X
    try:
        table = as_table(X, **{"time": False, **named, **({} if y is None else {"y": y})})
    except (TypeError, ValueError) as error:
        raise type(error)(f"In test: {error}") from None
    if table.time is None and searched.time is not None and searched.time.dtype.kind == "M":
        table = replace(table, time=_matching_dates(table.X, searched))
    check_test(table, searched)
    return replace(table, X=private_copy(table.X), y=private_copy(table.y))


def _matching_dates(X: Any, searched: Table) -> np.ndarray | None:
    """The test rows' dates, from the index or column that holds those of the rows searched."""
    if not searched.n_rows:  # partitions, of which only the columns are at hand
        return sorting_time(X)
    for theirs, ours in zip(datetime_columns(X), datetime_columns(searched.X), strict=False):
        with suppress(ValueError):  # some of its dates are missing
            if np.array_equal(timestamps(searched.X, ours), searched.time):  # type: ignore[arg-type]
                return timestamps(X, theirs)
    return None


def check_test(table: Table, searched: Table) -> None:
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


class Finalists:
    """Fits candidates on all the rows searched, and scores them on the test rows."""

    def __init__(self, study: Study, test: Table | None) -> None:
        self._study, self._test = study, test
        self._models: dict[int, Any] = {}
        self.test_design = None
        if test is not None:
            rows = np.arange(test.n_rows)
            self._splits = Listed([(rows[:1], rows)], test.n_rows)
            self._scorers = study.scorers_for(test)
            design = replace(
                describe_splits(test, self._splits, False), train_size=study.table.n_rows
            )
            self._keeps_rows = study.keeps_test_rows(test)
            self.test_design = (
                with_held_out(design, test, self._splits) if self._keeps_rows else design
            )

    def refit(
        self, ledger: Ledger, session: Session, candidates: Sequence[Candidate], number: int
    ) -> Any:
        """The fitted model; None if the fit failed."""
        request = replace(
            self._study.on_all_rows([candidates[number]], []), parts=(), keep_models=True
        )
        models = ledger.run(session, request, REFIT, [number])
        if ledger.tables[REFIT].status[number, 0] == Status.OK:
            self._models[number] = disarmed(models[0, 0])
        return self._models.get(number)

    def tester(
        self, ledger: Ledger, candidates: Sequence[Candidate]
    ) -> Callable[[int], None] | None:
        return None if self._test is None else partial(self._run_test, ledger, candidates)

    def _run_test(self, ledger: Ledger, candidates: Sequence[Candidate], number: int) -> None:
        assert self._test is not None
        if number not in self._models:
            with self._study.session() as session:
                if self.refit(ledger, session, candidates, number) is None:
                    raise RuntimeError(
                        f"The refit failed: {_failure(ledger.tables[REFIT], number)}"
                    )
        fitted = Candidate(
            AlreadyFitted(self._models[number]), finish=unwrapped, name=candidates[number].name
        )
        kept = () if self._keeps_rows else None
        request = Request(
            [fitted], self._splits, self._scorers, self._study.seed, keep_responses=kept
        )
        with self._study.test_session(self._test) as session:
            ledger.run(session, request, FINAL, [number])
        table = ledger.tables[FINAL]
        if all(np.isnan(scores[number, 0]) for scores in table.scores.values()):
            table.status[number] = Status.FAILED  # nothing was learnt, so the rows are not spent
            raise RuntimeError(f"The test rows could not be scored: {_failure(table, number)}")


def _failure(table: Outcomes, row: int) -> str:
    found = (failure.message for failure, cells in table.failures.items() if (row, 0) in cells)
    return next(found, "the metric has no value on them.")

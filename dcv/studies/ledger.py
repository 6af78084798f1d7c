"""The one way by which a study runs trials, and where their outcomes are put."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dcv.core.outcomes import Outcomes
from dcv.model_selection.nested import run_with_searches_flattened
from dcv.results.assembly import without_objects
from dcv.results.book import Book
from dcv.results.params import plain_params
from dcv.results.record import Record
from dcv.results.results import Live, Results
from dcv.results.view import View
from dcv.scheduler.session import Session
from dcv.studies.caller import stop_if_rehearsing, with_remarks
from dcv.worker.request import Request


class Ledger:
    """A study's record, and its tables of outcomes by name."""

    def __init__(self, record: Record) -> None:
        self.record = with_remarks(record)
        self.tables: dict[str, Outcomes] = {}
        self._book = Book(lambda: self.record)

    def run(self, session: Session, request: Request, table: str, rows: Sequence[int]) -> Any:
        """Fill these rows of a table, from the column `request.first_split` on.

        Gives the fitted models if the request keeps them; they never go into a table.
        """
        stop_if_rehearsing(session.job, request)
        placement = self._book.place(session, request, table, rows)
        outcomes = run_with_searches_flattened(session, request)
        models = outcomes.kept.get("model")
        with session.lock:
            placement.outcomes = without_objects(outcomes)
        if table not in self.tables:
            self.tables[table] = Outcomes(*self.record.shape(table))
        self.tables[table].paste(outcomes, rows, request.first_split)
        return models

    def add_candidates(self, settings: Sequence[Mapping[str, Any]]) -> None:
        self.record = replace(self.record, params=self.record.params + plain_params(settings))
        for name, old in self.tables.items():
            self.tables[name] = Outcomes(*self.record.shape(name))
            self.tables[name].paste(old, range(old.shape[0]), 0)

    def view(self) -> View:
        return View(self.record, self.tables)

    def results(self, live: Live) -> Results:
        return Results(self.record, self.tables, live)

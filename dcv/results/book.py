"""A study while it runs: which request fills which cells of its tables."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from dcv.core.outcomes import Outcomes
from dcv.results.assembly import tables_from
from dcv.results.record import MAIN, Record
from dcv.results.results import Results
from dcv.results.stored import StudyWriter
from dcv.scheduler.session import Session
from dcv.store.checkpointer import Checkpointer
from dcv.store.journal import Journal
from dcv.store.trials import Trials
from dcv.worker.request import Request


@dataclass
class Placement:
    table: str
    rows: Sequence[int]
    request: Request
    outcomes: Outcomes | None = None  # set it if the session was given other requests instead


class Book:
    """`describe` is called only if the study is stored, watched or interrupted."""

    def __init__(self, describe: Callable[[], Record]) -> None:
        self._describe = describe
        self._placements: list[Placement] = []
        self._unwritten: list[Placement] = []
        self._writer: StudyWriter | None = None

    def place(
        self, session: Session, request: Request, table: str, rows: Sequence[int]
    ) -> Placement:
        """Call before running the request. Its columns start at `request.first_split`."""
        session.observer = self
        placement = Placement(table, rows, request)
        self._placements.append(placement)
        self._unwritten.append(placement)
        return placement

    def results_so_far(self, checkpointer: Checkpointer) -> Results:
        record = self._describe()
        parts = []
        for each in self._placements:
            run = checkpointer.run_of(each.request)
            if outcomes := each.outcomes or (run and run.outcomes):
                parts.append((each.table, each.rows, each.request.first_split, outcomes))
        return Results(record, tables_from(record, parts))

    def write(self, checkpointer: Checkpointer) -> None:
        """Bring the study's run folder up to date, if it has one."""
        trials, writer = checkpointer.trials, self._writer
        if writer is not None and (trials is None or trials.journal.folder != writer.folder):
            # A final test may come after the `with` block that named the folder.
            if any(each.outcomes for each in self._unwritten):
                with closing(Journal(writer.folder, writes=True)) as journal:
                    self._write(Trials(journal), lambda request: None)
        elif trials is not None:
            self._write(trials, checkpointer.name_of)

    def _write(self, trials: Trials, name_of: Callable[[Request], str | None]) -> None:
        if self._writer is None:
            self._writer = StudyWriter(trials.journal.folder)
        self._writer.describe(trials, self._describe(), self._key(name_of))
        for each in list(self._unwritten):
            first = each.request.first_split
            if (name := name_of(each.request)) is not None:
                self._writer.link(trials, each.table, each.rows, first, name)
            elif each.outcomes is not None:
                self._writer.put(trials, each.table, each.rows, first, each.outcomes)
            else:
                continue
            self._unwritten = [other for other in self._unwritten if other is not each]

    def _key(self, name_of: Callable[[Request], str | None]) -> str | None:
        """What a rerun of this study has too."""
        return next(
            (name_of(each.request) for each in self._placements if each.table == MAIN), None
        )

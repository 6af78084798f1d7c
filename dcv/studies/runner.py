"""Runs a study's requests, and keeps its tables and its run folder up to date."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from sklearn.model_selection import ParameterGrid, check_cv

from dcv.core.options import options
from dcv.core.outcomes import Outcomes
from dcv.dashboard.leaders import leaders_of
from dcv.data.rows import LazyRows
from dcv.results.new_scores import NewScores
from dcv.results.record import FINAL, MAIN, Record
from dcv.results.recording import tables_from
from dcv.results.results import InMemory, Results
from dcv.results.row_errors import self_contained
from dcv.results.stored import StudyWriter
from dcv.scheduler.loop import Deadline
from dcv.scheduler.progress import Leaders
from dcv.scheduler.session import Listener, Session
from dcv.store.checkpointer import Checkpointer
from dcv.studies.nested import flattened, has_search_to_flatten, with_inner_work
from dcv.worker.request import Candidate, Job, Request


@dataclass(frozen=True, eq=False)
class StudyStep:
    """A request, and the rows of a table that it fills from the column `request.first_split` on."""

    table: str
    rows: Sequence[int]
    request: Request
    inner_work: Outcomes | None = None  # of the nested search whose winner this request fits


class Runner:
    """Runs the steps of one study, and is the observer of its sessions.

    `describe` gives the study's record, and is called only when that is needed. Without it the
    trials are no study: they are stored and resumed, but have no `Results`.
    """

    def __init__(self, describe: Callable[[], Record] | None) -> None:
        self._describe = describe
        self._steps: dict[StudyStep, Outcomes | None] = {}  # None until the step has ended
        self._unwritten: list[StudyStep] = []
        self._writer: StudyWriter | None = None
        self._first_request: Request | None = None  # a rerun of the study makes it too
        self._rescored: Record | None = None
        self._new_scores = NewScores()
        self._is_final_test = False
        self._n_main = 0  # the trials expected in the main table
        self._n_others: dict[StudyStep, int] = {}  # and those in other tables or inside searches

    @contextmanager
    def opened(self, job: Job, n_jobs: int | None = None) -> Iterator[None]:
        """Open the session in which steps run. A runner may open several, one after another."""
        # A final test may come after the `with` block that named the study's folder.
        with nullcontext() if self._writer is None else options(store=self._writer.folder):
            self.session = Session(job, n_jobs, self if self._describe else None, _open_live_page)
        try:
            with self.session:
                self._n_main, self._n_others = 0, {}
                if self._describe and not (self._steps or job.mirrors_sklearn):
                    self.expect(n_main=math.prod(self._describe().shape(MAIN)))
                yield
                self._rescore_own_metrics(job)
        finally:
            del self.session  # it refers to this runner, and a cycle would keep fitted models alive

    def _rescore_own_metrics(self, job: Job) -> None:
        """Work out, for the run folder, the errors that need a metric of the user's own."""
        if self._writer is None or self._describe is None or self._first_request is None:
            return
        if not job.mirrors_sklearn and not all(m.recipe for m in self._describe().measures):
            scorers = {scorer.name: scorer.function for scorer in self._first_request.scorers}
            y = None if isinstance(job.y, LazyRows) else job.y
            self._rescored = self_contained(self.results(InMemory(scorers, y))._view)

    def expect(self, steps: Sequence[StudyStep] = (), n_main: int | None = None) -> None:
        """Tell the progress of steps that will run, or how many trials the main table will have."""
        self._n_main = self._n_main if n_main is None else n_main
        for step in (step for step in steps if step.request.parts):  # a refit is no trial
            request, n_trials = step.request, math.prod(step.request.shape)
            if step.table == MAIN:
                self._n_main, n_trials = max(self._n_main, n_trials), 0
            if has_search_to_flatten(request):
                n_trials += sum(map(_n_inner_trials, request.candidates)) * len(request.splits)
            self._n_others[step] = n_trials
        self.session.progress.n_expected = self._n_main + sum(self._n_others.values())

    def run(self, step: StudyStep, listener: Listener | None = None) -> Outcomes:
        """Run a step, with the inner trials of its searches flattened, and give its outcomes."""
        request = step.request
        self._is_final_test = step.table == FINAL
        self.session.progress.is_notable |= self._is_final_test
        self.expect([step])
        if step.table == MAIN:
            self._first_request = self._first_request or request
        if not has_search_to_flatten(request):
            return self._run_together([step], [listener])[0]
        outcomes = Outcomes(*request.shape)
        for parts in flattened(self.session, request):
            steps = [
                StudyStep(step.table, [step.rows[row] for row in rows], part, inner_work)
                for rows, part, inner_work in parts
            ]
            for (rows, part, _), found in zip(parts, self._run_together(steps), strict=True):
                outcomes.paste(found, rows, part.first_split - request.first_split)
        if listener is not None:
            listener(range(request.shape[0]), range(request.shape[1]), outcomes)
        return outcomes

    def start(
        self, steps: Sequence[StudyStep], listeners: Sequence[Listener], deadline: Deadline | None
    ) -> None:
        """Begin steps of the main table while others may run; `session.advance` goes on."""
        if any(has_search_to_flatten(step.request) for step in steps):
            # These run in lockstep, so the time is looked at between candidates.
            for step, listener in zip(steps, listeners, strict=True):
                for row, candidate in enumerate(step.request.candidates):
                    if not (deadline and deadline.is_due()):
                        request = replace(step.request, candidates=[candidate])
                        outcomes = self.run(StudyStep(MAIN, [step.rows[row]], request))
                        listener([row], range(outcomes.shape[1]), outcomes)
            return
        self._first_request = self._first_request or steps[0].request
        self._add(steps)
        self.session.start([step.request for step in steps], listeners, deadline)

    def end_started(self) -> None:
        """Take the started steps as they stand, finished or not."""
        with self.session.lock:
            for step in [step for step, outcomes in self._steps.items() if outcomes is None]:
                self._steps[step] = self.session.outcomes_of(step.request)

    def earlier_run(self) -> tuple[Record, dict[str, Outcomes]] | None:
        """Read from the run folder an earlier run that began as this one did."""
        return None if self._writer is None else self._writer.earlier(self.session.journal)

    def _add(self, steps: Sequence[StudyStep]) -> None:
        with self.session.lock:
            self._steps.update(dict.fromkeys(steps))
            self._unwritten += steps

    def _run_together(
        self, steps: list[StudyStep], listeners: Sequence[Listener | None] = ()
    ) -> list[Outcomes]:
        self._add(steps)
        found = self.session.run([step.request for step in steps], listeners)
        found = list(map(with_inner_work, found, (step.inner_work for step in steps)))
        with self.session.lock:
            self._steps.update(zip(steps, found, strict=True))
        return found

    def _outcomes_of(self, step: StudyStep, checkpointer: Checkpointer | None) -> Outcomes | None:
        run = checkpointer and checkpointer.run_of(step.request)
        if self._steps[step] is None and run and run.outcomes.finished.any():
            return with_inner_work(run.outcomes, step.inner_work)
        return self._steps[step]

    def results(
        self, in_memory: InMemory | None = None, checkpointer: Checkpointer | None = None
    ) -> Results:
        """Give the results of the steps that have ended; with a checkpointer, of all so far."""
        assert self._describe is not None
        record = self._describe()
        parts = (
            (step.table, step.rows, step.request.first_split, outcomes)
            for step in self._steps
            if (outcomes := self._outcomes_of(step, checkpointer))
        )
        return Results(record, tables_from(record, parts), in_memory)

    def results_so_far(self, checkpointer: Checkpointer) -> Results:
        return self.results(None, checkpointer)

    def leaders(self) -> Leaders:
        return leaders_of(self.session.results_so_far()._view, self._is_final_test)

    def new_scores(self) -> pd.DataFrame:
        return self._new_scores.of(self.session.results_so_far()._view)

    def write(self, checkpointer: Checkpointer) -> None:
        """Bring the run folder up to date: link each step to its trials, or else copy them."""
        trials, name_of = checkpointer.trials, checkpointer.name_of
        if trials is None or self._describe is None:
            return
        writer = self._writer = self._writer or StudyWriter(trials.journal.folder)
        repeats = None if self._first_request is None else name_of(self._first_request)
        record = self._describe()
        if self._rescored is not None:
            record = replace(record, design=self._rescored.design, test=self._rescored.test)
        writer.describe(trials, record, repeats)
        for step in list(self._unwritten):
            place = (step.table, step.rows, step.request.first_split)
            if step.inner_work is None and (name := name_of(step.request)):
                writer.link(trials, *place, name)
            elif outcomes := self._outcomes_of(step, checkpointer):
                writer.put(trials, *place, outcomes)
            else:
                continue
            self._unwritten.remove(step)


def _open_live_page(*arguments: Any) -> Any:
    from dcv.dashboard.broadcast import Broadcast

    return Broadcast(*arguments)


def _n_inner_trials(candidate: Candidate) -> int:
    """Count the trials of a search that is a candidate, if that needs no data; or else give 0."""
    with suppress(Exception):
        search = candidate.estimator
        n_candidates = getattr(search, "n_iter", None) or len(ParameterGrid(search.param_grid))
        return n_candidates * check_cv(search.cv).get_n_splits()
    return 0

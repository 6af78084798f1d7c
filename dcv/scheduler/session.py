"""One public call's use of the engine: it plans requests, runs them and keeps their outcomes."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from dcv.core.errors import ClusterError, StoreError
from dcv.core.interrupts import interrupts_raised_again
from dcv.core.options import current_options
from dcv.core.outcomes import Outcomes, Status
from dcv.core.pacing import Pace
from dcv.core.trackers import tell, without_autologging
from dcv.planning.cutting import cut_plans
from dcv.planning.planner import make_plan, plan_map
from dcv.scheduler.dispatch import Dispatcher, OpenLivePage
from dcv.scheduler.loop import Deadline, OnBlock
from dcv.scheduler.placement import is_inside_worker
from dcv.scheduler.progress import Leaders
from dcv.store.checkpointer import Checkpointer
from dcv.worker.batch import TrialBlock, forget_splits
from dcv.worker.plan import Plan, Unit
from dcv.worker.request import Job, Request
from dcv.worker.split_data import JobData

# Told of outcomes as they arrive: the candidates and the splits that they are for.
Listener = Callable[[Sequence[int], range, Outcomes], None]
_OnOutcomes = Callable[[int, Sequence[int], range, Outcomes], None]  # first, the request's place
_PAUSE_TO_WORK = 50
_LEADERS_SECONDS = 0.25
# The caller holds this much of a mapped function's results at a time.
_MAPPED_BYTES = 48 * 2**20


class Observer(Protocol):
    """Hooks by which a session saves and shows partial results."""

    def results_so_far(self, checkpointer: Checkpointer) -> Any: ...

    def write(self, checkpointer: Checkpointer) -> None: ...

    def leaders(self) -> Leaders: ...

    def new_scores(self) -> Any:
        """Give the rows of `scores` that it has not given before."""


class Session:
    """Context manager that runs requests on one set of data, under the current options."""

    def __init__(
        self,
        job: Job,
        n_jobs: int | None = None,
        observer: Observer | None = None,
        open_live_page: OpenLivePage | None = None,
    ) -> None:
        self.job, self.observer, self._open_live_page = job, observer, open_live_page
        self.lock = threading.RLock()  # held while outcomes are taken in
        options = current_options()
        self._is_nested = is_inside_worker()
        if self._is_nested:
            options = replace(options, store=None, progress=False, on_result=None, detached=None)
        self.options = options if n_jobs is None else replace(options, n_jobs=n_jobs)
        self._cleanup = ExitStack()
        self._latest_plans: Sequence[Plan] = ()
        self._writing = Pace(_PAUSE_TO_WORK)
        self._leading, self._reporting = (
            Pace(_PAUSE_TO_WORK, _LEADERS_SECONDS),
            Pace(_PAUSE_TO_WORK),
        )
        self._caller = threading.current_thread()

    def __enter__(self) -> Self:
        self._checkpointer = Checkpointer(self.job, self.options)
        self._cleanup.enter_context(closing(self._checkpointer))
        self._cleanup.callback(self.job.let_go)
        self._dispatcher = Dispatcher(
            self.job, self.options, self.lock, self._open_live_page, self._between_batches
        )
        self.progress = self._dispatcher.progress
        self._cleanup.enter_context(without_autologging())
        if self.observer is not None:
            store = self.options.store
            call = "results.report(path)" if store is None else f"`dcv report {store}`"
            self._dispatcher.lasting_page = (
                f"This page ends with the program; {call} writes one that lasts."
            )
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        with self._cleanup:
            with closing(self._dispatcher):
                self.progress.is_notable |= error is not None
                self._between_batches(is_last=True)
                self.progress.end(error)
            if error is None:
                self._write_study()
            elif isinstance(error, KeyboardInterrupt | ClusterError) and not self._is_nested:
                self._attach_finished_work(error)
        self.observer = self._open_live_page = None
        del self._dispatcher  # it refers back to this session

    def _between_batches(self, is_last: bool = False) -> None:
        """Bring the leaders and the user's tracker up to date.

        Only the caller's thread does, since metrics change the warning filters beside its fits,
        and trackers keep their state by thread.
        """
        observer, on_result = self.observer, self.options.on_result
        if observer is None or threading.current_thread() is not self._caller:
            return
        if self.progress.is_read and (is_last or self._leading.is_due):
            try:
                with self._leading.step():
                    self.progress.leaders = observer.leaders()
            except Exception:
                logging.getLogger("dcv").debug("The leaders are not known.", exc_info=True)
        if on_result and (is_last or self._reporting.is_due) and self._checkpointer.n_finished:
            with self._reporting.step():
                rows = observer.new_scores()
            tell(on_result, rows)

    def _attach_finished_work(self, error: Any) -> None:
        """Put what has finished within reach of whoever catches, or reads, the error."""
        checkpointer = self._checkpointer
        error.results = self.results_so_far()
        if not checkpointer.n_finished:
            return
        with suppress(StoreError):
            checkpointer.rescue()
            self._write_study()
            assert checkpointer.trials is not None
            folder = error.store = str(checkpointer.trials.journal.folder)
            shows = f" dcv.load({folder!r}) shows them." if self.observer else ""
            n_shown = error.results.work.n_finished if self.observer else checkpointer.n_finished
            # The inner trials of a nested search, and fits on all rows, are kept but not shown.
            others = ", and the work toward others" if checkpointer.n_finished > n_shown else ""
            error.add_note(
                f"dcv has kept the {n_shown:,} trials that finished{others}.{shows} To "
                f"resume, make the same call inside `with dcv.options(store={folder!r}):`."
            )

    def results_so_far(self) -> Any:
        """Give the study's `Results` as they stand, or None. Any thread may ask."""
        with self.lock:
            return self.observer and self.observer.results_so_far(self._checkpointer)

    def _write_study(self) -> None:
        if self.observer is not None:
            self.observer.write(self._checkpointer)

    def run_one(self, request: Request, listener: Listener | None = None) -> Outcomes:
        return self.run([request], [listener])[0]

    def run(
        self, requests: Sequence[Request], listeners: Sequence[Listener | None] = ()
    ) -> list[Outcomes]:
        """Run these requests together, and give the outcomes of each."""
        tables, on_outcomes = self._begin(requests, listeners)
        self._write_study()
        self._fill(requests, tables, on_outcomes)
        return tables

    def start(
        self,
        requests: Sequence[Request],
        listeners: Sequence[Listener],
        deadline: Deadline | None = None,
    ) -> None:
        """Begin requests while earlier ones may still run; `advance` goes on with them all.

        The listeners also hear of what was stored.
        """
        tables, on_outcomes = self._begin(requests, listeners)
        for listener, table in zip(listeners, tables, strict=True):
            listener(range(table.shape[0]), range(table.shape[1]), table)
        # A study's record grows with its candidates, so writing it each time would not do.
        if self._writing.is_due:
            with self._writing.step():
                self._write_study()
        plans, on_block, _ = self._plan(requests, tables, on_outcomes)
        self._latest_plans = plans
        self._dispatcher.start(plans, tables, on_block, deadline)

    def advance(self, deadline: Deadline | None = None) -> bool:
        """Run what was started until something ends. Say whether any of it is left."""
        return self._dispatcher.advance(deadline)

    def outcomes_of(self, request: Request) -> Outcomes | None:
        """Give the table of a request that has begun."""
        run = self._checkpointer.run_of(request)
        return None if run is None else run.outcomes

    @property
    def journal(self) -> Any:
        """The run folder's journal, if there is one."""
        return self._checkpointer.trials and self._checkpointer.trials.journal

    def count_slots(self) -> int:
        """Count the trials like those last started that could run at once."""
        return self._dispatcher.count_slots(self._latest_plans)

    def _begin(
        self, requests: Sequence[Request], listeners: Sequence[Listener | None]
    ) -> tuple[list[Outcomes], _OnOutcomes]:
        runs = [self._checkpointer.begin(request, self._run_afresh) for request in requests]
        self.progress.count(run.outcomes for run in runs if run.request.parts)  # not a refit

        def on_outcomes(number: int, rows: Sequence[int], splits: range, new: Outcomes) -> None:
            self._checkpointer.keep(runs[number].name, rows, splits.start, new)
            if new.failures and (new.status > Status.OK).any():
                self.progress.is_notable = True
            if listeners and (listener := listeners[number]):
                listener(rows, splits, new)

        return [run.outcomes for run in runs], on_outcomes

    def _run_afresh(self, request: Request) -> Outcomes:
        """Run a request without reading or writing the run folder."""
        table = Outcomes(*request.shape)
        self._fill([request], [table], lambda *outcomes: None)
        return table

    def _fill(
        self, requests: Sequence[Request], tables: Sequence[Outcomes], on_outcomes: _OnOutcomes
    ) -> None:
        plans, on_whole_block, take_in = self._plan(requests, tables, on_outcomes)

        def on_block(block: TrialBlock, new: Outcomes) -> None:
            if block.plan < len(plans):
                return on_whole_block(block, new)
            each = pieces[block.plan - len(plans)]
            for splits, joined in each.join(self.job, block):
                tables[each.number].paste(joined, each.family.candidates, splits.start)
                take_in(each.number, each.family.candidates, splits, joined)
            return None

        pieces = cut_plans(self.job, plans, tables, partial(self._dispatcher.count_slots, plans))
        self._dispatcher.run(
            [*plans, *(each.plan for each in pieces)],
            [*tables, *(each.table for each in pieces)],
            on_block,
        )
        if not all(tables[each.number].finished.all() for each in pieces):
            for each in pieces:  # what their pieces could not give
                plans[each.number].groups.append([each.unit])
            self._dispatcher.run(plans, tables, on_block)
        forget_splits(self.job)

    def _plan(
        self, requests: Sequence[Request], tables: Sequence[Outcomes], on_outcomes: _OnOutcomes
    ) -> tuple[list[Plan], OnBlock, _OnOutcomes]:
        """Make the plans and do the caller's part of them. Give the functions for what follows."""
        pairs = list(zip(requests, tables, strict=True))
        plans = [make_plan(self.job, each, self.options, table.finished) for each, table in pairs]

        def copy_to_twins(number: int, rows: Sequence[int], splits: range, new: Outcomes) -> None:
            if copied := plans[number].twins.copy(new, rows, splits, tables[number]):
                on_outcomes(number, copied[0], splits, copied[1])

        def take_in(number: int, rows: Sequence[int], splits: range, new: Outcomes) -> None:
            on_outcomes(number, rows, splits, new)
            copy_to_twins(number, rows, splits, new)

        def on_block(block: TrialBlock, new: Outcomes) -> None:
            take_in(block.plan, block.candidates(plans[block.plan]), block.splits, new)

        for number, (plan, table) in enumerate(zip(plans, tables, strict=True)):
            copy_to_twins(number, range(table.shape[0]), range(table.shape[1]), table)
            for candidate, declined in plan.declined.items():
                if n_to_run := int((table.status[candidate] < Status.OK).sum()):
                    table.shortcuts[declined] += n_to_run
            for unit in (unit for unit in plan.units if unit.runs_in_caller):
                self._run_in_caller(unit, table, partial(on_outcomes, number))
        return plans, on_block, take_in

    def _run_in_caller(self, unit: Unit, table: Outcomes, listener: Listener) -> None:
        data, rows = JobData(self.job), np.array(unit.candidates)
        data.map = self.map
        for start in range(0, table.shape[1], unit.splits_at_once):
            splits = range(table.shape[1])[start : start + unit.splits_at_once]
            if not table.finished[rows, start : splits.stop].all():
                with self.job.config.applied():
                    new = unit.run(data, splits)
                with self.lock, interrupts_raised_again(at_once=False):
                    table.copy_missing(new, new.status > 0, np.arange(len(rows)), rows, start)
                    listener(unit.candidates, splits, new)

    def map(
        self,
        name: str,
        function: Callable[[Any, int], Any],
        items: Sequence[int],
        result_bytes: float = 0,
        is_kept: bool = True,
    ) -> Iterator[Any]:
        """Yield `function(source, item)` for each item, in order, from tasks that are not trials.

        They are retried as trials are. With `is_kept`, a run folder keeps their results.
        """
        at_once = max(4, int(_MAPPED_BYTES / max(result_bytes, 1)))
        for start in range(0, len(items), at_once):
            some = items[start : start + at_once]
            key, table = None, Outcomes(1, len(some))
            if is_kept:
                key, table = self._checkpointer.begin_pass(function, some)
            plan = plan_map(self.job, name, function, some)
            self._dispatcher.run([plan], [table], partial(self._keep_results, key))
            for failure in table.failures:
                raise RuntimeError(
                    f"A partition could not be worked on: {failure.message} Smaller partitions "
                    "need less time and memory."
                )
            yield from table.kept["result"][0]

    def _keep_results(self, key: str | None, block: TrialBlock, new: Outcomes) -> None:
        self._checkpointer.keep(key, [0], block.splits.start, new)

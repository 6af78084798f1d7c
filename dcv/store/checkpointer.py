"""Keeps one call's outcomes: in its run folder as they arrive, or else when it is interrupted."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dcv.core.options import Options
from dcv.core.outcomes import Outcomes
from dcv.store.journal import Journal
from dcv.store.keys import Namer
from dcv.store.trials import Trials
from dcv.worker.request import Job, Request


@dataclass
class Run:
    request: Request
    outcomes: Outcomes
    name: str | None = None  # in the journal


class Checkpointer:
    def __init__(self, job: Job, options: Options) -> None:
        self.trials = None if options.store is None else Trials(Journal(options.store, writes=True))
        self._namer = Namer(job, options)
        self._runs: dict[int, Run] = {}

    def begin(self, request: Request, run_afresh: Callable[[Request], Outcomes]) -> Run:
        """Make a table for the request, holding whatever is stored."""
        run = self._runs[id(request)] = Run(request, Outcomes(*request.shape))
        if self.trials is not None and run.outcomes.status.size:
            run.name = self.trials.register(self._namer.keys(request))
            if not request.keep_models:
                self.trials.resume(run.name, run.outcomes)
        return run

    def begin_pass(self, function: Any, items: Sequence[int]) -> tuple[str | None, Outcomes]:
        """Make a table for a function mapped over the data, and give its name in the journal."""
        outcomes = Outcomes(1, len(items))
        if self.trials is None:
            return None, outcomes
        name = self.trials.register(self._namer.keys_of_pass(function, items))
        self.trials.resume(name, outcomes)
        return name, outcomes

    def keep(self, name: str | None, rows: Sequence[int], first: int, outcomes: Outcomes) -> None:
        """Write outcomes to the run folder, if there is one. `first` is their first column."""
        if self.trials is not None and name is not None:
            self.trials.write(name, rows, first, outcomes)

    def run_of(self, request: Request) -> Run | None:
        return self._runs.get(id(request))

    def name_of(self, request: Request) -> str | None:
        run = self.run_of(request)
        return run.name if run else None

    @property
    def n_finished(self) -> int:
        return sum(int(run.outcomes.finished.sum()) for run in self._runs.values())

    def rescue(self) -> None:
        """Without a run folder, make a temporary one for what has finished."""
        if self.trials is None and self.n_finished:
            self.trials = Trials(Journal(tempfile.mkdtemp(prefix="dcv-run-"), writes=True))
            for run in self._runs.values():
                run.name = self.trials.register(self._namer.keys(run.request))
                self.keep(run.name, range(run.outcomes.shape[0]), 0, run.outcomes)

    def close(self) -> None:
        self._runs.clear()
        if self.trials is not None:
            self.trials.journal.close()
            self._namer.note_caches()

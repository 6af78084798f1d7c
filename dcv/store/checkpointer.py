"""Keeps one call's outcomes: in its run folder as they arrive, or else when it is interrupted."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from dcv.core.options import Options
from dcv.core.outcomes import Outcomes
from dcv.store.journal import Journal
from dcv.store.keys import KeyMaker
from dcv.store.recheck import Rechecker, RunAfresh
from dcv.store.trials import Trials
from dcv.worker.request import Job, Request


@dataclass
class Run:
    request: Request
    outcomes: Outcomes
    name: str | None = None  # in the journal


class Checkpointer:
    """Gives each request of a call its table, and keeps what is added to it."""

    def __init__(self, job: Job, options: Options) -> None:
        self.trials = None if options.store is None else Trials(Journal(options.store, writes=True))
        self._rechecker = None if self.trials is None else Rechecker(self.trials, options.exact)
        self._key_maker = KeyMaker(job, options)
        self._runs: dict[int, Run] = {}

    def begin(self, request: Request, run_afresh: RunAfresh) -> Run:
        """Make a table for the request, holding whatever is stored and still holds."""
        run = Run(request, Outcomes(*request.shape))
        if self.trials and self._rechecker and all(request.shape):
            run.name = self.trials.register(self._key_maker.keys(request))
            if not request.keep_models:
                run.outcomes = self._rechecker.resume(run.name, request, run_afresh)
        self._runs[id(request)] = run  # only now, since other threads may be looking
        return run

    def begin_pass(self, function: Any, items: Sequence[int]) -> tuple[str | None, Outcomes]:
        """Make a table for a function mapped over the data, and give its name in the journal."""
        if self.trials is None:
            return None, Outcomes(1, len(items))
        name = self.trials.register(self._key_maker.keys_of_pass(function, items))
        return name, self.trials.resume(name)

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
        return sum(int(run.outcomes.finished.sum()) for run in list(self._runs.values()))

    def rescue(self) -> None:
        """Without a run folder, make a temporary one for what has finished."""
        if self.trials is None and self.n_finished:
            self.trials = Trials(Journal(tempfile.mkdtemp(prefix="dcv-run-"), writes=True))
            for run in self._runs.values():
                run.name = self.trials.register(self._key_maker.keys(run.request))
                self.keep(run.name, range(run.outcomes.shape[0]), 0, run.outcomes)

    def close(self) -> None:
        self._runs.clear()
        if self.trials is not None:
            with closing(self.trials.journal):
                self._key_maker.digester.excuse_changes()
                if self._rechecker is not None:
                    self._rechecker.close()

"""Follows work that lasts, and says how far it has come."""

import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from dcv.core.options import Options
from dcv.core.outcomes import Outcomes, Status
from dcv.planning.planner import make_plan
from dcv.scheduler.bars import (
    ProgressState,
    as_lines,
    in_notebook,
    is_notebook,
    is_terminal,
    on_terminal,
)
from dcv.scheduler.loop import RunLoop
from dcv.worker.plan import Plan
from dcv.worker.request import Job

_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.25
_PIPED_REFRESH_SECONDS = 5.0
_SAVING_WORTH_TELLING = 3


class Progress:
    def __init__(self, job: Job, options: Options) -> None:
        self._job = job
        self._options = options
        self._is_notebook = is_notebook()
        can_show = self._is_notebook or is_terminal(sys.stderr)
        self.is_shown = can_show if options.progress is None else options.progress
        self.dashboard: Callable[[], str | None] = lambda: None
        self._latest: tuple[RunLoop, np.ndarray] | None = None  # with the counts of those before
        self._advice: str | None = None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._show, name="dcv-progress", daemon=True)

    def __enter__(self) -> Self:
        if self.is_shown:
            self._thread.start()
        return self

    def __exit__(self, *error: Any) -> None:
        self._ended.set()
        if self.is_shown:
            self._thread.join()
        self._latest = None

    def follow(self, loop: RunLoop) -> None:
        self._latest = loop, _counts(*self._latest) if self._latest else np.zeros(3, int)

    def _show(self) -> None:
        if self._ended.wait(_DELAY_SECONDS):
            return
        is_live = self._is_notebook or is_terminal(sys.stderr)
        display = in_notebook if self._is_notebook else on_terminal if is_live else as_lines
        with display() as show:
            while not self._ended.is_set():
                if self._latest:
                    show(self.standing())
                self._ended.wait(_REFRESH_SECONDS if is_live else _PIPED_REFRESH_SECONDS)
            if self._latest:
                show(self.standing())

    def standing(self) -> ProgressState:
        assert self._latest is not None
        loop, before = self._latest
        with loop.lock:
            done, failed, total = _counts(loop, before).tolist()
            best = _best_so_far(loop.plans[0], loop.outcomes[0])
        parts = [f"{done:,}/{total:,} trials"]
        if done < total and (seconds := loop.seconds_to_go()) is not None:
            parts.append(f"{time.strftime('%H:%M:%S', time.gmtime(seconds))} left")
        parts += [f"{failed:,} failed", best]
        if self._advice is None:
            self._advice = self._saving(loop.plans[0])
        extras = (self.dashboard(), self._advice)
        return ProgressState(
            done, total, ", ".join(filter(None, parts)), "  ".join(filter(None, extras))
        )

    def _saving(self, plan: Plan) -> str:
        if not self._options.exact:
            return ""
        inexact = make_plan(self._job, plan.request, replace(self._options, exact=False))
        ratio = plan.n_fits / max(inexact.n_fits, 1)
        is_worth_it = ratio >= _SAVING_WORTH_TELLING
        return f"exact=False would need {ratio:.0f} times fewer fits" if is_worth_it else ""


def _counts(loop: RunLoop, before: np.ndarray) -> np.ndarray:
    """The trials done, failed and asked for."""
    tables = [table.status for table in loop.outcomes]
    counts = [((each >= Status.OK).sum(), (each > Status.OK).sum(), each.size) for each in tables]
    return sum(map(np.array, counts), before)


def _best_so_far(plan: Plan, outcomes: Outcomes) -> str:
    """Among the candidates that have come furthest, by the first metric."""
    names = outcomes.metric_names()
    if not names:
        return ""
    scorer = next((s for s in plan.request.scorers if s.name in names), None)
    name = scorer.name if scorer else names[0]
    scores = outcomes.scores["test", name]
    counts = np.isfinite(scores).sum(axis=1)
    if not counts.any():
        return ""
    best = np.nanmean(scores[counts == counts.max()], axis=1).max()
    sign = -1 if scorer and scorer.lower_is_better else 1
    return f"best {name if name.isprintable() and name else 'score'} {sign * best:.4g}"

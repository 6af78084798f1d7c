"""Follows work that lasts, and says how far it has come."""

import threading
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from dcv.core.options import Options
from dcv.core.outcomes import Status
from dcv.scheduler import bars
from dcv.scheduler.bars import ProgressState
from dcv.scheduler.loop import RunLoop

_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.25
_PIPED_REFRESH_SECONDS = 5.0


class Progress:
    """Context manager that shows the progress of a session's loops, from a thread of its own."""

    def __init__(self, options: Options) -> None:
        self._display = bars.choose_display()
        self._is_live = self._display is not bars.as_lines
        self.is_shown = self._is_live if options.progress is None else options.progress
        self.dashboard: Callable[[], str | None] = lambda: None
        self._latest: tuple[RunLoop, np.ndarray] | None = None  # with earlier loops' counts
        self.advice = ""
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
        before = np.zeros(3, int)
        if self._latest:
            before = self._latest[1] + _counts(self._latest[0], of_trials=True)
        self._latest = loop, before

    def _show(self) -> None:
        if self._ended.wait(_DELAY_SECONDS):
            return
        with self._display() as show:
            while not self._ended.is_set():
                if self._latest:
                    show(self.state())
                self._ended.wait(_REFRESH_SECONDS if self._is_live else _PIPED_REFRESH_SECONDS)
            if self._latest:
                show(self.state())

    def state(self) -> ProgressState:
        if self._latest is None or not self._latest[0].plans:
            return ProgressState(0, 0, "planning", "")
        loop, before = self._latest
        with loop.lock:
            trials, passes = _counts(loop, of_trials=True), _counts(loop, of_trials=False)
            if trials.any():
                done, failed, total = (before + trials).tolist()
                parts = [f"{done:,}/{total:,} trials", f"{failed:,} failed", _best_so_far(loop)]
            else:
                done, _, total = passes.tolist()
                parts = [f"reading partitions {done:,}/{total:,}"]
        if seconds := loop.seconds_to_go():
            minutes, seconds = divmod(int(seconds), 60)
            parts.insert(1, f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02} left")
        extras = "  ".join(filter(None, (self.dashboard(), self.advice)))
        return ProgressState(done, total, ", ".join(filter(None, parts)), extras)


def _counts(loop: RunLoop, of_trials: bool) -> np.ndarray:
    """Count the cells that are done, failed and asked for: of trials, or of passes."""
    counts = np.zeros(3, int)
    for plan, table in zip(loop.plans, loop.tables, strict=True):
        if (plan.request is not None) == of_trials:
            counts += table.finished.sum(), (table.status > Status.OK).sum(), table.status.size
    return counts


def _best_so_far(loop: RunLoop) -> str:
    """Give the best mean of the first metric, among the candidates that have come furthest."""
    request, found = loop.plans[0].request, []
    if request is None or not (names := loop.tables[0].metric_names()):
        return ""
    scorer = next((s for s in request.scorers if s.name in names), None)
    name = scorer.name if scorer else names[0]
    # The plans of an open-ended search are parts of one table.
    for table in loop.tables if request.is_open_ended else loop.tables[:1]:
        scores = table.scores.get(("test", name), np.zeros((1, 0)))
        counts = np.isfinite(scores).sum(axis=1)
        if counts.any():
            found.append((counts.max(), np.nanmean(scores[counts == counts.max()], axis=1).max()))
    if not found:
        return ""
    sign = -1 if scorer and scorer.lower_is_better else 1
    return f"best {name if name.isprintable() and name else 'score'} {sign * max(found)[1]:.4g}"

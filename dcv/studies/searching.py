"""Runs the trials that a strategy asks for, and ends them when the time is spent."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from dcv.core.options import current_options
from dcv.core.outcomes import Outcomes, Status
from dcv.core.plain import plain_params
from dcv.results.distances import judged
from dcv.results.margins import paired_errors
from dcv.results.record import MAIN, Record
from dcv.results.view import View
from dcv.splits.derived import Some
from dcv.stats.scores import as_gains, present_mean
from dcv.strategies.auto import Auto
from dcv.strategies.protocol import Ask, Params, Standing, Strategy
from dcv.studies.runner import Runner, StudyStep
from dcv.worker.request import Request

_GRACE = 0.08  # the share of the budget by which fits that are under way may overrun it


class SearchRun:
    """One search's trials: those asked for, those finished, and the time left.

    With a budget, it stops early enough to give the most promising candidate all its splits.
    """

    def __init__(
        self,
        strategy: Strategy,
        runner: Runner,
        record: Record,
        request_for: Callable[[Sequence[int]], Request],
        began: float,
        is_open_ended: bool,
    ) -> None:
        """`request_for` asks for some candidates on every split."""
        self._strategy, self._runner, self._record = strategy, runner, record
        self._request_for, self._is_open_ended = request_for, is_open_ended
        budget = record.time_budget or math.inf
        self._end, self._grace = began + budget, _GRACE * budget
        self._table = Outcomes(0, record.design.n_splits)
        self._seconds = np.zeros(self._table.shape)
        self._is_asked = np.zeros(self._table.shape, bool)
        self._open: list[Ask] = []
        self._standing: Standing | None = None
        self._leads: tuple[np.ndarray, bool] | None = None
        self._earlier: dict[int, Params] = {}  # the candidates that an earlier run completed
        self._n_slots = 1
        # A driver that takes over first catches up with the trials of those before it.
        detached = current_options().detached
        self._seconds_spent = detached.seconds_spent if detached else 0.0
        self._n_finished_before = math.inf

    def run(self) -> None:
        deadline, is_running = (self if self._end < math.inf else None), False
        may_resume = deadline is not None or hasattr(self._strategy, "resume")
        while True:
            self._set_clock()
            if not self.is_due():
                # While nothing runs, whatever is unfinished was dropped when time seemed short.
                if not is_running:
                    self._is_asked = self._table.finished
                dropped = [] if is_running else self._unfinished()
                asks = [*dropped, *self._gather()]
                if not (asks or is_running):
                    if _leads(self._scores())[1] or not self._finish_challenger():
                        break
                    continue  # the strategy had left no winner
                self._start(asks, deadline)
            elif not (is_running or self._finish_challenger()):
                break
            if may_resume:
                self._resume()
            may_resume, is_running = False, self._runner.session.advance(deadline)
        self._runner.end_started()

    def _set_clock(self) -> None:
        if self._seconds_spent and self._table.finished.sum() >= self._n_finished_before:
            self._end, self._seconds_spent = self._end - self._seconds_spent, 0.0
        if self._record.time_budget is not None:
            end = self._end - self._seconds_spent
            self._runner.session.progress.budget = self._record.time_budget, end

    def is_due(self) -> bool:
        if self._end == math.inf or not self._table.finished.any():
            return False
        return self.seconds_left() <= self._challenger_and_seconds()[1]

    def is_past(self) -> bool:
        return self.seconds_left() < -self._grace

    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    def _resume(self) -> None:
        """Take over an earlier run. Other strategies than auto ask for its trials by themselves."""
        self._n_finished_before = 0
        if (earlier := self._runner.earlier_run()) is None:
            return
        shown, finished = earlier[0].params, View(*earlier).table().finished
        self._n_finished_before = finished.sum()
        if hasattr(self._strategy, "resume"):
            self._strategy.resume(shown, finished)
        if not isinstance(self._strategy, Auto):
            self._earlier = {n: shown[n] for n in np.flatnonzero(finished.all(axis=1)).tolist()}

    def _gather(self) -> list[Ask]:
        """Take what the strategy asks for now."""
        asks: list[Ask] = []
        self._n_slots = self._runner.session.count_slots() if self._is_open_ended else 1
        standing = replace(self._scores(), n_slots=self._n_slots)
        n_unfinished = sum(map(self._n_unfinished, self._unfinished()))
        while not self.is_due():
            now = replace(standing, n_unfinished=n_unfinished, seconds_left=self.seconds_left())
            if (ask := self._strategy.ask(now)) is None:
                break
            asks.append(ask)
            n_unfinished += self._n_unfinished(ask)
        # An earlier run may have completed candidates out of turn, when its time was spent.
        settings, splits = self._strategy.settings, range(self._table.shape[1])
        known = [number for number in self._earlier if number < len(settings)]
        if same := [n for n in known if (self._earlier.pop(n),) == plain_params([settings[n]])]:
            asks.insert(0, Ask(same, splits))
        self._open += asks
        self._make_room(len(self._strategy.settings))
        return asks

    def _n_unfinished(self, ask: Ask) -> int:
        """Count the splits of an ask that lack a trial."""
        if max(ask.candidates) >= self._table.shape[0]:
            return len(ask.splits)
        status = self._table.status[np.ix_(ask.candidates, ask.splits)]
        return int((status < Status.OK).any(axis=0).sum())

    def _unfinished(self) -> list[Ask]:
        self._open = list(filter(self._n_unfinished, self._open))
        return list(self._open)

    def _make_room(self, n_candidates: int) -> None:
        if (n_new := n_candidates - self._table.shape[0]) > 0:
            old, self._table = self._table, Outcomes(n_candidates, self._table.shape[1])
            if old.shape[0]:
                self._table.paste(old, range(old.shape[0]), 0)
            self._seconds, self._is_asked = (
                np.pad(each, [(0, n_new), (0, 0)]) for each in (self._seconds, self._is_asked)
            )
            self._standing = None

    def _start(self, asks: Iterable[Ask], deadline: "SearchRun | None") -> None:
        steps = [self._step(part) for ask in asks for part in self._not_yet_asked(ask)]
        self._runner.expect(n_main=int(self._is_asked.sum()) + self._strategy.n_to_come())
        listeners = [partial(self._take_in, step) for step in steps]
        if self._is_open_ended and steps:
            self._runner.start(steps, listeners, deadline)
        elif steps:
            for step, listener in zip(steps, listeners, strict=True):
                listener(
                    range(len(step.rows)), range(step.request.shape[1]), self._runner.run(step)
                )

    def _not_yet_asked(self, ask: Ask) -> Iterator[Ask]:
        """Cut out of an ask the trials that have run or are running, and mark the others."""
        cells = np.ix_(ask.candidates, ask.splits)
        alike = defaultdict(list)
        for candidate, row in zip(ask.candidates, self._is_asked[cells], strict=True):
            alike[row.tobytes()].append(candidate)
        self._is_asked[cells] = True
        for pattern, candidates in alike.items():
            start = ask.splits.start
            for is_asked, run in groupby(pattern):
                splits = range(start, start := start + len(list(run)))
                if not is_asked:
                    yield Ask(candidates, splits)

    def _step(self, ask: Ask) -> StudyStep:
        request = replace(self._request_for(ask.candidates), is_open_ended=self._is_open_ended)
        if len(ask.splits) < len(request.splits):
            some = Some(request.splits, ask.splits)
            request = replace(request, splits=some, first_split=ask.splits.start)
        return StudyStep(MAIN, ask.candidates, request)

    def _take_in(self, step: StudyStep, rows: Sequence[int], splits: range, new: Outcomes) -> None:
        ours, first = (
            np.array([step.rows[row] for row in rows]),
            step.request.first_split + splits.start,
        )
        self._table.copy_missing(new, new.finished, np.arange(len(ours)), ours, first)
        # A candidate that had a share of a fit would need all of it on another split.
        own = new.fit_time + new.score_time
        seconds = np.where(new.shared, (own * new.shared).sum(axis=0), own)
        cells = ours, slice(first, first + len(splits))
        self._seconds[cells] = np.where(new.finished, seconds, self._seconds[cells])
        self._standing = None

    def _scores(self) -> Standing:
        """Give the standing, but for the slots and the time, which change without any score."""
        if self._standing is None:
            metric = judged(View(self._record, {MAIN: self._table}).metrics[0])
            gains = as_gains(metric.scores, metric.greater_is_better)
            tables = gains, self._table.finished, self._seconds
            self._standing = Standing(
                *tables, metric.counted, partial(paired_errors, metric), 1, 0, 0
            )
            self._leads = None
        return self._standing

    def _challenger_and_seconds(self) -> tuple[int | None, float]:
        """Find the unfinished candidate that is furthest ahead, and the time that it needs.

        Once there is a winner, it must lead that, and its remaining splits must fit in the time.
        """
        standing = self._scores()
        if self._leads is None:
            self._leads = _leads(standing)
        candidates, has_winner = self._leads
        finished = standing.finished[candidates]
        n_waves = np.ceil((~finished).sum(axis=1) / self._n_slots)
        seconds = n_waves * standing.seconds[candidates].sum(axis=1) / finished.sum(axis=1)
        in_time = np.flatnonzero(seconds <= self.seconds_left() + self._grace)
        if not (len(in_time) or (len(candidates) and not has_winner)):
            return None, 0.0
        place = in_time[0] if len(in_time) else seconds.argmin()
        return int(candidates[place]), float(seconds[place])

    def _finish_challenger(self) -> bool:
        if (challenger := self._challenger_and_seconds()[0]) is None:
            return False
        self._is_asked = self._table.finished
        self._start([Ask([challenger], range(self._table.shape[1]))], None)
        while self._runner.session.advance():
            pass
        return True


def _leads(standing: Standing) -> tuple[np.ndarray, bool]:
    """List the unfinished candidates that are ahead of the winner so far, the furthest first.

    Also says whether there is such a winner. Without one, all that have not failed are listed.
    """
    gains, finished = standing.gains, standing.finished
    is_sound = ~(finished & standing.counted & np.isnan(gains)).any(axis=1)
    is_whole, means = finished.all(axis=1), np.nan_to_num(present_mean(gains), nan=-np.inf)
    winners = np.flatnonzero(is_sound & is_whole)
    others = np.flatnonzero(is_sound & ~is_whole & finished.any(axis=1))
    mark = gains[winners[means[winners].argmax()]] if len(winners) else present_mean(gains.T)
    with np.errstate(invalid="ignore"):
        leads = present_mean(gains[others] - mark)
    order = np.argsort(-leads, kind="stable")
    return others[order[leads[order] > 0] if len(winners) else order], bool(len(winners))

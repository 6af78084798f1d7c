"""The strategy that seeks the best winner for the time."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dcv.strategies.proposals import Proposer
from dcv.strategies.protocol import Ask, Params, Standing
from dcv.strategies.sizes import Sizes
from dcv.strategies.space import Space

_ROWS_TO_SCREEN = 1000  # a new proposal is scored on enough splits to test so many rows
_PROMOTED_SHARE = 1 / 4
_ERRORS_BEHIND = 1.5  # a proposal that trails the leader by more gets no further splits
_FINALISTS = 3
# The budget is cut into this many fits of a proposal, which sets the size that they are tried at.
_FITS_IN_BUDGET = 110
_PILOT_SIZE, _SIZE_WITHOUT_BUDGET = 1 / 16, 1 / 4  # shares of the largest
_SCREENED_SIZES, _FINAL_SIZES = (1, 1 / 2, 1 / 4), (1, 0.7, 0.45)
_FEWEST_AVERAGED = 30  # fewer trees show little of what more would do
_LEAST_GROWTH = 1.3  # of the size, for a final fit to be worth its time
_FINAL_SHARE, _SETTLING_SHARE = 0.45, 0.18  # of the budget, at most
_MARGIN = 1.05  # on the expected time of the final fits


@dataclass(eq=False)
class _Proposal:
    """A point of the space, and its candidates: one for each size, ascending."""

    point: int
    candidates: list[int]
    rung: int = 0  # the last that it was asked to reach
    promises: list[float] = field(default_factory=list)  # on each rung that it has reached
    best: int = 0  # its best candidate there
    is_dropped: bool = False
    has_final: bool = False


class Auto:
    """Proposals that are screened, and then go through asynchronous successive halving.

    A proposal is scored on a split or a few, and late in the search the best on more. Where one fit
    scores every smaller size, proposals are tried small, and the best is then fitted at full size.
    """

    def __init__(
        self,
        space: Space,
        sizes: Sizes | None,
        n_proposals: int,
        n_splits: int,
        test_size: float,
        seed: int,
        defaults: Params,
    ) -> None:
        self.settings: list[Params] = []
        self._space, self._sizes, self._n_splits = space, sizes, n_splits
        others = space if sizes is None else space.without(sizes.name)
        self._proposer, self._defaults = Proposer(others, seed, "auto"), defaults
        self._n_proposals = others.at_most(n_proposals)
        # An average's small sizes foretell its large ones, so more rows are worth more than size.
        self._averages = sizes is not None and sizes.averages
        n_rows = 2 * _ROWS_TO_SCREEN if self._averages else _ROWS_TO_SCREEN
        self._rungs = [min(n_splits, math.ceil(n_rows / max(test_size, 1)))]
        while self._rungs[-1] < n_splits:
            self._rungs.append(n_splits if 3 * self._rungs[-1] > n_splits else 2 * self._rungs[-1])
        self._numbers: dict[str, int] = {}
        self._proposals: list[_Proposal] = []
        self._pilots: list[int] = []  # small candidates that show what a size costs
        self._unscreened: deque[int] = deque()  # points
        self._finals: list[int] = []  # the largest candidate of each final fit
        self._ready: deque[Ask] = deque()
        self._size = 0.0  # at which proposals are tried; 0 until it is chosen
        self._budget = 0.0

    def ask(self, standing: Standing) -> Ask | None:
        self._budget = self._budget or standing.seconds_left
        if self._ready:
            return self._ready.popleft()
        if standing.n_unfinished >= standing.n_slots + max(1, standing.n_slots // 4):
            return None
        if self._sizes and not (self._size or self._choose_size(self._sizes, standing)):
            return self._pilot(self._sizes)
        self._pass_undefined_splits(standing)
        if self._ready:
            return self._ready.popleft()
        self._judge(standing)
        spare = standing.seconds_left - self._seconds_for_final(standing)
        if (spare <= 0 or self._finals) and (final := self._final(standing)):
            return final
        # Further splits teach the proposer nothing, so they wait until the best are known.
        is_settling = spare < _SETTLING_SHARE * self._budget
        ask = (self._promote(standing) if is_settling else None) or self._screen()
        ask = ask or self._promote(standing)
        return ask if ask or standing.n_unfinished else self._final(standing)

    def n_to_come(self) -> int:
        steps = np.diff([0, *self._rungs])
        each = steps @ _PROMOTED_SHARE ** np.arange(len(steps))
        n_splits = (self._n_proposals - len(self._proposals)) * each + _FINALISTS * self._n_splits
        return math.ceil(n_splits * (len(_SCREENED_SIZES) if self._sizes else 1))

    def resume(self, settings: Sequence[Params], finished: np.ndarray) -> None:
        """Take over an earlier run's candidates, as its record shows them, and their trials."""
        kept = []
        for params, row in zip(settings, finished, strict=True):
            if row.any() and (own := self._space.point_like(params)) is not None:
                kept.append(own)
                n_first = len(row) if row.all() else int(row.argmin())
                self._ready.append(Ask([self._number(own)], range(n_first)))
        if self._sizes is not None and kept:
            name = self._sizes.name
            counts = Counter(params[name] for params in kept)
            usual = [size for size, count in counts.items() if 2 * count >= max(counts.values())]
            if len(usual) < 2 and counts.total() < 2 * len(self._pilots):
                return  # it had got no further than its pilots
            self._size = max(usual) if self._budget < math.inf else self._size
            kept = [_without(params, name) for params in kept if params[name] == self._size]
        n_before = len(self._proposer.points)
        self._unscreened.extend(n for n in map(self._proposer.adopt, kept) if n >= n_before)
        if self._budget < math.inf:
            self._n_proposals += len(self._proposer.points) - n_before

    def _number(self, params: Params) -> int:
        if (key := self._space.key(params)) not in self._numbers:
            self._numbers[key] = len(self.settings)
            self.settings.append(params)
        return self._numbers[key]

    def _at_sizes(self, params: Params, size: float, shares: tuple[float, ...]) -> list[int]:
        if self._sizes is None:
            return [self._number(params)]
        name = self._sizes.name
        return [self._number({**params, name: each}) for each in self._sizes.up_to(size, shares)]

    def _new_point(self) -> int | None:
        """Have a point proposed. The first has the model's own values, where the space allows."""
        proposer = self._proposer
        if len(proposer.points) >= self._n_proposals:
            return None
        if not proposer.points:
            point = proposer.propose(self._defaults)
        else:  # every third looks afield, and the others near the best so far
            point = proposer.refine() if len(proposer.points) % 3 else proposer.propose()
        if point is None:
            self._n_proposals = len(proposer.points)
        return point

    def _pilot(self, sizes: Sizes) -> Ask | None:
        if (point := self._new_point()) is None:
            return None
        self._unscreened.append(point)
        size = sizes.largest * _PILOT_SIZE
        self._pilots += self._at_sizes(self._proposer.points[point], size, (1,))
        return Ask(self._pilots[-1:], range(1))

    def _choose_size(self, sizes: Sizes, standing: Standing) -> bool:
        """Set the size at which proposals are tried, once enough pilots have shown their cost."""
        timed = [n for n in self._pilots if n < len(standing.finished) and standing.finished[n, 0]]
        if self._budget == math.inf:
            self._size = sizes.largest * (_SIZE_WITHOUT_BUDGET if self._n_proposals > 1 else 1)
        elif timed and 2 * len(timed) >= len(self._pilots):
            costs = [self._cost_of_one(number, standing) for number in timed]
            cost = max(costs) if self._averages else np.median(costs)
            allowed = self._budget * standing.n_slots / _FITS_IN_BUDGET / self._rungs[0]
            self._size = max(allowed / cost, sizes.largest * _PILOT_SIZE / 4)
            if self._averages:
                self._size = max(self._size, min(_FEWEST_AVERAGED, 4 * self._size))
        if self._size * _LEAST_GROWTH > sizes.largest:
            self._size = sizes.largest
        return bool(self._size)

    def _cost_of_one(self, candidate: int, standing: Standing) -> float:
        """Give the seconds of one tree or round of a candidate that is the largest of its fit."""
        assert self._sizes is not None
        seconds = np.median(standing.seconds[candidate, standing.finished[candidate]])
        return max(float(seconds), 1e-6) / self.settings[candidate][self._sizes.name]

    def _screen(self) -> Ask | None:
        point = self._unscreened.popleft() if self._unscreened else self._new_point()
        if point is None:
            return None
        candidates = self._at_sizes(self._proposer.points[point], self._size, _SCREENED_SIZES)
        self._proposals.append(_Proposal(point, candidates))
        return Ask(candidates, range(self._rungs[0]))

    def _pass_undefined_splits(self, standing: Standing) -> None:
        """Screen on more splits, if the metric has no value on those of the first rung."""
        first = slice(self._rungs[0])
        is_tried = standing.finished[:, first].any(axis=0).all()
        if is_tried and not standing.counted[first].any() and len(self._rungs) > 1:
            del self._rungs[0]
            self._proposals = [_Proposal(each.point, each.candidates) for each in self._proposals]
            self._ready += (Ask(each.candidates, range(self._rungs[0])) for each in self._proposals)

    def _judge(self, standing: Standing) -> None:
        """Rate the proposals that have reached their rung, and tell optuna of the new ones."""
        for each in self._proposals:
            rows, splits = each.candidates, slice(self._rungs[each.rung])
            is_waiting = len(each.promises) <= each.rung and max(rows) < len(standing.finished)
            if not (is_waiting and standing.finished[rows, splits].all()):
                continue
            counted = standing.gains[rows, splits][:, standing.counted[splits]]
            gains = counted.mean(axis=1) if counted.size else np.full(len(rows), np.nan)
            gains = np.nan_to_num(gains, nan=-np.inf, neginf=-np.inf)
            each.best, promise = rows[int(gains.argmax())], float(gains.max())
            if self._sizes is not None:
                sizes = [self.settings[row][self._sizes.name] for row in rows]
                promise = self._sizes.promise(sizes, gains)
            each.promises.append(promise)
            if promise == -np.inf and each.rung:  # others may have been dropped for its sake
                for other in self._proposals:
                    other.is_dropped = False
            if not each.rung:
                self._proposer.tell(each.point, promise)

    def _ranked(self, rung: int) -> list[_Proposal]:
        reached = [each for each in self._proposals if len(each.promises) > rung]
        sound = (each for each in reached if each.promises[-1] > -np.inf)
        return sorted(sound, key=lambda each: -each.promises[rung])

    def _promote(self, standing: Standing) -> Ask | None:
        """Give more splits to a proposal that is among the best of its rung."""
        for rung in reversed(range(len(self._rungs) - 1)):
            ranked, splits = self._ranked(rung), range(self._rungs[rung])
            fewest = max(_FINALISTS - rung, 1)
            for each in ranked[: max(int(len(ranked) * _PROMOTED_SHARE), fewest)]:
                if each.rung > rung or each.is_dropped:
                    continue
                if gap := ranked[0].promises[rung] - each.promises[rung]:
                    (error,) = standing.errors([each.best], ranked[0].best, splits).of_gaps
                    each.is_dropped = gap > _ERRORS_BEHIND * error
                if not each.is_dropped:
                    each.rung += 1
                    return Ask(each.candidates, range(splits.stop, self._rungs[rung + 1]))
        return None

    def _finalist(self) -> _Proposal | None:
        """Find the best proposal that has had no final fit, if a larger size could help."""
        if self._sizes is None or self._size >= self._sizes.largest:
            return None
        for rung in reversed(range(len(self._rungs))):
            for each in self._ranked(rung):
                if not each.has_final:
                    return each
        return None

    def _time_of_final(self, finalist: _Proposal, standing: Standing) -> tuple[float, float]:
        """Estimate the seconds until a final fit would begin, and those for each tree or round."""
        known = [number for number in self._finals if number < len(standing.finished)]
        n_ahead = self._n_splits * len(self._finals) - standing.finished[known].sum()
        n_waves = math.ceil((n_ahead + self._n_splits) / standing.n_slots)
        cost = _MARGIN * self._cost_of_one(finalist.candidates[-1], standing)
        return cost * self._size, cost * n_waves

    def _seconds_for_final(self, standing: Standing) -> float:
        if self._sizes is None or (finalist := self._finalist()) is None:
            return 0.0
        wait, each = self._time_of_final(finalist, standing)
        # The next chance to ask comes only after another such wait.
        return min(2 * wait + each * self._sizes.largest, _FINAL_SHARE * self._budget)

    def _final(self, standing: Standing) -> Ask | None:
        """Ask for the best proposal on every split, as large as the time allows."""
        sizes, finalist = self._sizes, self._finalist()
        if sizes is None or finalist is None or (self._finals and self._budget == math.inf):
            return None
        wait, each = self._time_of_final(finalist, standing)
        size = min(sizes.largest, (standing.seconds_left - wait) / each)
        before = [self.settings[number][sizes.name] for number in self._finals]
        if size < max([self._size * _LEAST_GROWTH, *(each / _LEAST_GROWTH for each in before)]):
            return None
        finalist.has_final = True
        params = sizes.carried(self.settings[finalist.best], sizes.nearest(size))
        candidates = self._at_sizes(params, size, (1,) if self._averages else _FINAL_SIZES)
        self._finals.append(candidates[-1])
        return Ask(candidates, range(self._n_splits))


def _without(params: Params, name: str) -> Params:
    return {key: value for key, value in params.items() if key != name}

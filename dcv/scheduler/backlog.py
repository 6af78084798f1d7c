"""The trials still to run, and which of them a free core should take next."""

import heapq
import itertools
import math
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dcv.core.outcomes import Status
from dcv.scheduler.costs import Costs
from dcv.worker.batch import Piece, Worked
from dcv.worker.plan import Plan

_NOT_BEGUN, _NOT_MEASURED = math.inf, 1e12
_SMALLEST_THEFT_SECONDS = 0.25
_MOST_DEALT = 128  # trials for one slot


@dataclass(frozen=True)
class Lot:
    """Trials that wait, or run, together."""

    piece: Piece
    group: int
    losses: int = 0  # how often a worker has died while it held them

    def with_(self, **changes: object) -> "Lot":
        return replace(self, piece=replace(self.piece, **changes))  # type: ignore[arg-type]


@dataclass(eq=False)
class Ticket:
    """One task's worth of lots."""

    slot: Any
    lots: list[Lot] = field(default_factory=list)
    seconds: float = 0.0  # expected; infinite before anything has been measured
    patience: float = math.inf  # after these seconds, what has not begun comes back
    issued: float = field(default_factory=time.monotonic)


class Backlog:
    """Hands out the costliest trials first, in batches of a given expected duration.

    A slot that takes part of a group on one split claims the rest, since its worker then holds
    the fitted first steps. An idle slot takes from a claim only when that beats waiting.
    """

    def __init__(self, plans: Sequence[Plan], statuses: Sequence[np.ndarray]) -> None:
        self.costs = Costs()
        self.n_left = 0  # leaves times splits
        self._plans = plans
        self._heap: list[tuple[float, tuple[int, ...], Lot]] = []
        self._claims: dict[Hashable, tuple[Lot, float]] = {}
        self._tie_breaks = itertools.count()
        groups = itertools.count()
        for number, (plan, status) in enumerate(zip(plans, statuses, strict=True)):
            is_fresh = not status.any()
            for leaves in plan.groups:
                lot = Lot(Piece(number, tuple(leaves), range(status.shape[1])), next(groups))
                rest = [lot] if is_fresh else self._unfinished(lot, status[self._rows(lot)])
                for each in rest:
                    self._add(each)

    def seconds_left(self, guess: float = 0.0) -> float:
        """On one core. `guess` is the cost of a trial while none has been measured."""
        return self.n_left * (self.costs.mean if self.costs.are_known else guess)

    def take(
        self, slot: Hashable, seconds: float, only_claimed: bool = False, in_order: bool = False
    ) -> Ticket | None:
        """`in_order` ends one group before the next, which is as good for a single slot."""
        ticket = Ticket(slot)
        while ticket.seconds < seconds:
            has_work = slot in self._claims or (self._heap and not only_claimed)
            if not has_work and (ticket.lots or only_claimed or not self._steal(slot)):
                break
            room = seconds - ticket.seconds
            if slot in self._claims:
                has_room = self._from_claim(ticket, room)
            else:
                has_room = self._from_heap(ticket, room, in_order)
            if not has_room:
                break
        self.n_left -= sum(map(_size, ticket.lots))
        return ticket if ticket.lots else None

    def deal(self, slots: Sequence[Hashable], are_short: bool) -> list[Ticket]:
        """Before any cost is known, the same trials for each slot, on splits of its own.

        A small job then takes one round trip. In a long one, most of them come back untouched.
        Where splits are too few for that, one slot might be left with all the slow fits, so
        those are dealt only if they are expected to be short.
        """
        tickets = [Ticket(slot, seconds=math.inf) for slot in slots]
        # There and back, since splits often grow from first to last.
        turns, room = itertools.cycle([*tickets, *tickets[::-1]]), _MOST_DEALT * len(slots)
        while self._heap and slots:
            lot = self._heap[0][2]
            piece = lot.piece
            at_once = self._plans[piece.plan].leaves[piece.leaves[0]].splits_at_once
            n_blocks = min(math.ceil(len(piece.splits) / at_once), room // len(piece.leaves))
            if n_blocks < (1 if are_short and len(piece.leaves) == 1 else len(slots)):
                break
            heapq.heappop(self._heap)
            room -= n_blocks * len(piece.leaves)
            splits = piece.splits[: n_blocks * at_once]
            step = at_once * math.ceil(n_blocks / (8 * len(slots)))
            starts = range(0, len(splits), step)
            for ticket, (*run,) in itertools.groupby(starts, lambda _: next(turns)):
                ticket.lots.append(lot.with_(splits=splits[run[0] : run[-1] + step]))
                self.n_left -= _size(ticket.lots[-1])
            if rest := piece.splits[len(splits) :]:
                self._push(lot.with_(splits=rest))
        return [ticket for ticket in tickets if ticket.lots]

    def settle(self, ticket: Ticket, results: Sequence[Worked]) -> None:
        """Learn from what a task did, and put what it left at the front."""
        for lot, worked in itertools.zip_longest(ticket.lots, results):
            if worked is None:
                self._add(lot)
                continue
            self.costs.learn(lot.piece, lot.group, worked)
            if not worked.outcomes.finished.all():
                for rest in self._unfinished(lot, worked.outcomes.status):
                    self._give_back(ticket.slot, rest)

    def settle_lost(self, ticket: Ticket) -> None:
        for lot in ticket.lots:
            self._add(replace(lot, losses=lot.losses + 1))

    def release(self, slot: Hashable) -> None:
        if slot in self._claims:
            self._push(self._claims.pop(slot)[0])

    def _from_heap(self, ticket: Ticket, seconds: float, in_order: bool) -> bool:
        lot = self._costliest()
        piece = lot.piece
        at_once = self._plans[piece.plan].leaves[piece.leaves[0]].splits_at_once
        each = self._cost_of_split(lot)
        is_too_much = each * at_once > seconds
        if is_too_much and ticket.lots:
            return False
        heapq.heappop(self._heap)
        n_splits = at_once
        if not is_too_much and self.costs.is_measured(piece.plan, piece.leaves[0]):
            n_splits *= int(seconds / max(each * at_once, 1e-6))
        taken = lot.with_(splits=piece.splits[:n_splits])
        if len(piece.splits) > n_splits:
            self._push(lot.with_(splits=piece.splits[n_splits:]), _NOT_BEGUN if in_order else None)
        if is_too_much and len(piece.leaves) > 1:
            self._claims[ticket.slot] = (taken, time.monotonic())
        else:
            ticket.lots.append(taken)
            ticket.seconds += each * len(taken.piece.splits)
        return True

    def _from_claim(self, ticket: Ticket, seconds: float) -> bool:
        lot, since = self._claims.pop(ticket.slot)
        leaves = lot.piece.leaves
        running = np.cumsum(self.costs.of_leaves(lot.piece.plan, leaves[:256]))
        count = max(1, int(running.searchsorted(seconds)))
        ticket.lots.append(lot.with_(leaves=leaves[:count]))
        ticket.seconds += float(running[count - 1])
        if count < len(leaves):
            self._claims[ticket.slot] = (lot.with_(leaves=leaves[count:]), since)
        return count == len(leaves)

    def _steal(self, thief: Hashable) -> bool:
        def gain(slot: Hashable) -> float:
            lot, since = self._claims[slot]
            if not self.costs.are_known:
                return time.monotonic() - since - _SMALLEST_THEFT_SECONDS
            own = self.costs.of_leaves(lot.piece.plan, lot.piece.leaves)
            return sum(own) - self.costs.of_shared_steps(lot.group)

        victim = max(self._claims, key=gain, default=None)
        if victim is None or gain(victim) < _SMALLEST_THEFT_SECONDS:
            return False
        lot, since = self._claims.pop(victim)
        half = len(lot.piece.leaves) // 2
        if half:
            self._claims[victim] = (lot.with_(leaves=lot.piece.leaves[:half]), since)
        self._claims[thief] = (lot.with_(leaves=lot.piece.leaves[half:]), since)
        return True

    def _give_back(self, slot: Hashable, lot: Lot) -> None:
        piece = lot.piece
        claimed, since = self._claims.get(slot, (lot.with_(leaves=()), time.monotonic()))
        same_rows = (claimed.group, claimed.piece.splits) == (lot.group, piece.splits)
        if same_rows and len(piece.splits) == 1:
            self._claims[slot] = (lot.with_(leaves=piece.leaves + claimed.piece.leaves), since)
            self.n_left += _size(lot)
        else:
            self._add(lot)

    def _costliest(self) -> Lot:
        # A lot's priority falls once it is measured; that is noticed when it comes to the top.
        while True:
            stored, tie_break, lot = self._heap[0]
            if stored != -_NOT_MEASURED or (priority := self._priority(lot)) == _NOT_MEASURED:
                return lot
            heapq.heapreplace(self._heap, (-priority, tie_break, lot))

    def _priority(self, lot: Lot) -> float:
        is_measured = self.costs.is_measured(lot.piece.plan, lot.piece.leaves[0])
        return self._cost_of_split(lot) if is_measured else _NOT_MEASURED

    def _cost_of_split(self, lot: Lot) -> float:
        own = self.costs.of_leaves(lot.piece.plan, lot.piece.leaves)
        return sum(own) + self.costs.of_shared_steps(lot.group)

    def _add(self, lot: Lot) -> None:
        self.n_left += _size(lot)
        self._push(lot, _NOT_BEGUN)

    def _push(self, lot: Lot, priority: float | None = None) -> None:
        priority = self._priority(lot) if priority is None else priority
        order = (lot.group, lot.piece.splits.start, next(self._tie_breaks))
        heapq.heappush(self._heap, (-priority, order, lot))

    def _rows(self, lot: Lot) -> list[int]:
        return lot.piece.candidates(self._plans[lot.piece.plan])

    def _unfinished(self, lot: Lot, status: np.ndarray) -> Iterator[Lot]:
        """What is left of a lot: a new one for each run of splits that lack the same trials."""
        leaves = self._plans[lot.piece.plan].leaves
        status = np.minimum(status, Status.OK)
        changes = np.flatnonzero((status[:, 1:] != status[:, :-1]).any(axis=0)) + 1
        for start, stop in itertools.pairwise([0, *changes.tolist(), status.shape[1]]):
            state = dict(zip(self._rows(lot), status[:, start].tolist(), strict=True))
            left = []
            for leaf in lot.piece.leaves:
                members = leaves[leaf].candidates
                if all(state[member] == Status.PENDING for member in members):
                    left.append(leaf)
                else:
                    left += [member for member in members if state[member] != Status.OK]
            if left:
                yield lot.with_(leaves=tuple(left), splits=lot.piece.splits[start:stop])


def _size(lot: Lot) -> int:
    return len(lot.piece.leaves) * len(lot.piece.splits)

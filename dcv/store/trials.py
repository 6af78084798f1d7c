"""Writes outcomes under their keys, and finds them again for any request that asks the same."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from dcv.core.outcomes import Failure, Outcomes, ShortcutUse, Status, Warned
from dcv.store.encoding import Encoder, decode
from dcv.store.journal import Journal
from dcv.store.keys import Keys
from dcv.worker.scoring import Responses

_RECORDS = (Failure, Keys, Responses, ShortcutUse, Warned)
_ARRAYS = ("status", "fit_time", "score_time", "shared", "transient")
RowsByKey = Callable[[], dict[str, list[int]]]
FROM_STORE = ShortcutUse("the store")


class Trials:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._keys: dict[str, Keys] = {}
        self._requests_with: dict[str, list[str]] = defaultdict(list)
        self._n_indexed = 0
        for name in journal.subjects("request"):
            self._keys[name] = decode(next(journal.read("request", name)), _RECORDS)

    def _others(self, name: str) -> list[str]:
        """The other requests that may hold some of its trials."""
        if len(self._keys) == 1:
            return []
        for other, keys in islice(self._keys.items(), self._n_indexed, None):
            for key in {*keys.candidates, *(key for key, _, _ in keys.splits)}:
                self._requests_with[key].append(other)
        self._n_indexed = len(self._keys)
        keys = self._keys[name]
        sides = [
            [self._requests_with[key] for key in dict.fromkeys(side)]
            for side in (keys.candidates, (key for key, _, _ in keys.splits))
        ]
        # Nested searches all share their candidates, and a search's rounds their splits.
        rarer = min(sides, key=lambda side: sum(map(len, side)))
        candidates = set(keys.candidates)
        return [
            other
            for other in dict.fromkeys(chain(*rarer))
            if other != name and not candidates.isdisjoint(self._keys[other].candidates)
        ]

    def register(self, keys: Keys) -> str:
        """The name under which this request's outcomes are written."""
        body = Encoder(_RECORDS)(keys)
        name = hashlib.sha256(json.dumps(body).encode()).hexdigest()[:24]
        if name not in self._keys:
            self.journal.append("request", name, body)
            self._keys[name] = keys
        return name

    def write(self, name: str, rows: Sequence[int], first_column: int, table: Outcomes) -> None:
        if table.finished.any():
            encode = Encoder(_RECORDS)
            body = encode({"rows": list(rows), "first_column": first_column, **_fields(table)})
            self.journal.append("trials", name, {**body, "is_whole": not encode.is_lossy})

    def resume(self, name: str, into: Outcomes) -> None:
        """Fill in every trial that need not run again."""
        self._recall(name, into, is_resuming=True)
        if n_found := int(into.finished.sum()):
            into.shortcuts, into.n_fits = Counter({FROM_STORE: n_found}), 0

    def read(self, name: str) -> Outcomes | None:
        """The outcomes of a request, as far as it got."""
        if name not in self._keys:
            return None
        outcomes = Outcomes(*self._keys[name].shape)
        self._recall(name, outcomes, is_resuming=False)
        return outcomes

    def _recall(self, name: str, into: Outcomes, is_resuming: bool) -> None:
        wanted = self._keys[name]
        rows_of = cache(partial(_rows_by_key, wanted.candidates))
        self._copy(name, wanted, into, rows_of if is_resuming else None)
        for other in () if into.finished.all() else self._others(name):
            self._copy(other, wanted, into, rows_of)

    def _copy(self, name: str, wanted: Keys, into: Outcomes, rows_of: RowsByKey | None) -> None:
        """Without `rows_of`, the request is read as it was written, fit to be reused or not."""
        stored = self._keys[name]
        is_same_split = _same_splits(stored, wanted)
        if not is_same_split.any() or wanted.responses not in (None, stored.responses):
            return
        # Latest first: where a trial ran again, the later outcome is the one that was used.
        for body in reversed(list(self.journal.read("trials", name))):
            rows = body.pop("rows")
            if rows_of is None:
                theirs, ours = np.arange(len(rows)), np.array(rows)
            else:
                theirs, ours = _matches([stored.candidates[row] for row in rows], rows_of())
                if not (len(ours) and body["is_whole"]):
                    continue
            table = _outcomes(decode(body, _RECORDS))
            if wanted.responses is None and rows_of:
                table.kept.pop("responses", None)
            columns = slice(body["first_column"], body["first_column"] + table.shape[1])
            usable = _reusable(table, stored, wanted) if rows_of else table.finished
            shift = columns.start + stored.first_split - wanted.first_split
            into.copy_missing(table, usable & is_same_split[columns], theirs, ours, shift)


def _rows_by_key(keys: Sequence[str]) -> dict[str, list[int]]:
    rows_of = defaultdict(list)
    for row, key in enumerate(keys):
        rows_of[key].append(row)
    return rows_of


def _matches(keys: Sequence[str], rows_of: dict[str, list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Places among the keys, and the rows that have the same key."""
    found = [rows_of.get(key, ()) for key in keys]
    places = np.arange(len(keys)).repeat(list(map(len, found)))
    return places, np.fromiter(chain.from_iterable(found), int)


def _same_splits(stored: Keys, wanted: Keys) -> np.ndarray:
    """For each stored split, whether the request has it too, under the same number."""
    runs_of = defaultdict(list)
    for key, start, stop in wanted.splits:
        runs_of[key].append((start, stop))
    is_same = np.zeros(stored.shape[1], bool)
    for key, start, stop in stored.splits:
        for low, high in ((max(start, a), min(stop, b)) for a, b in runs_of.get(key, ())):
            is_same[low - stored.first_split : max(low, high) - stored.first_split] = True
    return is_same


def _reusable(table: Outcomes, stored: Keys, wanted: Keys) -> np.ndarray:
    usable = table.finished & (stored.seed == wanted.seed or not table.drew_random_numbers)
    if wanted.timeout is None or wanted.timeout > (stored.timeout or 0):
        usable &= table.status != Status.TIMEOUT
    for failure, cells in table.failures.items():
        if "memory" in failure.message:  # a crash has no exception, only the sandbox's words
            where = tuple(np.transpose(cells))
            usable[where] &= table.status[where] != Status.CRASHED
    return usable & ~table.transient


def _fields(table: Outcomes) -> dict[str, Any]:
    return {
        **{name: getattr(table, name) for name in _ARRAYS},
        "scores": [[part, name, scores] for (part, name), scores in table.scores.items()],
        "fractional": sorted(table.fractional),
        "kept": {what: kept for what, kept in table.kept.items() if what != "model"},
        "failures": [[failure, np.array(cells)] for failure, cells in table.failures.items()],
        "warnings": [[r, replace(w, warning=None), n] for (r, w), n in table.warnings.items()],
        "shortcuts": [[use, count] for use, count in table.shortcuts.items()],
        "n_fits": table.n_fits,
        "drew_random_numbers": table.drew_random_numbers,
    }


def _outcomes(fields: dict[str, Any]) -> Outcomes:
    table = Outcomes(*fields["status"].shape)
    for name in (*_ARRAYS, "kept", "n_fits", "drew_random_numbers"):
        setattr(table, name, fields.get(name, getattr(table, name)))
    table.scores = {(part, name): scores for part, name, scores in fields["scores"]}
    table.fractional = set(fields["fractional"])
    table.failures = {
        failure: [(row, column) for row, column in cells.tolist()]
        for failure, cells in fields["failures"]
    }
    table.warnings = Counter({(row, warned): n for row, warned, n in fields["warnings"]})
    table.shortcuts = Counter(dict(fields["shortcuts"]))
    return table

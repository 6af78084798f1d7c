"""Writes outcomes under their keys, and finds them again for any request that asks the same.

Trials that ran the user's own code have an *origin*: the key of that code, and the call that ran
it. The trials of one origin are checked together, and go stale together.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from dcv.core.outcomes import ON_ALL_ROWS, Failure, Outcomes, ShortcutUse, Status, Warned
from dcv.store.encoding import Encoder, decode
from dcv.store.journal import Journal
from dcv.store.keys import Keys
from dcv.store.samples import SampleBlock, fill_samples, sample_blocks
from dcv.worker.sample import SampledRows
from dcv.worker.scoring import Responses

_RECORDS = {
    "Failure": Failure,
    "Keys": Keys,
    "Responses": Responses,
    "SampleBlock": SampleBlock,
    "SampledRows": SampledRows,
    "ShortcutUse": ShortcutUse,
    "Warned": Warned,
}
_ARRAYS = ("status", "fit_time", "score_time", "shared", "transient")
FROM_STORE = ShortcutUse("the store")


class Trials:
    """The trials in a journal. A request goes by the name that `register` gives it."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.rejected: set[str | None] = {None}  # origins that this call must not use
        self._call = f"{journal.size_when_opened:012x}"  # a later call's sorts after it
        self._parsed_keys: dict[str, Keys] = journal.memo.setdefault("keys", {})

    def register(self, keys: Keys) -> str:
        """Write a request's keys unless they are there, and give its name."""
        body = Encoder(_RECORDS)(keys)
        name = hashlib.sha256(json.dumps(body).encode()).hexdigest()[:24]
        if self._keys(name) is None:
            self.journal.append("request", name, body)
            self._parsed_keys[name] = keys
        return name

    def write(self, name: str, rows: Sequence[int], first_column: int, table: Outcomes) -> None:
        if table.finished.any():
            # By these marks, the trials of other seeds are passed over without being parsed.
            mark = "seeded" if table.drew_random_numbers else "seedless"
            if not self.journal.has(mark, name):
                self.journal.append(mark, name, None)
            encode = Encoder(_RECORDS)
            body = encode({"rows": list(rows), "first_column": first_column, **_fields(table)})
            body |= {"is_whole": not encode.is_lossy, "call": self._call}
            self.journal.append("trials", name, body)

    def resume(self, name: str) -> Outcomes:
        """Find every trial of a request that need not run again, but for a check.

        `kept["origin"]` holds the origins of those that need the check, if there are any.
        """
        return as_resumed(self._gather(name, self._parsed_keys[name], is_resuming=True))

    def same_fits(self, name: str) -> Outcomes:
        """Find trials that differ from a request's only in the scores of their kept responses."""
        return self._gather(name, self._parsed_keys[name].of_fits(), is_resuming=True)

    def read(self, name: str) -> Outcomes | None:
        """Give the outcomes of a request as far as it got, passing errors included."""
        keys = self._keys(name)
        return None if keys is None else self._gather(name, keys, is_resuming=False)

    def reject(self, origin: str, for_good: bool) -> None:
        """Keep an origin's trials from this call, and from all later ones if they are stale."""
        self.rejected.add(origin)
        if for_good:
            self.journal.append("origin", origin, None)

    def merge(self, origins: Iterable[str]) -> None:
        """Join origins that this call found sound, and its own, so one check will serve them."""
        by_code: dict[str, set[str]] = defaultdict(set)
        for origin in origins:
            by_code[code_of(origin)] |= {origin, f"{code_of(origin)}_{self._call}"}
        for first, *later in map(sorted, by_code.values()):
            for origin in later:
                self.journal.append("origin", origin, first)

    def _origin(self, code: str, call: str) -> str | None:
        """Give None for stale trials, and an empty text for those that need no check."""
        origin: str | None = f"{code}_{call}" if code and call != self._call else ""
        while origin and self.journal.has("origin", origin):
            origin = next(self.journal.read("origin", origin), None)
        return origin

    def _keys(self, name: str) -> Keys | None:
        if name not in self._parsed_keys:
            for body in self.journal.read("request", name):
                self._parsed_keys[name] = decode(body, _RECORDS)
        return self._parsed_keys.get(name)

    def _sources(self, name: str, wanted: Keys) -> Iterator[tuple[str, Keys]]:
        """Yield the request itself, and then the others that may hold some of its trials."""
        by_fit = wanted.are_of_fits
        if not by_fit:
            yield name, wanted
        memo, has = self.journal.memo, self.journal.has
        requests_with = memo.setdefault("requests with key", defaultdict(list))
        for other in self.journal.subjects("request")[memo.get("requests indexed", 0) :]:
            if keys := self._keys(other):
                for key in {*keys.candidates, *keys.fits, *(key for key, _, _ in keys.splits)}:
                    requests_with[key].append(other)
            memo["requests indexed"] = memo.get("requests indexed", 0) + 1
        sides = [
            [requests_with[key] for key in dict.fromkeys(side)]
            for side in (wanted.candidates, (key for key, _, _ in wanted.splits))
        ]
        # Nested searches all share their candidates, and a search's rounds their splits.
        rarer = min(sides, key=lambda side: sum(map(len, side)))
        candidates = set(wanted.candidates)
        # A later study of the same fits may have kept more of their responses.
        for other in list(dict.fromkeys(chain(*rarer)))[:: -1 if by_fit else 1]:
            keys = self._parsed_keys[other].of_fits() if by_fit else self._parsed_keys[other]
            if keys.seed != wanted.seed and has("seeded", other) and not has("seedless", other):
                continue
            has_responses = wanted.responses in (None, keys.responses)
            if other != name and has_responses and not candidates.isdisjoint(keys.candidates):
                yield other, keys

    def _gather(self, name: str, wanted: Keys, is_resuming: bool) -> Outcomes:
        into, rows_of = Outcomes(*wanted.shape), defaultdict(list)
        for row, key in enumerate(wanted.candidates):
            rows_of[key].append(row)
        for source, stored in self._sources(name, wanted):
            is_same_split = _same_splits(stored, wanted)
            if not is_same_split.any():
                continue
            is_as_written = source == name and not is_resuming
            # Where a trial ran again, the later outcome is the one that was used.
            for body in self.journal.read("trials", source, latest_first=True):
                rows = body.pop("rows")
                if is_as_written:
                    theirs, ours = np.arange(len(rows)), np.array(rows)
                else:
                    theirs, ours = _matches([stored.candidates[row] for row in rows], rows_of)
                    if not (len(ours) and body["is_whole"]):
                        continue
                table = _outcomes(decode(body, _RECORDS))
                if stored.are_of_fits:
                    _drop_scores(table, stored.rescorable)
                if wanted.responses is None and not is_as_written:
                    table.kept.pop("responses", None)
                    table.kept.pop(ON_ALL_ROWS, None)
                columns = slice(body["first_column"], body["first_column"] + table.shape[1])
                usable = table.finished if is_as_written else _reusable(table, stored, wanted)
                if stored.code:
                    origins = [self._origin(stored.code[row], body["call"]) for row in rows]
                    usable[[origin in self.rejected for origin in origins]] = False
                    if is_resuming:
                        table.kept_table("origin").T[:] = origins
                shift = columns.start + stored.first_split - wanted.first_split
                into.copy_missing(table, usable & is_same_split[columns], theirs, ours, shift)
                if into.finished.all():
                    return into
        return into


def as_resumed(table: Outcomes) -> Outcomes:
    """Count a table's trials as taken from the store, at no cost."""
    table.shortcuts, table.n_fits = +Counter({FROM_STORE: int(table.finished.sum())}), 0
    return table


def _drop_scores(table: Outcomes, names: Sequence[str]) -> None:
    table.scores = {key: scores for key, scores in table.scores.items() if key[1] not in names}
    table.failures = {
        key: cells for key, cells in table.failures.items() if key.metric not in names
    }
    table.kept.pop("sample", None)


def code_of(origin: str) -> str:
    return origin.partition("_")[0]


def _matches(keys: Sequence[str], rows_of: Mapping[str, list[int]]) -> tuple[Any, Any]:
    """Pair places among the keys with the rows that have the same key."""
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
    return usable & ~may_pass(table)


def may_pass(table: Outcomes) -> np.ndarray:
    """Mark the trials whose errors say more about the machine than about the model."""
    lacked_memory = np.zeros(table.shape, bool)
    for failure, cells in table.failures.items():
        if "memory" in failure.message:  # a crash has no exception, only the sandbox's words
            lacked_memory[tuple(np.transpose(cells))] = True
    return table.transient | (lacked_memory & (table.status == Status.CRASHED))


def _fields(table: Outcomes) -> dict[str, Any]:
    return {
        **{name: getattr(table, name) for name in _ARRAYS},
        "scores": [[part, name, scores] for (part, name), scores in table.scores.items()],
        "fractional": sorted(table.fractional),
        "kept": {
            what: kept for what, kept in table.kept.items() if what not in ("model", "sample")
        },
        "samples": sample_blocks(table.kept["sample"]) if "sample" in table.kept else [],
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
    if blocks := fields.get("samples"):
        fill_samples(table.kept_table("sample"), blocks)
    table.fractional = set(fields["fractional"])
    table.failures = {
        failure: [(row, column) for row, column in cells.tolist()]
        for failure, cells in fields["failures"]
    }
    table.warnings = Counter({(row, warned): n for row, warned, n in fields["warnings"]})
    table.shortcuts = Counter(dict(fields["shortcuts"]))
    return table

"""What became of trials: a table of candidates by splits, kept in arrays."""

import traceback
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np

# The rows that a fitted model is scored on: held out, trained on, or the whole table.
Part = Literal["test", "train", "all"]

# The scorer that measures permutation importance. Its numbers are named after it, and no metrics.
IMPORTANCE = "permutation importance"
# What a bootstrap's first replicates keep of their probabilities on all rows, and how many do.
ON_ALL_ROWS, MOST_KEPT_ON_ALL_ROWS = "probabilities on all rows", 200


class Status(IntEnum):
    PENDING = 0
    DECLINED = 1  # still to run, and without the shortcut that was tried
    OK = 2
    FAILED = 3
    CRASHED = 4
    TIMEOUT = 5


def is_transient(error: BaseException) -> bool:
    """Whether an error, or its direct cause, is of a type that may pass with no change of code."""
    kinds = (MemoryError, OSError, ImportError)
    return isinstance(error, kinds) or isinstance(error.__cause__, kinds)


@dataclass(frozen=True)
class Failure:
    """One way in which trials went wrong; `metric` is None when the fit did."""

    message: str
    traceback: str
    metric: str | None = None
    transient: bool = False
    had_model: bool = False  # the scorer called the model itself, so either may be at fault

    @classmethod
    def of(cls, error: BaseException, metric: str | None = None) -> "Failure":
        text = "".join(traceback.format_exception(error))
        return cls(f"{type(error).__name__}: {error}", text, metric, is_transient(error))


@dataclass(frozen=True)
class Warned:
    category: str
    text: str
    filename: str
    lineno: int
    warning: Warning | None = field(default=None, compare=False)


class ShortcutUse(NamedTuple):
    shortcut: str
    declined_because: str | None = None


class Outcomes:
    """Every array has a row for each candidate and a column for each split."""

    def __init__(self, n_candidates: int, n_splits: int) -> None:
        self.shape = (n_candidates, n_splits)
        self.status = np.zeros(self.shape, np.int8)
        self.fit_time = np.zeros(self.shape)
        self.score_time = np.zeros(self.shape)
        self.shared = np.zeros(self.shape, bool)  # part of the fit also served other trials
        self.transient = np.zeros(self.shape, bool)  # met an error that may pass; never resumed
        self.scores: dict[tuple[Part, str], np.ndarray] = {}
        self.fractional: set[str] = set()  # the other metrics gave integers only
        self.kept: dict[str, np.ndarray] = {}  # models, responses or statistics, as objects
        self.failures: dict[Failure, list[tuple[int, int]]] = {}
        self.warnings: Counter[tuple[int, Warned]] = Counter()
        self.shortcuts: Counter[ShortcutUse] = Counter()  # counts trials
        self.n_fits = 0
        self.drew_random_numbers = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Results that were pickled before `transient` existed must still open.
        vars(self).update({"transient": np.zeros(state["shape"], bool), **state})

    @property
    def finished(self) -> np.ndarray:
        return self.status >= Status.OK

    def metric_names(self) -> list[str]:
        return [name for part, name in self.scores if part == "test" and IMPORTANCE not in name]

    def score_table(self, part: Part, metric: str) -> np.ndarray:
        if (part, metric) not in self.scores:
            self.scores[part, metric] = np.full(self.shape, np.nan)
        return self.scores[part, metric]

    def kept_table(self, what: str) -> np.ndarray:
        if what not in self.kept:
            self.kept[what] = np.empty(self.shape, object)
        return self.kept[what]

    def add_failure(self, failure: Failure, candidate: int, split: int) -> None:
        self.failures.setdefault(failure, []).append((candidate, split))
        self.transient[candidate, split] |= failure.transient

    def copy_missing(
        self, other: "Outcomes", cells: np.ndarray, theirs: np.ndarray, ours: np.ndarray, shift: int
    ) -> None:
        """Copy the marked cells of `other` that are unfinished here.

        Its rows `theirs` are `ours` here, and its columns lie `shift` further on here.
        """
        pair, column = np.nonzero(cells[theirs])
        is_missing = self.status[ours[pair], column + shift] < Status.OK
        pair, column = pair[is_missing], column[is_missing]
        if not len(pair):
            return
        source, target = (theirs[pair], column), (ours[pair], column + shift)
        self._copy_arrays(other, source, target)
        copied = np.zeros((len(theirs), other.shape[1]), bool)
        copied[pair, column] = True
        pairs_of = defaultdict(list)
        for number, row in enumerate(theirs.tolist() if other.failures or other.warnings else ()):
            pairs_of[row].append(number)
        for failure, places in other.failures.items():
            for at, number in ((at, n) for row, at in places for n in pairs_of[row]):
                if copied[number, at]:
                    self.add_failure(failure, int(ours[number]), at + shift)
        for (row, warned), count in other.warnings.items():
            for number in (number for number in pairs_of[row] if copied[number].any()):
                self.warnings[int(ours[number]), warned] += count
        self._add_totals(other)

    def paste(self, part: "Outcomes", candidates: Sequence[int], first_split: int) -> None:
        """Copy in a smaller table, whose rows are these candidates."""
        rows = slice(candidates[0], candidates[0] + 1) if len(candidates) == 1 else list(candidates)
        cells: Any = (rows, slice(first_split, first_split + part.shape[1]))
        self._copy_arrays(part, ..., cells)
        for failure, places in part.failures.items():
            moved = [(candidates[row], first_split + column) for row, column in places]
            self.failures.setdefault(failure, []).extend(moved)
        for (row, warned), count in part.warnings.items():
            self.warnings[candidates[row], warned] += count
        self._add_totals(part)

    def add_scores(self, scores: "Outcomes", split: int) -> None:
        """Take in a table of one column, into which this split's trials were scored."""
        for key, table in scores.scores.items():
            self.score_table(*key)[:, split] = table[:, 0]
        for what, table in scores.kept.items():
            self.kept_table(what)[:, split] = table[:, 0]
        for failure, cells in scores.failures.items():
            for candidate, _ in cells:
                self.add_failure(failure, candidate, split)
        self.transient[:, split] |= scores.transient[:, 0]
        self.warnings.update(scores.warnings)
        self.fractional |= scores.fractional

    def _copy_arrays(self, part: "Outcomes", source: Any, target: Any) -> None:
        self.status[target] = part.status[source]
        self.fit_time[target] = part.fit_time[source]
        self.score_time[target] = part.score_time[source]
        self.shared[target] = part.shared[source]
        self.transient[target] = part.transient[source]
        for key, table in part.scores.items():
            self.score_table(*key)[target] = table[source]
        for what, table in part.kept.items():
            self.kept_table(what)[target] = table[source]

    def _add_totals(self, part: "Outcomes") -> None:
        self.fractional |= part.fractional
        if part.shortcuts:
            self.shortcuts.update(part.shortcuts)
        self.n_fits += part.n_fits
        self.drew_random_numbers |= part.drew_random_numbers

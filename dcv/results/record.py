"""What is known of a study before any fit. Only JSON's values, tuples and numpy arrays.

Parameters are turned into such values here, and into the names of candidates.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, NamedTuple

import numpy as np

from dcv.core.software import software_versions

# The tables of outcomes. Each has a row for every candidate.
MAIN = "main"  # a column for each split or replicate
APPARENT = "apparent"  # one column: fitted and scored on all rows
JACKKNIFE = "jackknife"  # a column for each part of the rows left out
FOLDS = "folds"  # a column for each of the folds that go with a bootstrap
REFIT = "refit"  # one column: fitted on all rows searched, and not scored
FINAL = "final"  # one column: scored on the test rows

# A statistic's components are named "statistic", or "statistic[0]" and so on.
STATISTIC = "statistic"

TESTED = -1  # marks a test row in a design's sketch

# The methods by which trials on a partitioned table are fitted.
EXACT = "solved exactly from sums over the partitions"
GATHERED = "fitted on training rows gathered on a worker"
STREAMED = "streamed through partial_fit, a partition at a time"
SUBSAMPLED = "fitted on at most max_train_rows of their training rows"
FIT_METHODS = {"exact": EXACT, "gathered": GATHERED, "streamed": STREAMED, "subsampled": SUBSAMPLED}

_LONGEST_VALUE = 60


def no_information_name(metric: str) -> str:
    """Where the apparent table holds a metric's value on shuffled targets."""
    return f"{metric} without information"


class Note(NamedTuple):
    code: str
    message: str
    candidate: str | None = None
    count: int = 1  # type: ignore[assignment]
    traceback: str | None = None


@dataclass(frozen=True)
class Measure:
    """A metric without its scorer."""

    name: str
    lower_is_better: bool = False  # if so, the tables hold minus the reported value
    bounds: tuple[float, float] = (-math.inf, math.inf)
    is_proportion: bool = False
    # The arguments of `make_scorer`, if its function is one of scikit-learn's; that one by name.
    recipe: Mapping[str, Any] | None = None
    is_statistic: bool = False


@dataclass(frozen=True)
class HeldOut:
    """The test rows of all splits, one split after another, and what is known of each."""

    rows: np.ndarray
    starts: np.ndarray  # one more than there are splits
    targets: np.ndarray | None
    weights: np.ndarray | None
    groups: np.ndarray | None
    # For a bootstrap's optimism: all rows, and how often the first replicates drew each.
    everyone: "HeldOut | None" = None
    draws: np.ndarray | None = None

    def places(self, splits: np.ndarray) -> np.ndarray:
        return np.concatenate([np.arange(*self.starts[split : split + 2]) for split in splits])


class Column(NamedTuple):
    """A value for each row of X."""

    values: np.ndarray
    labels: np.ndarray | None = None  # then the values are places among these; -1 is missing
    zone: str | None = None  # then they are times in UTC, to be shown in this zone


@dataclass(frozen=True)
class RowLabels:
    """What is kept of the rows of X, so that predictions can be told apart. No other features."""

    n_rows: int
    index: tuple[Column, ...] = ()  # its levels
    time: Column | None = None
    groups: Column | None = None
    subgroups: Mapping[str, Column] = field(default_factory=dict)  # those that were asked for
    names: Mapping[str, str] = field(default_factory=dict)  # of the columns of groups and time
    targets: tuple[str, ...] = ()  # the names of several


@dataclass(frozen=True)
class Design:
    # "fixed" resamples predictions or a statistic, and fits nothing.
    kind: Literal["folds", "holdout", "bootstrap", "fixed"]
    n_rows: int
    n_splits: int
    train_size: float  # means over the splits
    test_size: float
    n_tested: float  # distinct rows; under weights, as many equal ones as are worth the same
    n_folds: int = 1  # how many splits it takes to test those rows once
    n_groups: int | None = None
    in_time: bool = False
    # Draws that test nothing, or hold one class on a side: their numbers, by the note's code.
    odd_draws: Mapping[str, np.ndarray] = field(default_factory=dict)
    held_out: HeldOut | None = None  # present when held-out responses are kept
    n_jackknife: int = 0
    rarer_share: float | None = None  # of two classes
    splitter: str = ""  # how the splits were drawn, in words
    # The first splits by some of the rows: how often each is trained on, or TESTED.
    sketch: np.ndarray | None = None
    window_starts: tuple[str, ...] = ()  # the date on which each split's test rows begin
    # The splits come in runs of this many that test no row twice; 0 if they overlap otherwise.
    repeat_size: int = 0
    is_default: bool = False  # dcv chose the splits, so scikit-learn has no number to match
    n_effective_groups: float | None = None  # equal groups that are worth as much as those tested
    # What each of the user's own metrics made of the rows, for when it is no longer at hand.
    rescored: Mapping[str, Any] | None = None
    is_weighted: bool = False  # the rows have weights, in fits and in scores
    # How a bootstrap without fits drew its rows: in runs of this length, or class by class.
    block: int | None = None
    is_stratified: bool = False
    # For MASE: the mean step of the targets that each split trains on, and last that of all rows.
    naive_errors: np.ndarray | None = None
    # With a statistic of refits: the strata and groups by which the seed draws each replicate.
    drawn_by: tuple[np.ndarray | None, np.ndarray | None] | None = None


@dataclass(frozen=True)
class Record:
    call: str
    params: tuple[Mapping[str, Any], ...]  # of each candidate; other objects as their repr
    measures: tuple[Measure, ...]  # the first ranks
    design: Design
    seed: int
    names: tuple[str, ...] | None = None  # by default, candidates are named by their parameters
    strategy: str | None = None
    first_contender: int = 0  # earlier candidates were scored on other splits
    winner: int | None = None  # if the choice was made by other means than the first metric
    train_score: bool = False
    predictions: bool = False
    estimates: tuple[str, ...] = ()
    test: Design | None = None  # of the rows set aside
    findings: tuple[Note, ...] = ()  # about the data and the splits
    dummy_score: float | None = None  # the first metric's function, of a constant prediction
    target: str | None = None  # the name of its column
    models: tuple[str, ...] = ()  # the class of each model given, or those of its steps
    versions: Mapping[str, str] = field(default_factory=software_versions)
    remarks: tuple[str, ...] = ()  # how the command line read and prepared the data
    # By candidate: the seeds and rounds that its final fit has beside its own parameters.
    final_params: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    row_labels: RowLabels | None = None
    features: tuple[Any, ...] = ()  # the names of the columns, if their importance is measured

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Records that were pickled before this field existed must still open.
        vars(self).update({"final_params": {}, **state})

    time_budget: float | None = None  # in seconds
    folds: Design | None = None  # those that show how much a bootstrap's models lack rows

    @property
    def is_adaptive(self) -> bool:
        """Whether the scores or the time decide which trials run."""
        return self.strategy not in (None, "grid", "random") or self.time_budget is not None

    def shape(self, table: str) -> tuple[int, int]:
        widths = {MAIN: self.design.n_splits, JACKKNIFE: self.design.n_jackknife}
        widths[FOLDS] = self.folds.n_splits if self.folds else 0
        return len(self.params), widths.get(table, 1)


def short_names(settings: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Give each parameter's name without its step, unless that tells two apart."""
    short = {key: key.rpartition("__")[2] for key in set().union(*settings)}
    uses = Counter(short.values())
    return {key: name if uses[name] == 1 else key for key, name in short.items()}


def params_texts(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Write settings as in "alpha=0.1"."""
    labels = {key: f"{name}=" for key, name in short_names(settings).items()}
    texts: list[str] = []
    # A column at a time, since a grid has long runs of candidates with the same parameters.
    for keys, alike in groupby(settings, tuple):
        run = list(alike)
        columns = [_labelled(labels[key], [each[key] for each in run]) for key in keys]
        texts += map(", ".join, zip(*columns, strict=True)) if keys else ["default"] * len(run)
    return texts


def _labelled(label: str, values: list[Any]) -> list[str]:
    if set(map(type, values)) != {float}:
        return [label + brief(value) for value in values]
    rounded = map("{:.4g}".format, values)
    return [
        label + (each if "." in each and "e" not in each else str(float(each))) for each in rounded
    ]


def names_from_params(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Name candidates by their parameters, with a number where names would not differ."""
    seen: dict[str, int] = {}
    names = []
    for text in params_texts(settings):
        seen[text] = times = seen.get(text, 0) + 1
        names.append(text if times == 1 else f"{text} #{times}")
    return names


def brief(value: Any) -> str:
    text = str(float(f"{value:.4g}")) if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."

"""What a shortcut is: one piece of work that gives what many separate fits would give.

A shortcut may decline, never differ. It names the exact classes it serves, the parameters in
which its trials may differ, and every other parameter it was proven against. Candidates that
agree in all the others form a family, whose *members* are dicts of parameters.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Protocol

import numpy as np

from dcv.splits.recipes import SplitBlock, Splits

Params = Mapping[str, Any]

# The size that an array over many members or splits should not exceed.
BLOCK_BYTES = 8 * 2**20


class Decline(Exception):
    """Raised by a shortcut that cannot prove itself on this data. The message says why."""


def both_kinds(*stems: str) -> tuple[str, ...]:
    """List the import paths of the classifier and the regressor for each stem."""
    return tuple(f"{stem}{kind}" for stem in stems for kind in ("Classifier", "Regressor"))


def names(text: str) -> frozenset[str]:
    """Split text into a set of parameter names."""
    return frozenset(text.split())


def reports_progress(params: Params) -> str | None:
    """Object to a model that was asked to print as it is fitted."""
    verbose = params.get("verbose", 0)
    is_quiet = isinstance(verbose, Integral | np.bool_) and int(verbose) <= 0
    return None if is_quiet else "each fit reports its progress"


class BaseShortcut(ABC):
    """The estimators and parameters that a shortcut serves."""

    name: ClassVar[str]
    # Classes, or their public import paths, so that nothing is imported before it is used.
    estimators: ClassVar[tuple[type | str, ...]]
    varies: ClassVar[frozenset[str]]
    knows: ClassVar[frozenset[str]]
    fit_params: ClassVar[frozenset[str]] = frozenset()
    exact: ClassVar[bool] = True
    fewest_members: ClassVar[int] = 2
    most_rows: ClassVar[float] = math.inf  # with more training rows, it saves little
    # Its families on a split then run one after another, unless other cores are idle, and share
    # `Fold.memo`. `fewest_members` counts them all together.
    uses_memo: ClassVar[bool] = False
    # Parameters that count trees, rounds or epochs, so that one fit answers all smaller values.
    sizes: ClassVar[frozenset[str]] = frozenset()
    averages: ClassVar[bool] = False  # whether those are independent, and more never hurt

    @property
    def fewest_in_family(self) -> int:
        return 1 if self.uses_memo else self.fewest_members

    def fixed(self, params: Params) -> dict[str, Any]:
        """Give what the members of a family agree in."""
        return {name: value for name, value in params.items() if name not in self.varies}

    def limits(self, params: Params) -> dict[str, float]:
        """Give the limits that a fit may leave unreached. Families run from the tightest up."""
        return {}

    def draws(self, params: Params) -> bool:
        """Whether an inexact answer is just another draw of a model that has no seed."""
        return False

    def objection(self, kind: type, params: Params) -> str | None:
        """Say why an estimator of this class cannot be a member; None if it can.

        `params` already meet the constraints that the class declares to scikit-learn.
        """
        return None

    def pays(self, members: Sequence[Params]) -> bool:
        """Whether the family is worth answering. If not, it is left to other means."""
        return True


class Fold(Protocol):
    """The training rows of one split, after the earlier steps of a pipeline."""

    kind: type  # the class of the estimator
    lasting: dict[Any, Any]  # lasts while this process works on the call, over all splits
    memo: dict[Any, Any]  # lasts while this thread is on these rows; answers must not depend on it
    warnings: list[Any]  # those so far, which every member that is answered will get
    savings: set[str]  # for `results.work`: what was saved, beside what the shortcut's name says

    @property
    def X(self) -> Any:
        """The features. They are shared with other trials: never write to them."""

    @property
    def y(self) -> Any:
        """The target."""

    @property
    def fit_params(self) -> dict[str, Any]:
        """Arguments for `fit`, such as `sample_weight`, cut to these rows."""

    def build(self, member: int, /, **changes: Any) -> Any:
        """Make that member, unfitted, with these changes, seeded as a separate trial is."""

    def fit(self, member: int, X: Any = None, /, **changes: Any) -> Any:
        """Build a member and fit it on `X`, or by default on a copy of the fold's rows."""


@dataclass(frozen=True)
class Answer:
    """Responses of some members. For each method, an array with a first axis over `members`."""

    members: Sequence[int]
    responses: Mapping[str, np.ndarray]
    classes: np.ndarray | None = None
    warning: Warning | None = None  # that separate fits of only these members would give


# Takes rows, which it must not write to, and the names of methods such as "predict".
Respond = Callable[[Any, Sequence[str]], Iterator[Answer]]


class SplitShortcut(BaseShortcut):
    """Answers a family of last steps on one split."""

    fits_each_member: ClassVar[bool] = False  # then idle slots may each take some of the members

    @abstractmethod
    def answers(
        self, members: Sequence[Params], fold: Fold, parts: list[Any], methods: Sequence[str]
    ) -> Iterator[tuple[int, Answer]]:
        """Yield the responses on each part of the rows, with that part's position in `parts`."""


class Shortcut(SplitShortcut):
    """The base class of a shortcut, which scores several candidates from one piece of work.

    Attributes
    ----------
    name : str
        The name that `results.work` shows.
    estimators : tuple of classes
        The estimators that it serves.
    varies : frozenset of str
        The parameters in which the candidates may differ.
    knows : frozenset of str
        All the other parameters that it has been checked for.
    """

    def answers(
        self, members: Sequence[Params], fold: Fold, parts: list[Any], methods: Sequence[str]
    ) -> Iterator[tuple[int, Answer]]:
        respond = self.fit(members, fold)
        for part, X in enumerate(parts):
            yield from ((part, answer) for answer in respond(X, methods))

    @abstractmethod
    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        """Do the shared work.

        A member that is left out of the answers gets a fit of its own. So do all that are
        unanswered when this method or its result raises, whatever the exception.

        Parameters
        ----------
        members : list of dict
            The parameters of each candidate.
        fold : Fold
            The training rows.

        Returns
        -------
        callable
            Takes rows and the names of methods such as "predict", and yields each `Answer`.
        """


class SumShortcut(SplitShortcut):
    """Answers a family from sums of independent terms, such as trees, which slots can share out."""

    @abstractmethod
    def size_of_sums(self, members: Sequence[Params]) -> tuple[int, int]:
        """Count the terms of the longest sum, and the sums that are not the start of another."""

    @abstractmethod
    def terms(self, members: Sequence[Params], fold: Fold, parts: list[Any], some: range) -> Any:
        """Work out some of the terms, which may wait until they are added or `complete()`d."""

    @abstractmethod
    def added(self, terms: Sequence[Any], methods: Sequence[str]) -> Iterator[tuple[int, Answer]]:
        """Add up all the terms in their order, and yield as `answers` does."""

    def answers(
        self, members: Sequence[Params], fold: Fold, parts: list[Any], methods: Sequence[str]
    ) -> Iterator[tuple[int, Answer]]:
        everything = range(self.size_of_sums(members)[0])
        return self.added([self.terms(members, fold, parts, everything)], methods)


class StepShortcut(BaseShortcut):
    """Gives a family of transformers, in the middle of a pipeline, from one fit."""

    @abstractmethod
    def fit_transform(
        self, members: Sequence[Params], member: int, fold: Fold, memo: dict[Any, Any]
    ) -> tuple[Any, Any]:
        """Give one member as `fit_transform` would leave it, and what that call would return.

        `memo` lasts while the family is on this split; keep the shared fit there. The result
        must not depend on which members came before. If this raises, the member is fitted alone.
        """

    def transform(self, fitted: Any, X: Any, fold: Fold) -> Any:
        """Pass other rows through a member that this shortcut gave."""
        return fitted.transform(X)


@dataclass(frozen=True)
class Step:
    """The class and parameters of an earlier step of a pipeline."""

    kind: type
    params: Params


@dataclass(frozen=True)
class Sweep:
    """A family of whole models on the whole table."""

    before: tuple[Step, ...]  # the steps of the pipeline ahead of the last
    kind: type
    members: Sequence[Params]
    X: Any
    y: Any
    fit_params: Mapping[str, Any]  # the last step's, for all rows
    splits: Splits
    parts: tuple[str, ...]  # the rows of each split that are scored


@dataclass(frozen=True)
class Swept:
    """Members fitted on a block of splits."""

    # (members, splits); the rest get separate fits. `respond` may clear more, as for near-ties.
    proven: np.ndarray
    # Takes a method, a slice of the members and row numbers (splits or 1, rows).
    # Gives (members, splits, rows), with a last axis over classes or targets if the method has.
    respond: Callable[[str, slice, np.ndarray], np.ndarray]
    classes: np.ndarray | None = None
    n_fits: int = 1


class FitlessShortcut(BaseShortcut):
    """Scores a model that learns nothing, on a block of splits in a row."""

    fewest_members = 1
    splits_at_once = 128


class SweepShortcut(BaseShortcut):
    """Answers a family of whole models on many splits at once."""

    fewest_members = 1

    @abstractmethod
    def splits_at_once(self, sweep: Sweep) -> int:
        """Give the size of a block of splits. It is called while planning, so must be cheap.

        Raise `Decline` if the steps, the kind of data or the splits do not suit.
        """

    @abstractmethod
    def fit(self, sweep: Sweep, block: SplitBlock, memo: dict[Any, Any]) -> Swept:
        """Fit every member on every split of the block, or raise to leave all to separate fits.

        `memo` lasts while this process works on the same X, y and `fit_params`, over all
        families and splits. Threads share it. The result must not depend on what it held.
        """

"""A request as a tree of steps, in which each block of work stands once. Plain data."""

import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sklearn.base import clone

from dcv.core.anatomy import SCALARS, is_users_code, package_of
from dcv.metrics import BlockMetric
from dcv.shortcuts.protocol import BaseShortcut, Params, Step, StepShortcut
from dcv.worker.request import Request


@dataclass(eq=False)
class Node:
    """One step to fit, on what its parent gives. Candidates that begin alike share nodes."""

    parent: "Node | None"
    estimator: Any
    overrides: Params
    fit_params: Mapping[str, Any]
    may_use_global_generator: bool = False
    may_write_to_input: bool = False
    n_candidates: int = 0
    siblings: "Siblings | None" = None
    has_valid_params: bool = False  # known once a plain estimator has been fitted
    _blank: dict[str, Any] | None = None  # the state of a new estimator, if that is only scalars

    def build(self) -> Any:
        kind = type(self.estimator)
        if self._blank is not None:  # `clone` inspects signatures, which rivals a small fit
            estimator = object.__new__(kind)
            vars(estimator).update(self._blank)
            return estimator
        estimator = clone(self.estimator)
        if self.overrides:
            estimator = estimator.set_params(**clone(self.overrides, safe=False))
        is_ours_to_copy = package_of(kind) == "sklearn" and not is_users_code(kind)
        is_ours_to_copy &= type(estimator) is kind
        if is_ours_to_copy and all(isinstance(part, SCALARS) for part in vars(estimator).values()):
            self._blank = dict(vars(estimator))
        return estimator

    @property
    def is_plain(self) -> bool:
        """Once built: whether it is scikit-learn's, with no other estimator or code inside."""
        return self._blank is not None

    @property
    def path(self) -> tuple["Node", ...]:
        return (self,) if self.parent is None else (*self.parent.path, self)


@dataclass(eq=False)
class Siblings:
    """Transformers with one parent that a shortcut gives from one fit."""

    shortcut: StepShortcut
    nodes: list[Node]
    members: list[Params]


@dataclass(frozen=True)
class Shell:
    """A pipeline without its steps. Each slot is a nested shell, a step to skip, or `FITTED`."""

    pipeline: Any
    slots: tuple[tuple[str, Any], ...]


FITTED = "fitted"


@dataclass(frozen=True)
class ScorerUse:
    """How one scorer is served."""

    name: str
    scorer: Any
    params: Mapping[str, Any]
    needs: Literal["responses", "last step", "whole model"]
    methods: tuple[str, ...] = ()
    metric: BlockMetric | None = None


@dataclass(frozen=True)
class CandidatePath:
    """One candidate's way through the tree."""

    last: Node
    shell: Shell | None
    readings: tuple[ScorerUse, ...]


@dataclass(frozen=True)
class Unit:
    """Candidates that run together: one by itself, or a family that a shortcut answers."""

    candidates: tuple[int, ...]
    shortcut: BaseShortcut | None = None
    members: Sequence[Params] = ()
    before: tuple[Step, ...] = ()
    splits_at_once: int = 1


@dataclass
class Plan:
    request: Request
    routes: list[CandidatePath]
    units: list[Unit]  # unit i, below the number of candidates, is candidate i by itself
    groups: list[list[int]]  # units that share a first step, in the order of the tree
    declined: dict[int, tuple[str, str]]  # by candidate: the shortcut it cannot take, and why
    watches_writes: bool
    has_users_code: bool
    modules: frozenset[str]
    is_unsafe_in_threads: bool
    has_callbacks: bool
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def task_name(self, unit: int) -> str:
        """What Dask's dashboard calls the tasks of a unit."""
        candidate = self.units[unit].candidates[0]
        model = type(self.routes[candidate].last.estimator).__name__
        names = (self.request.candidates[candidate].name or "", model, "model")
        words = (re.sub("[^a-z]|classifier$|regressor$", "", name.lower()) for name in names)
        return f"fit-{next(filter(None, words))}"

    @property
    def n_fits(self) -> int:
        """Fits of last steps, a shortcut's counted as one."""
        units = [self.units[unit] for group in self.groups for unit in group]
        return sum(-(-len(self.request.splits) // unit.splits_at_once) for unit in units)

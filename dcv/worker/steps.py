"""Candidates as paths through a tree of steps, in which each piece of work stands once."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from sklearn.base import clone
from sklearn.utils import get_tags

from dcv.core.anatomy import SCALARS, is_users_code, package_of
from dcv.metrics import BlockMetric
from dcv.shortcuts.protocol import Params, StepShortcut
from dcv.worker.stopping import Stopping


@dataclass(eq=False)
class Node:
    """One step to fit, on what its parent gives. Candidates that begin alike share nodes."""

    parent: "Node | None"
    estimator: Any
    overrides: Params
    fit_params: Mapping[str, Any]
    is_users_code: bool = False
    may_use_global_generator: bool = False
    may_write_to_input: bool = False
    may_change_when_used: bool = False  # as a step does that draws numbers in `transform`
    resampled_by: type | None = None  # for a resampler, the class of pipeline that can run it
    # Those of its candidates, which decide the rows that the step is fitted on.
    stopping: Stopping | None = None
    row_metadata: Any = None
    n_candidates: int = 0
    lasting_key: tuple[int, ...] = ()  # if later requests have this very step, it is kept for them
    siblings: "Siblings | None" = None
    # These are learnt by each process as it fits the step.
    is_shareable: bool = True
    was_unseeded: bool = False
    has_valid_params: bool = False
    _is_pairwise: bool | None = None
    _blank: dict[str, Any] | None = None  # the state of a new estimator, if that is only scalars

    def build(self) -> Any:
        """Make a new, unfitted estimator."""
        kind = type(self.estimator)
        if self._blank is not None:  # `clone` inspects signatures, which rivals a small fit
            estimator = object.__new__(kind)
            vars(estimator).update(self._blank)
            return estimator
        estimator = clone(self.estimator)
        if self.overrides:
            estimator = estimator.set_params(**clone(self.overrides, safe=False))
        if self._is_pairwise is None and self.parent is None:
            has_tags = hasattr(estimator, "__sklearn_tags__")  # a pipeline's step need not have
            self._is_pairwise = has_tags and get_tags(estimator).input_tags.pairwise
        is_known = package_of(kind) == "sklearn" and not is_users_code(kind)
        is_known &= type(estimator) is kind
        if is_known and all(isinstance(part, SCALARS) for part in vars(estimator).values()):
            self._blank = dict(vars(estimator))
        return estimator

    @property
    def is_plain(self) -> bool:
        """Whether it was built as scikit-learn's own, with no other estimator or code inside."""
        return self._blank is not None

    @property
    def is_shared(self) -> bool:
        return self.n_candidates > 1 or bool(self.siblings or self.lasting_key)

    @cached_property
    def path(self) -> tuple["Node", ...]:
        return (self,) if self.parent is None else (*self.parent.path, self)

    def takes_kernel(self) -> bool:
        """Whether this first step takes a precomputed kernel, which is cut on both axes."""
        if self._is_pairwise is None:
            self.build()
        return bool(self._is_pairwise)


@dataclass(eq=False)
class Siblings:
    """Transformers with one parent that a shortcut gives from one fit.

    With no shortcut, they are column transformers or feature unions, which share their branches.
    """

    shortcut: StepShortcut | None
    nodes: list[Node]
    members: list[Params]


FITTED = "fitted"


@dataclass(frozen=True)
class PipelineTemplate:
    """A pipeline without its steps. Each slot is a nested template, a step to skip, or `FITTED`."""

    pipeline: Any
    slots: tuple[tuple[str, Any], ...]

    def filled(self, fitted: Iterator[Any]) -> Any:
        """Make the pipeline, with these steps in its slots."""

        def step(slot: Any) -> Any:
            if isinstance(slot, PipelineTemplate):
                return slot.filled(fitted)
            return next(fitted) if slot == FITTED else slot

        pipeline = copy.copy(self.pipeline)
        pipeline.steps = [(name, step(slot)) for name, slot in self.slots]
        return pipeline


@dataclass(frozen=True)
class ScorerUse:
    """A scorer, and what it needs of a fitted candidate."""

    name: str
    scorer: Any
    params: Mapping[str, Any]
    needs: Literal["responses", "last step", "whole model"]
    methods: tuple[str, ...] = ()
    metric: BlockMetric | None = None

    def method_of(self, model: Any) -> str | None:
        """Name the model's method that gives the responses, if it has one."""
        return next((method for method in self.methods if hasattr(model, method)), None)


@dataclass(frozen=True)
class CandidatePath:
    """One candidate's steps, and how it is scored."""

    last: Node
    template: PipelineTemplate | None
    scorers: tuple[ScorerUse, ...]

    def model_of(self, fitted: list[Any]) -> Any:
        """Put fitted steps together as the user described the candidate."""
        return fitted[0] if self.template is None else self.template.filled(iter(fitted))

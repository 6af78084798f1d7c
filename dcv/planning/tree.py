"""Takes candidates apart into steps, so that those which begin alike share their first steps."""

import copy
import sys
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from dcv.core.anatomy import (
    SCALARS,
    Anatomy,
    code_in,
    is_estimator,
    is_patched,
    is_users_code,
    module_of,
    package_of,
)
from dcv.core.sklearn_private import are_valid_params, callbacks_of
from dcv.worker.branches import BRANCHING
from dcv.worker.request import Candidate
from dcv.worker.seeding import is_unseeded
from dcv.worker.steps import FITTED, Node, PipelineTemplate, Siblings
from dcv.worker.stopping import STOPS

_PIPELINE_ARGUMENTS = frozenset(Pipeline([]).get_params(deep=False))
_UNSAFE_IN_THREADS = frozenset(
    [
        ("solver", "liblinear"),
        ("probability", True),
        ("solver", "newton-cholesky"),
        ("method", "box-cox"),
    ]
)


class _Step(NamedTuple):
    estimator: Any
    overrides: Mapping[str, Any]
    fit_params: Mapping[str, Any]
    resampled_by: type | None = None


class Traits(NamedTuple):
    """What is true of any part of an object."""

    users_code: bool = False
    may_hold_generator: bool = False
    foreign_code: bool = False
    nested_unseeded: bool = False
    asks_for_no_copy: bool = False
    callbacks: bool = False
    unsafe_in_threads: bool = False


class _Indivisible(Exception):
    """The pipeline must run as it is, if only to raise its own error."""


class Tree:
    """The steps of all candidates, with one node for those that are fitted alike."""

    def __init__(self) -> None:
        self.anatomy = Anatomy()
        self.nodes: dict[Hashable, Node] = {}
        self.has_users_code = False
        self.has_callbacks = False
        self.modules: set[str] = set()  # that define the estimators, and all that is in them
        self.is_unsafe_in_threads = False
        self._checked: set[Hashable] = set()
        self._traits: dict[int, tuple[Any, Traits]] = {}
        self._templates: dict[int, Any] = {}
        self._branching: dict[Node | None, Siblings] = {}

    def add(self, candidate: Candidate, may_divide: bool) -> tuple[Node, PipelineTemplate | None]:
        """Add a candidate, and give its last step and the pipeline that its steps belong in."""
        self._check(candidate)
        whole = _Step(candidate.estimator, candidate.params, candidate.fit_params)
        steps, template = [whole], None
        if may_divide and type(candidate.estimator) in (Pipeline, _resampling_pipeline()):
            try:
                steps, template = self._divide(whole, is_last=True)
                _check_resampling(steps)
            except _Indivisible:
                steps, template = [whole], None
        if candidate.stopping is not None:
            steps[-1] = steps[-1]._replace(fit_params={**steps[-1].fit_params, STOPS: True})
        node = None
        for position, step in enumerate(steps, start=1):
            node = self._node(node, step, candidate, is_last=position == len(steps))
            node.n_candidates += 1
        assert node is not None
        return node, template

    def _check(self, candidate: Candidate) -> None:
        """Let an unknown parameter raise now, by trying each way of naming parameters once."""
        names = [(k, id(v) if is_estimator(v) else None) for k, v in candidate.params.items()]
        key = (id(candidate.estimator), *names)
        if names and key not in self._checked:
            known = candidate.estimator.get_params()
            if any(name not in known or replaced for name, replaced in names):
                clone(candidate.estimator).set_params(**clone(candidate.params, safe=False))
            self._checked.add(key)

    def _divide(self, whole: _Step, is_last: bool) -> tuple[list[_Step], PipelineTemplate]:
        pipeline = whole.estimator
        if not _is_plain(pipeline) or self.traits(pipeline).callbacks:
            raise _Indivisible
        named = dict(pipeline.steps)
        named.update({k: v for k, v in whole.overrides.items() if k in named})
        overrides = _by_step({k: v for k, v in whole.overrides.items() if k not in named}, named)
        fit_params = _by_step(whole.fit_params, named)
        steps: list[_Step] = []
        slots: list[tuple[str, Any]] = []
        may_resample = type(pipeline) is not Pipeline
        for position, (name, estimator) in enumerate(named.items(), start=1):
            step = _Step(estimator, overrides[name], fit_params[name])
            ends = position == len(named)
            if estimator is None or (isinstance(estimator, str) and estimator == "passthrough"):
                if ends or (estimator is None and step.fit_params):
                    raise _Indivisible
                slots.append((name, estimator))
            elif may_resample and not ends and isinstance(estimator, Pipeline):
                raise _Indivisible
            elif may_resample and hasattr(estimator, "fit_resample"):
                if ends or not _can_resample(step):
                    raise _Indivisible
                steps.append(step._replace(resampled_by=type(pipeline)))
                slots.append((name, FITTED))
            # Anywhere but at the end, a resampling pipeline would not hand on its targets.
            elif type(estimator) is Pipeline or (
                is_last and ends and type(estimator) is _resampling_pipeline()
            ):
                inner, template = self._divide(step, is_last and ends)
                steps += inner
                slots.append((name, template))
            elif _can_be_step(estimator, is_last and ends):
                steps.append(step)
                slots.append((name, FITTED))
            else:
                raise _Indivisible
        return steps, PipelineTemplate(self._emptied(pipeline), tuple(slots))

    def _emptied(self, pipeline: Pipeline) -> Pipeline:
        if id(pipeline) not in self._templates:
            self._templates[id(pipeline)] = copy.copy(pipeline)
            self._templates[id(pipeline)].steps = []
        return self._templates[id(pipeline)]

    def _node(self, parent: Node | None, step: _Step, candidate: Candidate, is_last: bool) -> Node:
        key = (
            parent,
            is_last,
            step.resampled_by,
            candidate.stopping,
            id(candidate.row_metadata),
            self.anatomy.key(step.estimator),
            self.anatomy.key(dict(step.overrides)),
            tuple((name, id(value)) for name, value in step.fit_params.items()),
        )
        if key not in self.nodes:
            node = self.nodes[key] = Node(parent, step.estimator, step.overrides, step.fit_params)
            node.resampled_by = step.resampled_by
            node.stopping, node.row_metadata = candidate.stopping, candidate.row_metadata
            self._describe(node)
            if type(step.estimator) in BRANCHING and not (is_last or step.fit_params):
                self._join_branching(node)
        return self.nodes[key]

    def _join_branching(self, node: Node) -> None:
        siblings = self._branching.setdefault(node.parent, Siblings(None, [], []))
        siblings.nodes.append(node)
        if len(siblings.nodes) > 1:
            siblings.nodes[0].siblings = node.siblings = siblings

    def _describe(self, node: Node) -> None:
        given = [value for value in node.overrides.values() if not isinstance(value, SCALARS)]
        traits = [self.traits(node.estimator), *(self.traits([value]) for value in given)]
        found = Traits(*map(any, zip(*traits, strict=True)))
        node.is_users_code = found.users_code
        self.has_users_code |= found.users_code
        self.has_callbacks |= found.callbacks
        self.is_unsafe_in_threads |= found.unsafe_in_threads or _is_unsafe(node.overrides)
        unseeds = any(k.endswith("__random_state") and v is None for k, v in node.overrides.items())
        node.may_use_global_generator = found.foreign_code or found.nested_unseeded or unseeds
        node.may_change_when_used = found.foreign_code or found.may_hold_generator
        node.may_write_to_input = (
            found.foreign_code or found.asks_for_no_copy or _asks_for_no_copy(node.overrides)
        )

    def traits(self, thing: Any) -> Traits:
        if id(thing) not in self._traits:
            parts = [p for p in self.anatomy.parts(thing) if not isinstance(p, np.ndarray | type)]
            estimators = [part for part in parts if is_estimator(part)]
            others = [part for part in self.anatomy.parts(thing) if not is_estimator(part)]
            code = {*map(type, estimators), *code_in(others)}
            self.modules.update(map(module_of, code))
            traits = Traits(
                users_code=any(map(is_users_code, code)) or any(map(is_patched, code)),
                may_hold_generator=any(
                    "random_state" in self.anatomy.params(e) for e in estimators
                ),
                foreign_code=any(package_of(p) != "sklearn" or not is_estimator(p) for p in parts),
                nested_unseeded=any(is_unseeded(e) for e in estimators if e is not thing),
                asks_for_no_copy=any(_asks_for_no_copy(self.anatomy.params(e)) for e in estimators),
                callbacks=any(map(callbacks_of, estimators)),
                unsafe_in_threads=any(_is_unsafe(self.anatomy.params(e)) for e in estimators),
            )
            self._traits[id(thing)] = (thing, traits)
        return self._traits[id(thing)][1]

    def params(self, node: Node) -> dict[str, Any]:
        """Give the parameters of the estimator that the node builds."""
        own = self.anatomy.params(node.estimator)
        if node.overrides.keys() <= own.keys():
            return {**own, **node.overrides}
        return node.build().get_params(deep=False)


def _resampling_pipeline() -> type | None:
    """Give imbalanced-learn's class of pipelines, if the user has imported it."""
    return getattr(sys.modules.get("imblearn.pipeline"), "Pipeline", None)


def _can_resample(step: _Step) -> bool:
    transforms = hasattr(step.estimator, "transform") or hasattr(step.estimator, "fit_transform")
    return is_estimator(step.estimator) and not (transforms or step.fit_params)


def _check_resampling(steps: list[_Step]) -> None:
    """Refuse steps that would not run alike as one resampling pipeline."""
    if not any(step.resampled_by for step in steps):
        return
    others = (step.estimator for step in steps[:-1] if not step.resampled_by)
    if any(isinstance(each, Pipeline) or hasattr(each, "fit_resample") for each in others):
        raise _Indivisible
    # The pipeline does not resample weights, and a shortcut might not notice the mismatch.
    if "sample_weight" in steps[-1].fit_params:
        raise _Indivisible


def _is_plain(pipeline: Pipeline) -> bool:
    steps = pipeline.steps
    if pipeline.verbose is not False or pipeline.transform_input is not None:
        return False
    if pipeline.memory is not None and not are_valid_params(Pipeline, {"memory": pipeline.memory}):
        return False
    if not (isinstance(steps, list) and steps and all(type(step) is tuple for step in steps)):
        return False
    names = {name for name, _ in steps if isinstance(name, str) and "__" not in name}
    return len(names - _PIPELINE_ARGUMENTS) == len(steps)


def _can_be_step(estimator: Any, is_last: bool) -> bool:
    fits = is_estimator(estimator) and hasattr(estimator, "fit")
    return fits and (is_last or hasattr(estimator, "transform"))


def _by_step(values: Mapping[str, Any], steps: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    divided: dict[str, dict[str, Any]] = {name: {} for name in steps}
    for key, value in values.items():
        step, _, name = key.partition("__")
        if step not in divided or not name:
            raise _Indivisible
        divided[step][name] = value
    return divided


def _is_unsafe(params: Mapping[str, Any]) -> bool:
    """Whether a fit uses state of the process: liblinear's generator, or the warning filters."""
    settings = {k.rpartition("__")[2]: v for k, v in params.items() if isinstance(v, str | bool)}
    is_linear_svm = "dual" in settings and "loss" in settings
    return is_linear_svm or not _UNSAFE_IN_THREADS.isdisjoint(settings.items())


def _asks_for_no_copy(params: Mapping[str, Any]) -> bool:
    return any(v is False and k.rpartition("__")[2].startswith("copy") for k, v in params.items())

"""The one planner: from a request to a plan in which no work stands twice."""

import functools
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from dcv.core.anatomy import USUAL_SCORES, package_of, score_method_of
from dcv.core.options import Options
from dcv.core.sklearn_private import calls_own_score, named_scorers, scorer_parts
from dcv.metrics import BlockMetric, block_metric
from dcv.planning.matching import Family, Matcher
from dcv.planning.tree import Tree
from dcv.shortcuts.protocol import (
    Decline,
    FitlessShortcut,
    Params,
    Shortcut,
    Step,
    StepShortcut,
    SweepShortcut,
)
from dcv.worker.families import sweep_of
from dcv.worker.plan import CandidatePath, Node, Plan, ScorerUse, Siblings, Unit
from dcv.worker.request import Job, Request, Scorer


def make_plan(
    job: Job, request: Request, options: Options, finished: np.ndarray | None = None
) -> Plan:
    """`finished` marks the trials that need not run."""
    return _Planner(job, request, options, finished).plan()


class _Planner:
    def __init__(
        self, job: Job, request: Request, options: Options, finished: np.ndarray | None
    ) -> None:
        self.finished = finished if finished is not None and finished.any() else None
        self.job = job
        self.request = request
        self.options = options
        self.tree = Tree()
        self.readings: dict[Any, tuple[ScorerUse, ...]] = {}
        self.is_scripted = request.around_fit is not None or request.carry > 1

    def plan(self) -> Plan:
        request = self.request
        routes = [self._route(number) for number in range(len(request.candidates))]
        units = [Unit((number,), splits_at_once=request.carry) for number in range(len(routes))]
        reads_rows_again = len(request.parts) > 1 or len(request.scorers) > 1
        reads_rows_again |= any(named_scorers(scorer.function) for scorer in request.scorers)
        extras = self.tree.traits([*map(_code_of, request.scorers), request.statistic])
        plan = Plan(
            request,
            routes,
            units,
            groups=[],
            declined={},
            watches_writes=self.job.mirrors_sklearn and reads_rows_again,
            has_users_code=self.tree.has_users_code or extras.users_code,
            modules=frozenset(self.tree.modules),
            is_unsafe_in_threads=self.tree.is_unsafe_in_threads,
            has_callbacks=self.tree.has_callbacks or request.around_fit is not None,
        )
        for route in routes:
            route.last.may_use_global_generator |= extras.users_code
        if self.options.shortcuts and not (self.is_scripted or plan.has_callbacks):
            self._find_shortcuts(plan)
        plan.groups = _in_tree_order(plan)
        return plan

    def _route(self, number: int) -> CandidatePath:
        candidate = self.request.candidates[number]
        has_metadata = candidate.fit_params or any(s.params for s in self.request.scorers)
        # With routing on, only the pipeline itself knows which step gets what.
        is_routed = has_metadata and self.job.config.sklearn_config["enable_metadata_routing"]
        last, shell = self.tree.add(candidate, may_divide=not (is_routed or self.is_scripted))
        own_score = score_method_of(type(last.estimator))
        if candidate.finish is not None or (shell is not None and self.job.y is None):
            own_score = None
        key = own_score if own_score is None or own_score in USUAL_SCORES else "other"
        if key not in self.readings:
            self.readings[key] = tuple(_reading(s, own_score) for s in self.request.scorers)
        return CandidatePath(last, shell, self.readings[key])

    def _find_shortcuts(self, plan: Plan) -> None:
        matcher = Matcher(self.tree, self.options.exact)
        candidates_of: dict[Node, list[int]] = defaultdict(list)
        for number, route in enumerate(plan.routes):
            candidates_of[route.last].append(number)
        earlier = [node for node in self.tree.nodes.values() if node not in candidates_of]
        for shortcut, nodes, members in matcher.families(earlier, (StepShortcut,), lambda _: None):
            assert isinstance(shortcut, StepShortcut)
            siblings = Siblings(shortcut, nodes, members)
            for node in nodes:
                node.siblings = siblings

        def add_leaf(family: Family) -> str | None:
            # Members run together on a split, so those that lack other splits stay apart.
            cohorts: dict[bytes, dict[int, Params]] = defaultdict(dict)
            for node, params in zip(family.nodes, family.members, strict=True):
                for number in candidates_of[node]:
                    done = b"" if self.finished is None else self.finished[number].tobytes()
                    cohorts[done][number] = params
            units = [Unit(tuple(c), family.shortcut, list(c.values())) for c in cohorts.values()]
            enough = [each for each in units if len(each.members) >= family.shortcut.fewest_members]
            try:
                plan.units += [self._leaf(plan, unit) for unit in enough]
            except Decline as reason:
                return str(reason)
            return None

        list(matcher.families(candidates_of, (Shortcut, SweepShortcut, FitlessShortcut), add_leaf))
        for number, route in enumerate(plan.routes if matcher.declined else ()):
            for node in matcher.declined.keys() & route.last.path:
                plan.declined[number] = matcher.declined[node]

    def _leaf(self, plan: Plan, unit: Unit) -> Unit:
        route = plan.routes[unit.candidates[0]]
        if self.request.keep_models or self.request.statistic is not None:
            raise Decline("the fitted models are asked for")
        if isinstance(unit.shortcut, FitlessShortcut):
            return replace(unit, splits_at_once=unit.shortcut.splits_at_once)
        if any(r.needs != "responses" for c in unit.candidates for r in plan.routes[c].readings):
            raise Decline("a scorer looks at the model itself")
        if not isinstance(unit.shortcut, SweepShortcut):
            return unit
        earlier = route.last.path[:-1]
        if any(node.fit_params for node in earlier):
            raise Decline("an earlier step takes fit arguments")
        before = tuple(Step(type(node.estimator), self.tree.params(node)) for node in earlier)
        unit = replace(unit, before=before)
        assert isinstance(unit.shortcut, SweepShortcut)
        at_once = unit.shortcut.splits_at_once(sweep_of(self.job, plan, unit))
        return replace(unit, splits_at_once=at_once)


def _code_of(scorer: Scorer) -> Any:
    members = named_scorers(scorer.function) or {"": scorer.function}
    code = [parts.function if (parts := scorer_parts(s)) else s for s in members.values()]
    # dcv's own scorers wrap the user's statistics.
    return [code, [vars(each) for each in code if package_of(type(each)) == "dcv"]]


def _reading(scorer: Scorer, own_score: Any) -> ScorerUse:
    name, function, params = scorer.name, scorer.function, scorer.params
    only_weights = params.keys() <= {"sample_weight"}
    if parts := scorer_parts(function):
        metric = block_metric(function) if only_weights else None
        return ScorerUse(name, function, params, "responses", parts.methods, metric)
    if not calls_own_score(function) or own_score is None:
        return ScorerUse(name, function, params, "whole model")
    if own_score in USUAL_SCORES and only_weights:
        metric = _metric_of(own_score)
        return ScorerUse(name, own_score, params, "responses", ("predict",), metric)
    return ScorerUse(name, function, params, "last step")


@functools.cache
def _metric_of(usual_score: Any) -> BlockMetric | None:
    return block_metric(get_scorer(USUAL_SCORES[usual_score]))


def _in_tree_order(plan: Plan) -> list[list[int]]:
    n_candidates = len(plan.routes)
    in_family = {c for unit in plan.units[n_candidates:] for c in unit.candidates}
    rank: dict[object, int] = {}
    groups: dict[object, list[tuple[list[int], int]]] = defaultdict(list)
    for number, unit in enumerate(plan.units):
        if number in in_family:
            continue
        earlier = plan.routes[unit.candidates[0]].last.path[:-1]
        if not earlier or isinstance(unit.shortcut, SweepShortcut):
            groups[number].append(([], number))
        else:
            marks = [mark for node in earlier for mark in (node.siblings or node, node)]
            place = [rank.setdefault(mark, len(rank)) for mark in marks]
            groups[marks[0]].append((place, number))
    return [[number for _, number in sorted(group)] for group in groups.values()]

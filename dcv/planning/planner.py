"""The one planner: from a request to a plan in which no work stands twice."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from dcv.core.anatomy import USUAL_SCORES, code_in, is_users_code, module_of, score_method_of
from dcv.core.options import Options
from dcv.core.outcomes import ShortcutUse
from dcv.core.seeds import is_globally_seeded
from dcv.core.sklearn_private import calls_own_score, named_scorers, scorer_parts
from dcv.data.rows import LazyRows, holds_containers
from dcv.metrics import BlockMetric, block_metric
from dcv.planning.matching import Match, Matcher
from dcv.planning.tree import Tree
from dcv.planning.twins import Reducer
from dcv.shortcuts.protocol import (
    BaseShortcut,
    Decline,
    FitlessShortcut,
    Params,
    SplitShortcut,
    Step,
    StepShortcut,
    SweepShortcut,
)
from dcv.splits.bootstrap import BootstrapFolds, Resamples
from dcv.worker.boosters import reads_only_predictions, score_of_predictions
from dcv.worker.families import FamilyOnSplit, FamilyOnSplits, ScoresWithoutFits
from dcv.worker.plan import MappedFunction, Plan, Twins, Unit
from dcv.worker.request import Job, Request, Scorer
from dcv.worker.steps import CandidatePath, Node, ScorerUse, Siblings
from dcv.worker.trial import PlainFit

_MOST_UNITS_IN_OPEN_ENDED_GROUP = 3


def make_plan(
    job: Job, request: Request, options: Options, finished: np.ndarray | None = None
) -> Plan:
    """Plan a request. `finished` marks the trials that need not run."""
    return Planner(job, request, options, finished).make()


def plan_map(
    job: Job, name: str, function: Callable[[Any, int], Any], items: Sequence[int]
) -> Plan:
    """Plan a call of `function(source, item)` for each item."""
    code = code_in(function) | job.X.source.code
    return Plan(
        None,
        [MappedFunction((0,), function=function, items=items)],
        groups=[[0]],
        task_names=[name],
        modules=frozenset(map(module_of, code)),
        has_users_code=any(map(is_users_code, code)),
        prefers_workers=_is_large(job) and not any(map(is_users_code, code_in(function))),
    )


class Planner:
    """Takes a request's candidates apart into steps, and gathers them into units of work."""

    def __init__(
        self, job: Job, request: Request, options: Options, finished: np.ndarray | None
    ) -> None:
        self.job, self.request, self.options = job, request, options
        self.finished = finished if finished is not None and finished.any() else None
        self.tree = Tree()
        self._uses: dict[Any, tuple[ScorerUse, ...]] = {}
        self._is_scripted = request.around_fit is not None or request.carry > 1
        self.paths = [self._path(number) for number in range(len(request.candidates))]
        self.matcher = Matcher(self.tree, self._admits_equivalent)
        self._twins = Twins()
        self.units: list[Unit] = [
            PlainFit((number,), request.carry, request=request, path=path)
            for number, path in enumerate(self.paths)
        ]
        self._declined: dict[int, ShortcutUse] = {}

    @property
    def may_take_shortcuts(self) -> bool:
        return self.options.shortcuts and not (self._is_scripted or self.tree.has_callbacks)

    def make(self) -> Plan:
        request, tree = self.request, self.tree
        arguments = {id(v): v for c in request.candidates for v in c.fit_params.values()}
        code = code_in([*map(_code_of, request.scorers), request.statistic, *arguments.values()])
        code |= _code_in_rows(self.job)
        has_users_extras = any(map(is_users_code, code))
        for path in self.paths:
            path.last.may_use_global_generator |= has_users_extras
            if request.is_open_ended:
                _mark_lasting(path.last.path[:-1])
        left: Sequence[int] = range(len(self.paths))
        if isinstance(self.job.X, LazyRows):
            left = self.job.X.plan_units(self)
            code |= self.job.X.source.code
        if self.may_take_shortcuts:
            self._find_shortcuts(self._without_twins(left))
        kinds: Any = (type(path.last.estimator) for path in self.paths)
        return Plan(
            request,
            self.units,
            self._in_tree_order(),
            list(map(_task_name, (each.name for each in request.candidates), kinds)),
            self._declined,
            self._twins,
            frozenset({*tree.modules, *map(module_of, code)}),
            has_users_code=tree.has_users_code or any(map(is_users_code, code)),
            prefers_workers=_is_large(self.job) and not (tree.has_users_code or has_users_extras),
            has_callbacks=tree.has_callbacks or request.around_fit is not None,
            is_unsafe_in_threads=tree.is_unsafe_in_threads,
            may_use_global_generator=any(n.may_use_global_generator for n in tree.nodes.values()),
        )

    def _path(self, number: int) -> CandidatePath:
        candidate = self.request.candidates[number]
        has_metadata = candidate.fit_params or any(s.params for s in self.request.scorers)
        # With routing on, only the pipeline itself knows which step gets what.
        is_routed = has_metadata and self.job.config.sklearn_config["enable_metadata_routing"]
        last, template = self.tree.add(candidate, may_divide=not (is_routed or self._is_scripted))
        own_score = score_method_of(type(last.estimator))
        if candidate.finish is not None or (template is not None and self.job.y is None):
            own_score = None
        is_usual = own_score is None or own_score in USUAL_SCORES
        predicts = not is_usual and reads_only_predictions(own_score, last)
        key = own_score if is_usual or predicts else "other"
        if key not in self._uses:
            uses = (_use_of(each, own_score, predicts) for each in self.request.scorers)
            self._uses[key] = tuple(uses)
        return CandidatePath(last, template, self._uses[key])

    def families(
        self,
        candidates: Sequence[int],
        kinds: tuple[type, ...],
        add: Callable[[Any, dict[int, Params]], None],
    ) -> None:
        """Call `add` with each shortcut of these kinds and its members. It may raise `Decline`."""
        candidates_of: dict[Node, list[int]] = defaultdict(list)
        for number in candidates:
            candidates_of[self.paths[number].last].append(number)

        def objection(match: Match) -> str | None:
            # Members run together on a split, so those that lack other splits stay apart.
            cohorts: dict[bytes, dict[int, Params]] = defaultdict(dict)
            for node, params in zip(match.nodes, match.members, strict=True):
                for number in candidates_of[node]:
                    done = b"" if self.finished is None else self.finished[number].tobytes()
                    cohorts[done][number] = params
            try:
                for members in cohorts.values():
                    if len(members) >= match.shortcut.fewest_in_family:
                        add(match.shortcut, members)
            except Decline as reason:
                return str(reason)
            return None

        list(self.matcher.families(candidates_of, kinds, objection))

    def steps_before(self, candidate: int) -> tuple[Step, ...]:
        """Describe a candidate's earlier steps, for a shortcut that answers whole models."""
        earlier = self.paths[candidate].last.path[:-1]
        if any(node.fit_params for node in earlier):
            raise Decline("an earlier step takes fit arguments")
        return tuple(Step(type(node.estimator), self.tree.params(node)) for node in earlier)

    def _admits_equivalent(self, shortcut: BaseShortcut, node: Node) -> bool:
        """Whether a step may get an equivalent model: if asked for, or if nobody could tell."""
        if self.options.exact is not None:
            return not self.options.exact
        if self.request.is_open_ended:  # timing would decide what is fitted together
            return False
        splits = getattr(self.request.splits, "whole", self.request.splits)
        if isinstance(splits, Resamples | BootstrapFolds) and not self.job.mirrors_sklearn:
            return True
        params = self.tree.params(node)
        is_unseeded = params.get("random_state", 0) is None and not is_globally_seeded()
        return (is_unseeded or node in self._seeded_by_dcv) and shortcut.draws(params)

    @functools.cached_property
    def _seeded_by_dcv(self) -> set[Node]:
        pairs = list(zip(self.paths, self.request.candidates, strict=True))
        by_user = {path.last for path, candidate in pairs if not candidate.has_free_seed}
        return {path.last for path in self.paths} - by_user

    def _without_twins(self, candidates: Sequence[int]) -> Sequence[int]:
        """Reduce the last steps that nobody will look at, and keep one candidate of each form."""
        request, finished = self.request, self.finished
        if request.keep_models or request.statistic is not None:
            return candidates
        n_finished = [0] * len(self.paths) if finished is None else finished.sum(axis=1).tolist()
        reducer = Reducer(self.tree, request.keep_responses or ())
        self._twins = reducer.twins({c: self.paths[c] for c in candidates}, n_finished)
        return [number for number in candidates if number not in self._twins.reasons]

    def _find_shortcuts(self, candidates: Sequence[int]) -> None:
        matcher = self.matcher
        earlier = dict.fromkeys(n for c in candidates for n in self.paths[c].last.path[:-1])
        for shortcut, nodes, members in matcher.families(earlier, (StepShortcut,), lambda _: None):
            assert isinstance(shortcut, StepShortcut)
            siblings = Siblings(shortcut, nodes, members)
            for node in nodes:
                node.siblings = siblings
        self.families(candidates, (SplitShortcut, SweepShortcut, FitlessShortcut), self._add_family)
        for number in candidates:
            path = self.paths[number].last.path
            for node in matcher.declined.keys() & path:
                self._declined[number] = matcher.declined[node]

    def _add_family(self, shortcut: Any, members: dict[int, Params]) -> None:
        candidates, paths = tuple(members), [self.paths[number] for number in members]
        if self.request.keep_models or self.request.statistic is not None:
            raise Decline("the fitted models are asked for")
        if (
            shortcut.most_rows < math.inf
            and self.request.splits.mean_sizes()[0] > shortcut.most_rows
        ):
            raise Decline("there are too many rows for it to pay")
        fields: dict[str, Any] = {"request": self.request, "paths": paths, "shortcut": shortcut}
        fields["members"] = list(members.values())
        if isinstance(shortcut, FitlessShortcut):
            self.units.append(ScoresWithoutFits(candidates, shortcut.splits_at_once, **fields))
        elif any(use.needs != "responses" for path in paths for use in path.scorers):
            raise Decline("a scorer looks at the model itself")
        elif isinstance(shortcut, SweepShortcut):
            unit = FamilyOnSplits(candidates, before=self.steps_before(candidates[0]), **fields)
            at_once = shortcut.splits_at_once(unit.sweep(self.job))
            self.units.append(replace(unit, splits_at_once=at_once))
        else:
            self.units.append(FamilyOnSplit(candidates, **fields))

    def _in_tree_order(self) -> list[list[int]]:
        """Group the units that share a first step or a memo; those that share more are adjacent."""
        in_family = {c for unit in self.units[len(self.paths) :] for c in unit.candidates}
        rank: dict[object, int] = {}
        groups: dict[object, list[tuple[list[int], int]]] = defaultdict(list)
        for number, unit in enumerate(self.units):
            if number in in_family or number in self._twins.reasons:
                continue
            earlier = self.paths[unit.candidates[0]].last.path[:-1]
            branches: list[object] = [each for n in earlier for each in (n.siblings or n, n)]
            if getattr(unit.shortcut, "uses_memo", False):
                branches.append(unit.shortcut)
            if branches and isinstance(unit, PlainFit | FamilyOnSplit):
                place = [rank.setdefault(branch, len(rank)) for branch in branches]
                groups[branches[0]].append((place, number))
            else:
                groups[number].append(([], number))
        ordered = [[number for _, number in sorted(group)] for group in groups.values()]
        if not self.request.is_open_ended:
            return ordered
        # A group runs split by split, so only small ones finish their candidates early.
        size = _MOST_UNITS_IN_OPEN_ENDED_GROUP
        small = [group[at : at + size] for group in ordered for at in range(0, len(group), size)]
        return sorted(small, key=lambda group: min(self.units[n].candidates[0] for n in group))


def _mark_lasting(steps: Sequence[Node]) -> None:
    """Name the first steps that a search leaves as they are, alike in all its requests."""
    key: tuple[int, ...] = ()
    for node in takewhile(lambda node: not node.overrides, steps):
        node.lasting_key = key = (*key, id(node.estimator))


def _code_in_rows(job: Job) -> set[Any]:
    """Find the classes of X and y, and of any objects in their rows."""
    if _code_in_rows not in job.memo:
        code = code_in([rows for rows in (job.X, job.y) if holds_containers(rows)])
        job.memo[_code_in_rows] = code | {type(job.X), type(job.y)}
    return job.memo[_code_in_rows]


def _is_large(job: Job) -> bool:
    return isinstance(job.X, LazyRows) and not job.X.source.is_small


@functools.lru_cache(maxsize=256)
def _task_name(name: str | None, kind: type) -> str:
    names = (name or "", kind.__name__, "model")
    words = (re.sub("[^a-z]|classifier$|regressor$", "", each.lower()) for each in names)
    return f"fit-{next(filter(None, words))}"


def _code_of(scorer: Scorer) -> Any:
    # The scorer of `scoring=None` holds the estimator, whose code is the candidates'.
    members = named_scorers(scorer.function) or {"": scorer.function}
    return [each for each in members.values() if not calls_own_score(each)], dict(scorer.params)


def _use_of(scorer: Scorer, own_score: Any, only_predicts: bool) -> ScorerUse:
    name, function, params = scorer.name, scorer.function, scorer.params
    only_weights = params.keys() <= {"sample_weight"}
    if parts := scorer_parts(function):
        metric = block_metric(function) if only_weights else None
        return ScorerUse(name, function, params, "responses", parts.methods, metric)
    if not calls_own_score(function) or own_score is None:
        return ScorerUse(name, function, params, "whole model")
    if own_score in USUAL_SCORES and only_weights:
        return ScorerUse(name, own_score, params, "responses", ("predict",), _metric_of(own_score))
    if only_predicts and not params:
        of_predictions = functools.partial(score_of_predictions, own_score)
        return ScorerUse(name, of_predictions, params, "responses", ("predict",))
    return ScorerUse(name, function, params, "last step")


@functools.cache
def _metric_of(usual_score: Any) -> BlockMetric | None:
    return block_metric(get_scorer(USUAL_SCORES[usual_score]))

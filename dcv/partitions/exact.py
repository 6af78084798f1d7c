"""Ridge and least squares from sums of products, with the algebra of the in-memory shortcut."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, Ridge

from dcv.core.outcomes import Outcomes, Status
from dcv.metrics.mergeable import Spread
from dcv.partitions.lanes import Lane, run_lanes
from dcv.partitions.linear_fits import LinearFits, fitted_estimator
from dcv.partitions.scoresheet import Scoresheet
from dcv.partitions.scoring import Scoring
from dcv.partitions.source import Source, role_of
from dcv.partitions.sums import Summed, Sums
from dcv.planning.matching import Family, Matcher
from dcv.planning.tree import Tree
from dcv.scheduler.session import Session
from dcv.shortcuts.linear.model import Model
from dcv.shortcuts.linear.primal import Primal
from dcv.shortcuts.protocol import Decline, Step, SweepShortcut
from dcv.worker.plan import Node, Plan
from dcv.worker.request import Candidate

UNPROVEN = "its columns are collinear, badly scaled or not finite, so sums would lose digits"
_MOST_FEATURES = 1000


@dataclass(frozen=True)
class Linear:
    """Candidates that differ only in their penalty."""

    candidates: list[int]
    model: Model
    weights: Any


def linear_families(source: Source, plan: Plan) -> tuple[list[Linear], dict[int, str]]:
    """With the reason for each linear candidate that is in none."""
    tree, users = Tree(), defaultdict(list)
    for number, route in enumerate(plan.routes):
        if type(route.last.estimator) in (Ridge, LinearRegression):
            users[route.last].append(number)
    found: list[Linear] = []

    def objection(family: Family) -> str | None:
        first: Node = family.nodes[0]
        pairs = zip(family.nodes, family.members, strict=True)
        candidates, members = zip(
            *((n, own) for node, own in pairs for n in users[node]), strict=True
        )
        try:
            _check_columns(source)
            if any(node.fit_params for node in first.path[:-1]):
                raise Decline("an earlier step takes fit arguments")
            before = [Step(type(node.estimator), tree.params(node)) for node in first.path[:-1]]
            weights = role_of(first.fit_params.get("sample_weight"))
            if np.shape(first.fit_params.get("sample_weight", source.starts[:0])) not in (
                (0,),
                (source.n_rows,),
            ):
                raise Decline("the weights are not one number for each row")
            found.append(Linear(list(candidates), Model.of(members, before), weights))
        except Decline as reason:
            return str(reason)
        return None

    matcher = Matcher(tree, exact=True)
    list(matcher.families(users, (SweepShortcut,), objection))
    return found, {n: why for node, (_, why) in matcher.declined.items() for n in users[node]}


def _check_columns(source: Source) -> None:
    X, y = source.empty["X"], source.empty.get("y")
    if not isinstance(X, np.ndarray | pd.DataFrame) or X.ndim != 2 or y is None:
        raise Decline("the features are not a dense table with a target")
    dtypes = [d for v in (X, y) for d in (v.dtypes if isinstance(v, pd.DataFrame) else [v.dtype])]
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        raise Decline("the features or the target are not all numbers")
    if X.shape[1] > _MOST_FEATURES:
        raise Decline(f"there are more than {_MOST_FEATURES} features")


@dataclass(frozen=True)
class ExactFits:
    """All linear families of a request. Its table has their candidates, one after another."""

    session: Session
    source: Source
    sums: Sums
    scoring: Scoring
    families: Sequence[Linear]
    candidates: Sequence[Candidate]

    def run(self, numbers: range, n_test: float, lanes: Sequence[Lane]) -> Outcomes:
        """On a block of splits. What cannot be vouched for is left DECLINED."""
        scoring, start = self.scoring, time.perf_counter()
        needed = [None, scoring.weights, *(family.weights for family in self.families)]
        weightings = {id(weights): weights for weights in needed}
        found = self.sums.of(scoring.assignment, numbers, list(weightings.values()))
        summed = dict(zip(weightings, found, strict=True))
        with np.errstate(all="ignore"):
            fits, proven = self._solve(summed, n_test)
        out, fitted = Outcomes(*fits.shape), time.perf_counter()
        if proven.any():
            self._score(fits, proven, summed[id(scoring.weights)], numbers, lanes, out)
        out.status[:] = np.where(proven, np.maximum(out.status, Status.OK), Status.DECLINED)
        out.shared[:], out.n_fits = proven, len(self.families)
        out.fit_time[:] = (fitted - start) / proven.size
        out.score_time[:] = (time.perf_counter() - fitted) / proven.size
        return out

    def _solve(self, summed: dict[int, Summed], n_test: float) -> tuple[LinearFits, np.ndarray]:
        plain, empty = summed[id(None)], self.source.empty
        n_scored = np.maximum(n_test if plain.test is None else plain.test.count, 1)
        solved = [
            Primal(each.model, empty["X"].shape[1], summed[id(each.weights)].train, plain.train)
            .lines(plain.total, n_scored)
            .scored_on(n_scored)
            for each in self.families
        ]
        slopes, intercepts, proven = (
            np.concatenate([getattr(lines, name) for lines in solved], axis=1)
            for name in ("slopes", "intercepts", "proven")
        )
        slopes[~proven], intercepts[~proven] = 0, 0
        owners = [family for family in self.families for _ in family.candidates]

        def model(row: int, split: int) -> Any:
            only = np.eye(len(slopes))[split : split + 1]
            moments = (each.train.mixed(only) for each in (summed[id(owners[row].weights)], plain))
            lines = slopes[split, row], intercepts[split, row]
            return fitted_estimator(self.candidates[row], empty, *lines, *moments)

        return LinearFits(slopes, intercepts, empty["y"].ndim == 1, model), proven.T

    def _score(
        self,
        fits: LinearFits,
        proven: np.ndarray,
        summed: Summed,
        numbers: range,
        lanes: Sequence[Lane],
        out: Outcomes,
    ) -> None:
        scoring, lines = self.scoring, replace(fits, model=None)
        if not scoring.is_mergeable:
            request = replace(scoring.request, keep_models=False)
            on_rows = replace(scoring, statistics=(), request=request)
            make_fits = partial(_some, lines, proven)
            scored = run_lanes(self.session, on_rows, numbers, lanes, make_fits)
            out.paste(scored, range(len(proven)), 0)
            scoring = replace(scoring, readings=(), forms=())
        sheet = Scoresheet(scoring, fits, numbers)  # type: ignore[arg-type]
        if known := self._from_moments(scoring, fits, proven, summed):
            sheet.summaries = known
        elif sheet.summaries:
            sheet.fill(self.session, self.source, lines)
        with self.session.job.config.applied():
            sheet.finish(out, proven)

    def _from_moments(
        self, scoring: Scoring, fits: LinearFits, proven: np.ndarray, summed: Summed
    ) -> list[np.ndarray] | None:
        """Squared errors need no second pass, unless the fit is so close that they cancel."""
        sides = {"train": summed.train, "test": summed.test, "all": summed.total}
        rows = [sides[part] for part in scoring.request.parts for _ in scoring.forms]
        if None in rows or not all(isinstance(form, Spread) for form in scoring.forms):
            return None
        to_each = np.ones((fits.shape[1], 1))
        with np.errstate(all="ignore"):
            found: Any = [
                fits.spread_on(each.mixed(to_each) if each is summed.total else each, proven)
                for each in filter(None, rows)
            ]
        return None if any(each is None for each in found) else found


def _some(
    fits: LinearFits, proven: np.ndarray, _: Source, candidates: range, splits: range, out: Outcomes
) -> Any:
    out.status[~proven[np.ix_(candidates, splits)]] = Status.DECLINED
    return fits.some(candidates, splits)

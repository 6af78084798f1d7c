"""The rows of one split as they pass through the steps that candidates share.

A step is shared only if sharing cannot show: what it gives can be copied deeply, it leaves its
input and the global generators alone, and transforming leaves the step as it was. Otherwise each
candidate runs it.
"""

import copy
import random
import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from dcv.core.anatomy import fingerprint
from dcv.core.outcomes import Outcomes, Part, ShortcutUse, Warned
from dcv.core.seeds import peek_global_seed
from dcv.core.sklearn_private import named_scorers, rows_of_params, safe_split
from dcv.data.rows import (
    LazyRows,
    approximate_bytes,
    are_equal,
    copies_deeply,
    deep_copy,
    holds_containers,
    take,
)
from dcv.splits.recipes import Split
from dcv.splits.safe import Pair
from dcv.worker.boosters import keep_catboost_quiet
from dcv.worker.branches import BranchFits
from dcv.worker.config import recording_warnings
from dcv.worker.request import Job, Request
from dcv.worker.seeding import TrialSeeder
from dcv.worker.steps import Node

# "fit" is what `fit_transform` gave; "train" is the same rows through `transform`, which differs.
# Under early stopping, the "validation" rows are among those of "train", but not of "fit".
Rows = Part | Literal["fit", "validation"]

_MOST_LASTING_BYTES = 512 * 2**20  # of the rows that a process keeps from request to request


class SplitData:
    """The raw rows of a split. Whoever is lent rows may write to them."""

    def __init__(self, job: Job, request: Request, number: int, first: Node) -> None:
        self.job, self.request, self.number, self.first = job, request, number, first
        self.depth = 0  # how many steps the rows have passed
        self._lock = threading.RLock()
        self._child: SharedSteps | None = None
        self._failed: set[Node] = set()
        self._memo: tuple[object, dict[Any, Any]] = (None, {})

    @cached_property
    def split(self) -> Split:
        return self.request.splits[self.number]

    @cached_property
    def _stopping_rows(self) -> Pair | None:
        """The rows to fit and the rows to validate on, if the last step stops on some."""
        if self.shared:
            return self.raw._stopping_rows
        if (stopping := self.first.stopping) is None:
            return None
        train, metadata = self.split.train, self.first.row_metadata
        y = self.targets("train") if stopping.classifies else None
        sides = stopping.split(len(train), y, take(metadata, train))
        return None if sides is None else (train[sides[0]], train[sides[1]])

    @property
    def has_validation(self) -> bool:
        return self._stopping_rows is not None

    @property
    def raw(self) -> "SplitData":
        """The rows before any step."""
        return self.shared[0].parent if self.shared else self

    @property
    def shared(self) -> tuple["SharedSteps", ...]:
        """The shared steps that the rows have passed."""
        return ()

    @property
    def is_resampled(self) -> bool:
        """Whether the rows to fit are no longer the split's training rows."""
        return any(node.resampled_by for steps in self.shared for node in steps.nodes)

    def ids(self, *place: Any) -> tuple[Any, ...]:
        """Give the ids from which a seed for this place in a pipeline is derived."""
        return self.request.seed, self.request.first_split + self.number, *place

    @property
    def must_show_writes(self) -> bool:
        """Whether a write to these rows could reach a score, were the pipeline fitted whole.

        scikit-learn scores the rows that it fitted, and a user's step may keep what it returns.
        """
        if any(node.is_users_code for steps in self.shared for node in steps.nodes):
            return True
        n_scorers = sum(len(named_scorers(s.function) or [s]) for s in self.request.scorers)
        return self.job.mirrors_sklearn and (len(self.request.parts) > 1 or n_scorers > 1)

    def index(self, rows: Rows) -> np.ndarray:
        if rows == "all":
            return np.arange(self.request.splits.n_rows)
        if rows in ("fit", "validation") and (sides := self._stopping_rows):
            return sides[rows == "validation"]
        if rows == "fit" and self.split.n_seen is not None:
            return self.split.train[self.split.n_seen :]
        return self.split.test if rows == "test" else self.split.train

    def lend(self, rows: Rows) -> Any:
        """Give a copy of the rows."""
        X = self.job.X
        if self.first.takes_kernel():
            columns = None if rows == "fit" else self.split.train
            return safe_split(self.first.build(), X, None, self.index(rows), columns)[0]
        if holds_containers not in self.job.memo:
            self.job.memo[holds_containers] = holds_containers(X) and copies_deeply(X)
        taken = take(X, self.index(rows))
        return deep_copy(taken) if self.job.memo[holds_containers] else taken

    def peek(self, rows: Rows) -> Any:
        """Give the rows, for reading only."""
        return self.lend(rows)

    def targets(self, rows: Rows) -> Any:
        order = self.split.target_order
        return take(self.job.y, self.index(rows) if order is None else order[self.index(rows)])

    def fit_params(self, node: Node, rows: Rows = "fit") -> dict[str, Any]:
        if not node.fit_params:
            return {}
        return rows_of_params(self.job.X, node.fit_params, self.index(rows))

    def build(self, node: Node, seeder: TrialSeeder, **changes: Any) -> Any:
        """Make a new estimator for a step, seeded by this split and the step's place."""
        estimator, ids = node.build(), self.ids(len(node.path) - 1)
        if changes:
            estimator.set_params(**changes)
        if node.may_write_to_input and not self.job.mirrors_sklearn:  # as any foreign model may
            keep_catboost_quiet(estimator)
        node.was_unseeded |= seeder.seed(estimator, ids)
        if node.may_use_global_generator:
            seeder.seed_globally(ids)
        return estimator

    def through(self, nodes: Sequence[Node]) -> "SplitData":
        """Give the rows after as many of these steps as can be shared."""
        data = self
        for node in nodes:
            data = data._after(node)
        return data

    def _after(self, node: Node) -> "SplitData":
        # Work comes in the order of the tree, so the latest child is the only one needed again.
        with self._lock:
            if not node.is_shareable or node in self._failed:
                return self
            if self._child is None or self._child.nodes[-1] is not node:
                self._child = None
                if self._memo[0] is not node.siblings:
                    self._memo = (node.siblings, {})
                try:
                    child = SharedSteps(self, node.path[self.depth :], self._memo[1])
                except Exception:  # each candidate runs the step, and fails as the user knows it
                    self._failed.add(node)
                    return self
                self._child = child if node.is_shareable else None
            return self._child or self

    def charge(self, out: Outcomes, rows: list[int]) -> None:
        """Give these trials their share of the time, and all the warnings, of the shared steps."""
        if isinstance(self.job.X, LazyRows) and rows:
            out.shortcuts[self.job.X.fit_method] += len(rows)
        for steps in self.shared:
            out.fit_time[rows] += steps.seconds / steps.nodes[-1].n_candidates
            out.shared[rows] = True
            out.warnings.update((row, warned) for row in rows for warned in steps.warnings)
            out.drew_random_numbers |= steps.used_rng
            out.n_fits += steps.n_fits
            steps.n_fits = 0
            if steps.shortcut_use is not None:
                out.shortcuts[steps.shortcut_use] += len(rows)

    def forget(self) -> None:
        """Free what was transformed now, rather than when the cycles are collected."""
        child, self._child, self._memo = self._child, None, (None, {})
        if child is not None:
            child.forget()


class SharedSteps(SplitData):
    """The rows after one more step; or after several, if those in between could not be shared."""

    def __init__(self, parent: SplitData, nodes: Sequence[Node], memo: dict[Any, Any]) -> None:
        super().__init__(parent.job, parent.request, parent.number, parent.first)
        self.parent, self.nodes = parent, nodes
        self.split, self.depth = parent.split, len(nodes[-1].path)
        self.warnings: list[Warned] = []
        self.n_fits = 0  # whoever counts these sets it to 0 again
        self.shortcut_use: ShortcutUse | None = None
        self._fitted: list[Any] = []
        self._rows: dict[Rows, Any] = {}
        self._resampled_targets: Any = None
        self._is_derived = False
        lasting = self.job.memo.setdefault(SharedSteps, {})
        key = (nodes[-1].lasting_key, len(nodes), self.ids(), self.first.stopping)
        if key in lasting:
            vars(self).update(lasting[key][1], seconds=0.0)
            return
        self._run(memo)
        if nodes[-1].lasting_key and nodes[-1].is_shareable and not nodes[0].siblings:
            n_bytes = sum(map(approximate_bytes, self._rows.values()))
            if n_bytes + sum(size for size, _ in list(lasting.values())) <= _MOST_LASTING_BYTES:
                names = ("_fitted", "_rows", "_resampled_targets", "warnings", "used_rng")
                lasting[key] = n_bytes, {name: vars(self)[name] for name in names}

    def _run(self, memo: dict[Any, Any]) -> None:
        nodes, start = self.nodes, time.perf_counter()
        with TrialSeeder(self.job.must_repeat) as seeder, recording_warnings() as caught:
            siblings = nodes[0].siblings if len(nodes) == 1 else None
            if siblings and siblings.shortcut:
                self._is_derived = self._derive(seeder, memo)
            branches = BranchFits(nodes[0], memo) if siblings and not siblings.shortcut else None
            is_harmless = self._is_derived or self._fit(seeder, branches)
            self.seconds = time.perf_counter() - start
            is_harmless = is_harmless and copies_deeply(self._rows["fit"])
            is_harmless = is_harmless and copies_deeply(self._resampled_targets)
            nodes[-1].is_shareable &= is_harmless and self._transform_all(seeder)
        self.used_rng = seeder.used_rng
        self.warnings += caught

    @property
    def shared(self) -> tuple["SharedSteps", ...]:
        return (*self.parent.shared, self)

    def _derive(self, seeder: TrialSeeder, memo: dict[Any, Any]) -> bool:
        """Have a shortcut give the step from one fit for all its siblings, if it can."""
        (node,) = self.nodes
        siblings = node.siblings
        assert siblings is not None and siblings.shortcut is not None
        fold = SplitFold(self.parent, siblings.nodes, seeder)
        arguments = (siblings.members, siblings.nodes.index(node), fold, memo)
        # Each member is owed the warnings of the shared fit, whichever came first and ran it.
        shared: list[Warned] = memo.setdefault(Warned, [])
        try:
            with recording_warnings() as own:
                derived = siblings.shortcut.fit_transform(*arguments)
            if own and fold.n_fits:
                caught = own
                with recording_warnings() as own:
                    derived = siblings.shortcut.fit_transform(*arguments)
                shared += [warned for warned in caught if warned not in (*own, *shared)]
        except Exception as error:
            self.shortcut_use = ShortcutUse(siblings.shortcut.name, str(error))
            if fold.n_fits and own:
                memo.clear()  # the next member fits again, and hears these warnings itself
            return False
        finally:
            self.n_fits += fold.n_fits
        self._fitted, self._rows["fit"] = [derived[0]], derived[1]
        self.shortcut_use = ShortcutUse(siblings.shortcut.name)
        self.warnings += [*shared, *own]
        return True

    def _fit(self, seeder: TrialSeeder, branches: BranchFits | None) -> bool:
        """Fit the steps, and say whether they left alone what others will read."""
        self._fitted = [self.build(node, seeder) for node in self.nodes]
        lent, lent_y = self.parent.lend("fit"), self.parent.targets("fit")
        X, y, states = lent, lent_y, self._global_states()
        for node, step in zip(self.nodes, self._fitted, strict=True):
            params = self.fit_params(node)
            if node.resampled_by:
                X, y = step.fit_resample(X, y)
                self._resampled_targets = y
            elif branches is not None:
                with branches.inside(step):
                    X = step.fit_transform(X, y)
                self.warnings += branches.warnings
                self.shortcut_use = ShortcutUse("shared branches") if branches.n_reused else None
            elif hasattr(step, "fit_transform"):
                X = step.fit_transform(X, y, **params)
            else:
                X = step.fit(X, y, **params).transform(X)
        self._rows["fit"] = X
        self.n_fits += len(self.nodes)
        # In a pipeline, later steps see what these did to y.
        is_y_kept = not self._may_write or are_equal(lent_y, self.parent.targets("fit"))
        return is_y_kept and self._left_alone("fit", lent, states)

    def _transform_all(self, seeder: TrialSeeder) -> bool:
        """Transform the rows that will be scored, and say whether doing so once serves all."""
        try:
            before = fingerprint(self._changeable())
        except Exception:  # it cannot be pickled, so nothing tells whether it changes
            return False
        parts: list[Rows] = ["validation"] if self.has_validation else []
        for part in [*parts, *self.request.parts]:
            if any(node.may_use_global_generator for node in self.nodes):
                seeder.seed_globally(self.ids(self.depth, part))
            lent, states = self.parent.lend(part), self._global_states()
            self._rows[part] = self._transform(lent, seeder)
            if not (copies_deeply(self._rows[part]) and self._left_alone(part, lent, states)):
                return False
        return before == fingerprint(self._changeable())

    def _transform(self, X: Any, seeder: TrialSeeder) -> Any:
        if (siblings := self.nodes[0].siblings) and siblings.shortcut and self._is_derived:
            fold = SplitFold(self.parent, siblings.nodes, seeder)
            return siblings.shortcut.transform(self._fitted[0], X, fold)
        for _, step in self._transformers():
            X = step.transform(X)
        return X

    def _transformers(self) -> list[tuple[Node, Any]]:
        steps = zip(self.nodes, self._fitted, strict=True)
        return [(node, step) for node, step in steps if not node.resampled_by]

    def _changeable(self) -> list[Any]:
        return [step for node, step in self._transformers() if node.may_change_when_used]

    @property
    def _may_write(self) -> bool:
        return any(node.may_write_to_input for node in self.nodes)

    def _global_states(self) -> Any:
        """Give the states of the global generators, if the user's own code could change them."""
        is_watched = any(node.is_users_code for node in self.nodes)
        return is_watched and (random.getstate(), peek_global_seed())

    def _left_alone(self, rows: Rows, lent: Any, states: Any) -> bool:
        """Whether the global generators, and the input where it matters, are as they were."""
        is_watched = self._may_write and self.parent.must_show_writes
        is_written = is_watched and not are_equal(lent, self.parent.peek(rows))
        return not is_written and states == self._global_states()

    def fitted_steps(self) -> list[Any]:
        """Copy the steps for a model that the user's code gets, and may change."""
        try:
            return copy.deepcopy(self._fitted)
        except Exception:
            return self._fitted

    def peek(self, rows: Rows) -> Any:
        return self._rows[rows]

    def lend(self, rows: Rows) -> Any:
        return deep_copy(self._rows[rows])

    def targets(self, rows: Rows) -> Any:
        if rows == "fit" and self._resampled_targets is not None:
            return deep_copy(self._resampled_targets)
        return self.parent.targets(rows)


class SplitFold:
    """The training rows of a split, as the `Fold` that a shortcut is given."""

    def __init__(self, data: SplitData, nodes: list[Node], seeder: TrialSeeder) -> None:
        self.kind = type(nodes[0].estimator)
        self.lasting = data.job.memo.setdefault(SplitFold, {})
        self.n_fits = 0
        self.memo: dict[Any, Any] = {}
        self.warnings: list[Any] = []
        self.savings: set[str] = set()
        self._data, self._nodes, self._seeder = data, nodes, seeder

    @cached_property
    def X(self) -> Any:
        return self._data.peek("fit")

    @cached_property
    def y(self) -> Any:
        return self._data.targets("fit")

    @cached_property
    def fit_params(self) -> dict[str, Any]:
        return self._data.fit_params(self._nodes[0])

    def build(self, member: int, /, **changes: Any) -> Any:
        self.n_fits += 1
        return self._data.build(self._nodes[member], self._seeder, **changes)

    def fit(self, member: int, X: Any = None, /, **changes: Any) -> Any:
        estimator, data = self.build(member, **changes), self._data
        X = data.lend("fit") if X is None else X
        estimator.fit(X, data.targets("fit"), **data.fit_params(self._nodes[member]))
        return estimator


_cache_lock = threading.RLock()


class JobData:
    """A job's rows as units of work get them, keeping the shared steps that will be used again."""

    # In the caller, this runs a function on each item among the workers: see `Session.map`.
    map: Callable[..., Any]

    def __init__(self, job: Job, splits_to_keep: int = 1) -> None:
        self.job = job
        self.shared_seconds = 0.0
        self._splits_to_keep = splits_to_keep

    def split(self, request: Request, number: int, last: Node, shared: Sequence[Node]) -> SplitData:
        """Give a split's rows for the step `last`, after as many shared steps as can be."""
        first, start = last.path[0], time.perf_counter()
        data = SplitData(self.job, request, number, first)
        if not shared:
            return data
        key = (id(request), number, id(first.siblings or first), first.stopping)
        with _cache_lock:
            cache = self.job.memo.setdefault(SplitData, {})
            data = cache.pop(key, data)
            while len(cache) >= self._splits_to_keep:
                cache.pop(next(iter(cache))).forget()
            cache[key] = data
        data = data.through(shared)
        self.shared_seconds += time.perf_counter() - start
        return data


def forget_splits(job: Job) -> None:
    """Free the shared steps that this process has kept for a job."""
    with _cache_lock:
        for data in job.memo.pop(SplitData, {}).values():
            data.forget()

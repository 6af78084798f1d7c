"""The rows of one split as they pass through the steps of a pipeline, each step fitted once."""

import copy
import threading
import time
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

import numpy as np
from sklearn.utils import get_tags

from dcv.core.outcomes import Failure, Part, ShortcutUse, Warned
from dcv.core.sklearn_private import rows_of_params, safe_split
from dcv.data.rows import are_equal, private_copy, take
from dcv.splits.recipes import Split
from dcv.worker.config import recording_warnings
from dcv.worker.dice import TrialSeeder
from dcv.worker.fold import StageFold
from dcv.worker.plan import Node, Plan
from dcv.worker.request import Job

# "fit" is what `fit_transform` gave; "train" is the same rows through `transform`, which differs.
Rows = Part | Literal["fit"]


class SplitData:
    """The raw rows of a split. Whoever is lent rows may write to them."""

    failure: Failure | None = None
    wrote_to_input = False

    def __init__(self, job: Job, plan: Plan, number: int, first: Node) -> None:
        self.job = job
        self.plan = plan
        self.split: Split = plan.request.splits[number]
        self.ids: tuple[Any, ...] = (plan.request.seed, plan.request.first_split + number)
        self.transformed: tuple[Transformed, ...] = ()
        self._first_node = first
        self._first: Any = None
        self._start()

    def _start(self) -> None:
        self._lock = threading.RLock()
        self._child: Transformed | None = None
        self._memo: tuple[object, dict[Any, Any]] = (None, {})

    def index(self, rows: Rows) -> np.ndarray:
        if rows == "all":
            return np.arange(self.plan.request.splits.n_rows)
        if rows == "fit" and self.split.n_seen is not None:
            return self.split.train[self.split.n_seen :]
        return self.split.test if rows == "test" else self.split.train

    @cached_property
    def _is_square(self) -> bool:
        """Whether the first step takes a precomputed kernel, which is cut on both axes."""
        if self._first is None:
            self._first = self._first_node.build()
        has_tags = hasattr(self._first, "__sklearn_tags__")  # a pipeline's step need not have
        return has_tags and get_tags(self._first).input_tags.pairwise

    def lend(self, rows: Rows) -> Any:
        if not self._is_square:
            return take(self.job.X, self.index(rows))
        columns = None if rows == "fit" else self.split.train
        return safe_split(self._first, self.job.X, None, self.index(rows), columns)[0]

    def peek(self, rows: Rows) -> Any:
        """The rows, for reading only."""
        return self.lend(rows)

    def targets(self, rows: Rows) -> Any:
        order = self.split.target_order
        return take(self.job.y, self.index(rows) if order is None else order[self.index(rows)])

    def fit_params(self, node: Node) -> dict[str, Any]:
        if not node.fit_params:
            return {}
        return rows_of_params(self.job.X, node.fit_params, self.index("fit"))

    def prepare(self, node: Node, dice: TrialSeeder, **changes: Any) -> Any:
        """A new, seeded estimator for a step that follows this stage."""
        estimator = node.build()
        if changes:
            estimator.set_params(**changes)
        self._first = estimator
        dice.lend(estimator, (*self.ids, len(self.transformed)), node.may_use_global_generator)
        return estimator

    def through(self, last: Node | None) -> "SplitData":
        """The stage after these steps, or the first that failed."""
        stage = self
        for node in last.path if last else ():
            stage = stage._after(node)
            if stage.failure:
                break
        return stage

    def _after(self, node: Node) -> "Transformed":
        # Work comes in the order of the tree, so the latest child is the only one needed again.
        with self._lock:
            if self._child is not None and self._child.node is node:
                return self._child
            self._child = None
            if self._memo[0] is not node.siblings:
                self._memo = (node.siblings, {})
            child = Transformed(self, node, self._memo[1])
            if node.n_candidates > 1:
                self._child = child
            return child

    def forget(self) -> None:
        """Free what was transformed now, rather than when the cycles are collected."""
        child, self._child, self._memo = self._child, None, (None, {})
        if child is not None:
            child.forget()


class Transformed(SplitData):
    """The rows after one more step."""

    def __init__(self, parent: SplitData, node: Node, memo: dict[Any, Any]) -> None:
        self.job, self.plan, self.split, self.ids = (
            parent.job,
            parent.plan,
            parent.split,
            parent.ids,
        )
        self.node = node
        self.warnings: list[Warned] = []
        self.seconds = 0.0
        self.n_fits = 1  # whoever counts these sets it to 0
        self.shortcut_use: ShortcutUse | None = None
        self._parent = parent
        self._rows: dict[Rows, Any] = {}
        self._start()
        start = time.perf_counter()
        with TrialSeeder() as dice:
            if not (node.siblings and self._derive(dice, memo)):
                self._fit(dice)
        self.drew_random_numbers = dice.used_rng
        self.seconds = time.perf_counter() - start

    @property
    def transformed(self) -> tuple["Transformed", ...]:  # type: ignore[override]
        return (*self._parent.transformed, self)

    def _derive(self, dice: TrialSeeder, memo: dict[Any, Any]) -> bool:
        siblings = self.node.siblings
        assert siblings is not None
        fold = StageFold(self._parent, siblings.nodes, dice)
        arguments = (siblings.members, siblings.nodes.index(self.node), fold, memo)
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
            self.n_fits += fold.n_fits
            if fold.n_fits and own:
                memo.clear()  # the next member fits again, and hears these warnings itself
            return False
        self.fitted, self._rows["fit"] = derived
        self.shortcut_use = ShortcutUse(siblings.shortcut.name)
        self.n_fits = fold.n_fits
        self.warnings += [*shared, *own]
        return True

    def _fit(self, dice: TrialSeeder) -> None:
        parent, node = self._parent, self.node
        step = self.fitted = parent.prepare(node, dice)
        X, y, params = parent.lend("fit"), parent.targets("fit"), parent.fit_params(node)
        with recording_warnings() as caught:
            try:
                if hasattr(step, "fit_transform"):
                    self._rows["fit"] = step.fit_transform(X, y, **params)
                else:
                    self._rows["fit"] = step.fit(X, y, **params).transform(X)
            except Exception as error:
                if self.plan.request.raise_fit_errors:
                    raise
                self.failure = Failure.of(error)
        self.warnings += caught
        if node.may_write_to_input:
            # In a pipeline, later steps see what this one did to y.
            self.wrote_to_input = not are_equal(y, parent.targets("fit")) or (
                self.plan.watches_writes and not are_equal(X, parent.peek("fit"))
            )

    def hand_out(self) -> Any:
        """The fitted step, for a model that the user's code gets. Ours may change as it is used."""
        is_at_risk = self.node.n_candidates > 1 and self.node.may_write_to_input
        with suppress(Exception):
            return copy.deepcopy(self.fitted) if is_at_risk else self.fitted
        return self.fitted

    def peek(self, rows: Rows) -> Any:
        with self._lock:
            if rows not in self._rows:
                X = self._parent.lend(rows)
                with TrialSeeder() as dice, recording_warnings() as caught:
                    if self.node.may_use_global_generator:
                        dice.seed_globally((*self.ids, len(self.transformed), rows))
                    self._rows[rows] = self._transform(X, dice)
                self.drew_random_numbers |= dice.used_rng
                self.warnings += caught
            return self._rows[rows]

    def _transform(self, X: Any, dice: TrialSeeder) -> Any:
        siblings, use = self.node.siblings, self.shortcut_use
        if siblings is None or use is None or use.declined_because is not None:
            return self.fitted.transform(X)
        fold = StageFold(self._parent, siblings.nodes, dice)
        return siblings.shortcut.transform(self.fitted, X, fold)

    def lend(self, rows: Rows) -> Any:
        if rows == "fit" and self.node.n_candidates == 1 and not self.plan.watches_writes:
            return self._rows.pop(rows)
        return private_copy(self.peek(rows))

"""A stage as shortcuts see it."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from dcv.worker.dice import TrialSeeder
from dcv.worker.plan import Node

if TYPE_CHECKING:
    from dcv.worker.split_data import SplitData


class StageFold:
    def __init__(self, stage: "SplitData", nodes: list[Node], dice: TrialSeeder) -> None:
        self.kind = type(nodes[0].estimator)
        self.lasting = stage.job.memo.setdefault(StageFold, {})
        self.n_fits = 0
        self._stage = stage
        self._nodes = nodes
        self._dice = dice

    @cached_property
    def X(self) -> Any:
        return self._stage.peek("fit")

    @cached_property
    def y(self) -> Any:
        return self._stage.targets("fit")

    @cached_property
    def fit_params(self) -> dict[str, Any]:
        return self._stage.fit_params(self._nodes[0])

    def build(self, member: int, /, **changes: Any) -> Any:
        self.n_fits += 1
        return self._stage.prepare(self._nodes[member], self._dice, **changes)

    def fit(self, member: int, X: Any = None, /, **changes: Any) -> Any:
        estimator = self.build(member, **changes)
        X = self._stage.lend("fit") if X is None else X
        estimator.fit(X, self._stage.targets("fit"), **self._stage.fit_params(self._nodes[member]))
        return estimator

"""Fits by `partial_fit`. A pass reads each partition once for all of a lane's models."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from dcv.core.outcomes import Outcomes, Status
from dcv.data.rows import take
from dcv.partitions.capacity import give_back_memory
from dcv.partitions.models import Models, Transforms, charged_to
from dcv.partitions.scoresheet import rows_counted
from dcv.partitions.scoring import Scoring
from dcv.partitions.source import Partition, Source, role_of
from dcv.worker.plan import CandidatePath, Node
from dcv.worker.trial import fill


def _needs_no_fit(step: Any) -> bool:
    return hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit


def why_not_streamed(route: CandidatePath) -> str | None:
    for node in route.last.path:
        step = node.build()
        if not (hasattr(step, "partial_fit") or _needs_no_fit(step)):
            return f"{type(step).__name__} has no partial_fit"
        if unknown := node.fit_params.keys() - {"sample_weight"}:
            return f"its fit takes {min(unknown)}"
    return None


def partition_order(source: Source, seed: int, epoch: int) -> list[int]:
    return np.random.default_rng([seed, epoch]).permutation(source.occupied).tolist()


@dataclass(frozen=True)
class Streamer:
    """Each transformer gets one pass in the table's order, then each last step `epochs` passes."""

    routes: Sequence[CandidatePath]
    scoring: Scoring
    numbers: range
    epochs: int

    def __call__(self, source: Source, candidates: range, splits: range, out: Outcomes) -> Models:
        routes, start = self.routes[candidates.start : candidates.stop], time.perf_counter()
        users: dict[Node, list[int]] = defaultdict(list)
        for row, route in enumerate(routes):
            for node in route.last.path:
                users[node].append(row)
        built = [{node: node.build() for node in users} for _ in splits]
        lane = _Lane(self.scoring, self.numbers[splits.start : splits.stop], users, built, out)
        lasts = list(dict.fromkeys(route.last for route in routes))
        earlier = [n for n in users if n not in lasts and not _needs_no_fit(built[0][n])]
        for depth in sorted({len(node.path) for node in earlier}):
            lane.learn(source, [n for n in earlier if len(n.path) == depth], source.occupied)
        for epoch in range(self.epochs):
            lane.learn(source, lasts, partition_order(source, self.scoring.request.seed, epoch))
        out.fit_time[:] = (time.perf_counter() - start) / out.status.size
        out.n_fits = len(users) * len(splits)
        steps = [[[own[n] for n in route.last.path] for own in built] for route in routes]

        def model(row: int, split: int) -> Any:
            shell, fitted = routes[row].shell, steps[row][split]
            return fitted[0] if shell is None else fill(shell, iter(fitted))

        return Models(steps, model, self.scoring, out, lane.may_write)


@dataclass(frozen=True)
class _Lane:
    scoring: Scoring
    numbers: range
    users: Mapping[Node, list[int]]
    built: Sequence[Mapping[Node, Any]]  # for each split
    out: Outcomes

    @property
    def may_write(self) -> bool:
        return any(node.may_write_to_input for node in self.users)

    def learn(self, source: Source, nodes: Sequence[Node], order: Sequence[int]) -> None:
        weights = {node: role_of(node.fit_params.get("sample_weight")) for node in nodes}
        roles = [
            "X",
            *source.empty.keys() & {"y"},
            *weights.values(),
            *self.scoring.assignment.roles,
        ]
        for number in order:
            self._learn_from(source.read(number, roles), weights)
            give_back_memory()

    def _learn_from(self, part: Partition, nodes: Mapping[Node, Any]) -> None:
        assignment = self.scoring.assignment
        keys = assignment.keys(part)
        for split in range(len(self.built)):
            (counts,), _ = assignment.sides(keys, self.numbers[split : split + 1])
            if len(rows := rows_counted(counts)):
                self._learn_rows(part, rows, split, nodes)

    def _learn_rows(
        self, part: Partition, rows: np.ndarray, split: int, nodes: Mapping[Node, Any]
    ) -> None:
        own, transforms = (
            self.built[split],
            Transforms(take(part.columns["X"], rows), self.may_write),
        )
        for node, weights in nodes.items():
            users = self.users[node]
            if (self.out.status[users, split] != Status.OK).all():
                continue
            params = {} if weights is None else {"sample_weight": take(part.values(weights), rows)}
            if is_classifier(own[node]):
                params["classes"] = self.scoring.classes
            with charged_to(self.out, users, split):
                X = transforms.after([own[each] for each in node.path[:-1]])
                own[node].partial_fit(X, take(part.columns.get("y"), rows), **params)

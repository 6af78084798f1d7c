"""From responses to scores: by block where a metric allows it, else through its scorer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from dcv.core.outcomes import Failure, Outcomes, Part
from dcv.core.sklearn_private import checked_score, rows_of_params
from dcv.data.rows import take
from dcv.metrics import Block, Targets
from dcv.splits.recipes import Layout
from dcv.worker.config import recording_warnings
from dcv.worker.plan import ScorerUse
from dcv.worker.request import Job, Request


class Responses(NamedTuple):
    """What one model said about one split's held-out rows."""

    by_method: dict[str, Any]
    classes: Any


@dataclass(frozen=True)
class Answered:
    """Responses of some rows of an outcome table, on all of its splits."""

    part: Part
    rows: Sequence[int]
    layout: Layout
    target_orders: np.ndarray | None
    responses: Mapping[str, Any]  # each can be indexed by row, then by split
    classes: Any
    like: Any  # an estimator with the models' tags
    is_real: np.ndarray | bool = True  # False in cells whose responses only fill a gap

    def of_cell(self, position: int, split: int, columns: Any) -> Responses:
        # One line of responses may serve all the splits, as one line of rows may.
        own = {method: block[position] for method, block in self.responses.items()}
        picked = {method: lines[split if len(lines) > 1 else 0] for method, lines in own.items()}
        if not isinstance(columns, slice):
            picked = {method: response[columns] for method, response in picked.items()}
        return Responses(picked, self.classes)


class _StandIn:
    """Answers a scorer with responses that were already worked out."""

    def __init__(self, responses: Responses, like: Any) -> None:
        self._like = like
        if responses.classes is not None:
            self.classes_ = responses.classes
        for method, response in responses.by_method.items():
            setattr(self, method, _constant(method, response))

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._like)


def _constant(name: str, response: Any) -> Any:
    def method(X: Any) -> Any:
        return response

    method.__name__ = name
    return method


def response_method(reading: ScorerUse, model: Any) -> str | None:
    return next((method for method in reading.methods if hasattr(model, method)), None)


@dataclass(frozen=True)
class Scorecard:
    """Writes scores into one table of outcomes."""

    job: Job
    request: Request
    out: Outcomes

    def score(self, readings: Sequence[ScorerUse], answered: Answered) -> None:
        blocks: dict[int, Block | None] = {}
        rows = list(answered.rows)
        for reading in readings:
            weights = reading.params.get("sample_weight")
            if reading.metric is not None and id(weights) not in blocks:
                blocks[id(weights)] = self._block(answered, weights)
            block = blocks.get(id(weights))
            if reading.metric is None or block is None:
                values = np.full((len(rows), self.out.shape[1]), np.nan)
            else:
                values = reading.metric(block)
                self.out.score_table(answered.part, reading.name)[rows] = values
                self.out.fractional.add(reading.name)
            if np.isnan(values).any():
                self._ask_for_the_rest(reading, answered, values)
        if answered.part == "test" and self.request.keep_responses is not None:
            self._keep(answered)

    def _block(self, answered: Answered, weights: Any) -> Block | None:
        # The entry holds the weights, so that their id is not given to others.
        key = (Targets, id(weights))
        if key not in self.job.memo:
            self.job.memo[key] = (Targets.of(self.job.y, weights), weights)
        targets = self.job.memo[key][0]
        if targets is None or any(type(r) is not np.ndarray for r in answered.responses.values()):
            return None
        rows, counts = answered.layout
        if answered.target_orders is None:
            return Block(targets, rows, answered.responses, answered.classes, counts)
        shuffled = np.take_along_axis(answered.target_orders, rows, axis=1)
        own = np.broadcast_to(rows, shuffled.shape)
        return Block(
            targets, shuffled, answered.responses, answered.classes, counts, sample_rows=own
        )

    def _ask_for_the_rest(self, reading: ScorerUse, answered: Answered, values: np.ndarray) -> None:
        orders = answered.target_orders
        for position, split in np.argwhere(np.isnan(values) & answered.is_real).tolist():
            rows, columns = answered.layout.of_split(split)
            model = _StandIn(answered.of_cell(position, split, columns), answered.like)
            y = take(self.job.y, rows if orders is None else orders[split][rows])
            self.ask(reading, answered.part, (answered.rows[position], split), model, None, y, rows)

    def ask(
        self,
        reading: ScorerUse,
        part: Part,
        cell: tuple[int, int],
        model: Any,
        X: Any,
        y: Any,
        rows: np.ndarray,
    ) -> None:
        """Call the scorer itself."""
        params = rows_of_params(self.job.X, reading.params, rows) if reading.params else {}
        on_error = self.request.on_score_error
        with recording_warnings() as caught:
            try:
                scores = checked_score(
                    model, X, y, reading.scorer, params, "raise" if on_error is None else on_error
                )
            except Exception as error:
                if on_error is not None:
                    raise
                self.out.add_failure(Failure.of(error, reading.name), *cell)
                scores = np.nan
        for warned in caught:
            self.out.warnings[cell[0], warned] += 1
        for name, score in scores.items() if isinstance(scores, dict) else [(reading.name, scores)]:
            self.out.score_table(part, name)[cell] = score
            if name not in self.out.fractional and not isinstance(score, Integral):
                self.out.fractional.add(name)

    def _keep(self, answered: Answered) -> None:
        table = self.out.kept_table("responses")
        for split in range(self.out.shape[1]):
            _, columns = answered.layout.of_split(split)
            for position, row in enumerate(answered.rows):
                table[row, split] = answered.of_cell(position, split, columns)

"""From responses to scores: by block where a metric allows it, else through its scorer."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import repeat
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from dcv.core.outcomes import (
    MOST_KEPT_ON_ALL_ROWS,
    ON_ALL_ROWS,
    Failure,
    Outcomes,
    Part,
    is_transient,
)
from dcv.core.sklearn_private import checked_score, noting_errors, rows_of_params
from dcv.data.rows import private_copy, take
from dcv.metrics import Block, Targets
from dcv.metrics.context import Context
from dcv.metrics.recorded import Recorded
from dcv.splits.recipes import Layout
from dcv.stats.variance import blocks_in_time
from dcv.worker.config import recording_warnings
from dcv.worker.request import Job, Request
from dcv.worker.sample import RowSample, plain_targets
from dcv.worker.steps import ScorerUse
from dcv.worker.subsets import SUBSETS, deviation_name, subset_deviations

_NO_CONTEXT = Context()


class Responses(NamedTuple):
    """One model's responses on one split's held-out rows."""

    by_method: dict[str, Any]
    classes: Any


@dataclass(frozen=True)
class ResponseBlock:
    """Responses of some rows of an outcome table, on all of its splits."""

    part: Part
    rows: Sequence[int]
    layout: Layout
    target_orders: np.ndarray | None
    responses: Mapping[str, Any]  # each can be indexed by row, then by split
    classes: Any
    like: Any  # an estimator with the models' tags
    is_real: np.ndarray | bool = True  # False in cells whose responses only fill a gap
    # Where the layout only counts the table's rows, this lists a split's in the splitter's order.
    listed: Callable[[int], np.ndarray] | None = None
    # Parts that differ only in the counts of the same rows share this, and so their sorts.
    blocks: dict[Any, Block | None] = field(default_factory=dict)

    def of_cell(self, position: int, split: int, columns: Any) -> Responses:
        # One line of responses may serve all the splits, as one line of rows may.
        own = {method: block[position] for method, block in self.responses.items()}
        picked = {method: lines[split if len(lines) > 1 else 0] for method, lines in own.items()}
        if not isinstance(columns, slice):
            picked = {method: rows_of_response(each, columns) for method, each in picked.items()}
        return Responses(picked, self.classes)

    def of_split(self, split: int, columns: Any) -> Iterator[Responses]:
        """Yield the responses of each row of the table on one split."""
        blocks = self.responses.values()
        if not (blocks and all(type(block) is np.ndarray for block in blocks)):
            return (self.of_cell(position, split, columns) for position in range(len(self.rows)))
        lines = [block[:, split if block.shape[1] > 1 else 0][:, columns] for block in blocks]
        by_method = map(dict, map(zip, repeat(self.responses), zip(*lines, strict=True)))
        return map(Responses, by_method, repeat(self.classes))

    def as_arrays(self) -> "ResponseBlock":
        """Turn a trial's frames and lists into arrays; raise if they are no such things."""
        if all(type(block) is np.ndarray for block in self.responses.values()):
            return self
        own = {method: block[0][0] for method, block in self.responses.items()}
        plain = {m: r if _is_of_targets(r) else np.asarray(r) for m, r in own.items()}
        return replace(self, responses={m: [[r]] for m, r in plain.items() if len(r)})


def _is_of_targets(response: Any) -> bool:
    """Whether it is a list with an array of probabilities for each of several targets."""
    return isinstance(response, list) and bool(response) and np.ndim(response[0]) == 2


def rows_of_response(response: Any, rows: np.ndarray) -> Any:
    return [each[rows] for each in response] if _is_of_targets(response) else take(response, rows)


@dataclass(frozen=True)
class ScoreWriter:
    """Writes scores into one table of outcomes."""

    job: Job
    request: Request
    out: Outcomes
    first_split: int = 0  # the position, among the request's splits, of the table's first column

    def score(self, uses: Sequence[ScorerUse], given: ResponseBlock, y: Any = None) -> None:
        """Score responses against the job's targets, or for one trial against `y`."""
        blocks: dict[Any, Block | None] = {}
        rows = list(given.rows)
        for use in uses:
            weights, context = use.params.get("sample_weight"), self._context(use)
            if context.is_pooled and given.part == "test":
                self.out.score_table(given.part, use.name)
                continue
            key = id(weights), context
            if use.metric is not None and y is None and key not in blocks:
                if alike := given.blocks.get(key):
                    blocks[key] = alike.resampled(given.layout.counts)
                else:
                    blocks[key] = given.blocks[key] = self._block(given, weights, context)
            block = blocks.get(key)
            if use.metric is None or block is None:
                values = np.full((len(rows), self.out.shape[1]), np.nan)
            else:
                values = use.metric(block)
                self.out.score_table(given.part, use.name)[rows] = values
                self.out.fractional.add(use.name)
            if np.isnan(values).any():
                self._ask_for_the_rest(use, given, values, y)
        if given.part == "test" and self.request.keep_responses is not None:
            self._keep(given, "responses", self.out.shape[1])
        if given.part == "all" and self.request.kept_methods("all"):
            own = {m: r for m, r in given.responses.items() if m == "predict_proba"}
            n_splits = MOST_KEPT_ON_ALL_ROWS - self.request.first_split - self.first_split
            self._keep(replace(given, responses=own), ON_ALL_ROWS, n_splits)
        if given.part == "test" and self.request.sample is not None and uses:
            self._keep_sample(self.request.sample, uses, given)

    def _context(self, use: ScorerUse) -> Context:
        contexts = (scorer.context for scorer in self.request.scorers if scorer.name == use.name)
        return next(contexts, None) or _NO_CONTEXT

    def _block(self, given: ResponseBlock, weights: Any, context: Context) -> Block | None:
        if context.needs_scorer:
            return None
        # The entry holds the weights, so that their id is not given to others.
        key = (Targets, id(weights), context)
        if key not in self.job.memo:
            y = context.targets(self.job.y, np.arange(self.request.splits.n_rows), 0)
            self.job.memo[key] = (Targets.of(y, weights), weights)
        targets = self.job.memo[key][0]
        if targets is None or any(type(r) is not np.ndarray for r in given.responses.values()):
            return None
        rows, counts = given.layout
        if given.target_orders is None:
            return Block(targets, rows, given.responses, given.classes, counts)
        shuffled = np.take_along_axis(given.target_orders, rows, axis=1)
        own = np.broadcast_to(rows, shuffled.shape)
        return Block(targets, shuffled, given.responses, given.classes, counts, sample_rows=own)

    def _ask_for_the_rest(
        self, use: ScorerUse, given: ResponseBlock, values: Any, own: Any
    ) -> None:
        orders = given.target_orders
        for position, split in np.argwhere(np.isnan(values) & given.is_real).tolist():
            if given.listed is None:
                rows, columns = given.layout.of_split(split)
            else:
                rows = columns = given.listed(split)
            responses = given.of_cell(position, split, columns).by_method
            model = Recorded(None, tuple(responses), given.classes, given.like)
            # Copies, since a metric may write to them.
            X = {m: private_copy(r) for m, r in responses.items() if m in use.methods}
            labelled = rows if orders is None else orders[split][rows]
            y = take(self.job.y, labelled) if own is None else own
            self.ask(use, given.part, (given.rows[position], split), model, X, y, rows)

    def ask(
        self,
        use: ScorerUse,
        part: Part,
        cell: tuple[int, int],
        model: Any,
        X: Any,
        y: Any,
        rows: np.ndarray,
    ) -> None:
        """Score one trial by calling the scorer itself."""
        params = rows_of_params(self.job.X, use.params, rows) if use.params else {}
        context, split = self._context(use), self.request.first_split + self.first_split + cell[1]
        y = context.targets(y, rows, split)
        if context.units is not None and part == "test":  # first, since a model may write to X
            self._score_subsets(use, context, cell, (model, X, y), rows)
        on_error = self.request.on_score_error
        errors: list[Exception] = []
        scorer = use.scorer if on_error in (None, "raise") else noting_errors(use.scorer, errors)
        with recording_warnings() as caught:
            try:
                scores = checked_score(
                    model, X, y, scorer, params, "raise" if on_error is None else on_error
                )
            except Exception as error:
                if on_error is not None:
                    raise
                failure = Failure.of(error, use.name)
                self.out.add_failure(replace(failure, had_model=type(model) is not Recorded), *cell)
                scores = np.nan
        if any(map(is_transient, errors)):
            self.out.transient[cell] = True
        errors.clear()  # their tracebacks hold the rows
        for warned in caught:
            self.out.warnings[cell[0], warned] += 1
        for name, score in scores.items() if isinstance(scores, dict) else [(use.name, scores)]:
            self.out.score_table(part, name)[cell] = score
            if name not in self.out.fractional and not isinstance(score, Integral):
                self.out.fractional.add(name)

    def score_at_once(self, use: ScorerUse, splits: range) -> bool:
        """Have a vectorised statistic score all the table's samples; False if it cannot."""
        if not hasattr(use.scorer, "of_samples"):
            return False
        try:
            with recording_warnings() as caught:
                found = use.scorer.of_samples(self.request.splits, splits)
        except Exception:  # calls one by one will show which samples it fails on
            return False
        self.out.warnings.update((0, warned) for warned in caught)
        self.out.fractional.update(found)
        for name, scores in found.items():
            self.out.score_table("test", name)[0] = scores
        return True

    def _score_subsets(
        self, use: ScorerUse, context: Context, cell: tuple[int, int], scored: Any, rows: np.ndarray
    ) -> None:
        """Write the deviations of a model's own score."""
        model, X, y = scored

        def score(some: np.ndarray) -> float:
            if type(model) is Recorded:
                own = {method: rows_of_response(each, some) for method, each in X.items()}
            else:
                own = take(X, some)
            params = rows_of_params(self.job.X, use.params, rows[some])
            return use.scorer(model, own, take(y, some), **params)

        units = take(context.units, rows)
        units = blocks_in_time(units) if context.in_time else units
        for subset, deviation in enumerate(subset_deviations(score, units, self.request.seed)):
            self.out.score_table(SUBSETS, deviation_name(use.name, subset))[cell] = deviation

    def _keep(self, given: ResponseBlock, what: str, n_splits: int) -> None:
        table = self.out.kept_table(what)
        for split in range(min(n_splits, self.out.shape[1])):
            _, columns = given.layout.of_split(split)
            table[list(given.rows), split] = _objects(given.of_split(split, columns))

    def _keep_sample(
        self, sample: RowSample, uses: Sequence[ScorerUse], given: ResponseBlock
    ) -> None:
        weights = uses[0].params.get("sample_weight")
        # Scores that read other columns could not be computed again from the sample.
        if any(use.params.keys() - {"sample_weight"} for use in uses):
            return
        if any(use.params.get("sample_weight") is not weights for use in uses):
            return
        first = self.request.first_split + self.first_split
        for split in range(min(self.out.shape[1], sample.n_splits - first)):
            rows, columns = given.layout.of_split(split)
            if found := self._sampled(sample, first + split, rows, weights):
                picked, sampled = found
                if not isinstance(picked, slice):
                    columns = picked if isinstance(columns, slice) else columns[picked]
                with suppress(TypeError, ValueError, IndexError):  # they are no arrays of rows
                    cells = zip(given.as_arrays().of_split(split, columns), repeat(sampled))
                    self.out.kept_table("sample")[list(given.rows), split] = _objects(cells)

    def _sampled(self, sample: RowSample, split: int, rows: np.ndarray, weights: Any) -> Any:
        """Describe a split's sample. All its trials share the answer."""
        memo, key = self.job.memo, (RowSample, split)
        if plain_targets not in memo:
            memo[plain_targets] = plain_targets(self.job.y)
        if memo[plain_targets] is None:
            return None
        known = memo.get(key, (None,) * 3)
        if known[0] is not sample or known[1] is not weights or not np.array_equal(known[2], rows):
            own = [v if v is None else np.asarray(take(v, rows)) for v in (weights, sample.groups)]
            known = memo[key] = (
                sample,
                weights,
                rows,
                sample.cut(rows, memo[plain_targets][rows], *own),
            )
        return known[3]


def _objects(items: Iterable[Any]) -> np.ndarray:
    return np.fromiter(items, object)

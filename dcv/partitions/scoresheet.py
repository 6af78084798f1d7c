"""Scores fitted models a partition at a time, and gives what a scorer gives on the whole fold."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.metrics import get_scorer

from dcv.core.anatomy import USUAL_SCORES
from dcv.core.outcomes import Outcomes, Part, Status
from dcv.core.sklearn_private import scorer_parts
from dcv.data.rows import LazyRows
from dcv.metrics import Block, Targets, block_metric
from dcv.metrics.mergeable import MergeableMetric, SquaredErrors, mergeable_metric
from dcv.partitions.assignments import Assignment
from dcv.partitions.capacity import Capacity
from dcv.partitions.source import Partition, Source, give_back_memory, role_of
from dcv.partitions.splits import as_assignment
from dcv.results.record import STATISTIC
from dcv.shortcuts.protocol import Decline
from dcv.splits.recipes import Layout
from dcv.worker.request import Job, Request
from dcv.worker.sample import RowSample, SampledRows, plain_targets
from dcv.worker.scoring import ResponseBlock, Responses, ScoreWriter
from dcv.worker.split_data import JobData
from dcv.worker.steps import ScorerUse

# Rows are scored in runs whose counts, or responses, have about this many entries.
_ENTRIES_AT_ONCE = 2**22

# A split's position, its sampled rows in one partition, and each candidate's responses on them.
_SamplePiece = tuple[int, SampledRows, list[tuple[int, Responses]]]


class PartitionResponses(NamedTuple):
    """The responses of some candidates, fitted on one split, on some rows of a partition."""

    candidates: range
    responses: dict[str, np.ndarray]  # (candidates, 1, rows, ...)
    classes: Any
    like: Any


class Fits(Protocol):
    """Candidates fitted on splits."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def on(self, X: Any, run: slice) -> Callable[[int, np.ndarray], Iterator[PartitionResponses]]:
        """Give a function of a split's position, and of rows within this run of the features."""


@dataclass(frozen=True)
class Scoring:
    """A request's splits and scorers, in the forms that partitions allow."""

    assignment: Assignment
    numbers: range  # of the request's splits in the assignment
    request: Request  # without candidates and scorers
    uses: tuple[ScorerUse, ...]
    forms: tuple[MergeableMetric | None, ...]  # for each of those, its sums if it is made of sums
    statistics: tuple[ScorerUse, ...]  # of the model alone
    weights: Any
    classes: np.ndarray | None
    sample: RowSample | None

    @classmethod
    def of(cls, job: Job, request: Request, scorers: Sequence[Sequence[ScorerUse]]) -> "Scoring":
        """Describe the scorers of some candidates, or raise `Decline`."""
        source = job.X.source
        if not (job.y is None or isinstance(job.y, LazyRows)):
            raise Decline("the target was changed in memory")
        if len({tuple((use.needs, id(use.scorer)) for use in each) for each in scorers}) > 1:
            raise Decline("the models have different scores of their own")
        if request.keep_responses is not None:
            raise Decline("the predictions are asked for")
        statistics = tuple(u for u in scorers[0] if u.name == STATISTIC and u.needs != "responses")
        uses = [use for use in scorers[0] if use not in statistics]
        if any(use.needs != "responses" for use in uses) or request.statistic:
            raise Decline("a scorer looks at the model itself")
        weights = [use.params.get("sample_weight") for use in uses] or [None]
        has_others = any(use.params.keys() - {"sample_weight"} for use in uses)
        if has_others or len(set(map(id, weights))) > 1:
            raise Decline("the scorers take arguments other than one sample_weight")
        if uses and "y" not in source.empty:
            raise Decline("there is no target")
        if job.memo.get(as_assignment, [None])[0] is not request.splits:
            job.memo[as_assignment] = request.splits, *as_assignment(request.splits)
        _, assignment, numbers = job.memo[as_assignment]
        is_flat = bool(uses) and source.empty["y"].ndim == 1
        forms = tuple(
            mergeable_metric(_scorer_of(u), source.classes) if is_flat else None for u in uses
        )
        splits: Any = request.splits if None in forms else None
        sample = request.sample if uses else None
        return cls(
            assignment,
            numbers,
            replace(request, candidates=(), scorers=(), splits=splits, sample=None),
            tuple(replace(use, params={}, metric=None) for use in uses),
            forms,
            statistics,
            role_of(weights[0]),
            source.classes,
            sample and replace(sample, groups=role_of(sample.groups)),
        )

    @property
    def roles(self) -> tuple[Any, ...]:
        return ("X", "y", self.weights, self.sample and self.sample.groups, *self.assignment.roles)

    @property
    def is_mergeable(self) -> bool:
        return None not in self.forms

    def sides(self, keys: np.ndarray, splits: range) -> tuple[np.ndarray, np.ndarray]:
        """Count how often these splits of the request train on each row, and test it."""
        return self.assignment.sides(keys, self.numbers[splits.start : splits.stop])

    def bytes_to_keep_a_row(self, source: Source) -> int:
        """Give the size of a row's target, weight and responses."""
        labels = np.zeros(source.empty["y"].shape[1:]) if self.classes is None else self.classes
        return 8 * (labels.size + (self.weights is not None)) + labels.itemsize

    def require_room(self, capacity: Capacity, needed: float, n_rows: float, way: str = "") -> None:
        """Raise unless a worker can hold the responses that a metric needs together."""
        name = self.uses[self.forms.index(None)].name or "The metric"
        capacity.require(
            needed,
            f"{name} needs the predictions of {n_rows:,.0f} rows together, which",
            f"Use larger workers, {way}or a metric that is a sum, such as log_loss or mae.",
        )


def _scorer_of(use: ScorerUse) -> Any:
    return use.scorer if scorer_parts(use.scorer) else get_scorer(USUAL_SCORES[use.scorer])


class Scoresheet:
    """Adds up, partition by partition, what the metrics need of some fits' responses."""

    def __init__(self, scoring: Scoring, fits: Fits, splits: range) -> None:
        self._scoring, self._fits, self._splits = scoring, fits, splits
        self._forms = {
            (part, number): form
            for part in scoring.request.parts
            for number, form in enumerate(scoring.forms)
            if form is not None
        }
        self.summaries = [np.zeros((*fits.shape, form.width)) for form in self._forms.values()]
        self._folds: dict[tuple[Part, int], _WholeFold] = defaultdict(_WholeFold)
        self.samples: list[_SamplePiece] = []

    def add_by_pass(self, data: JobData) -> None:
        """Add every partition, shared out among the workers. The metrics must be sums."""
        summarise = partial(_summarise_partition, self._scoring, self._fits, self._splits)
        size = sum(summary.nbytes for summary in self.summaries)
        for summaries, samples in data.map("score", summarise, data.job.X.source.occupied, size):
            self._merge(summaries)
            self.samples += samples

    def add_by_reading(self, source: Source) -> None:
        """Add every partition, read in this process."""
        if self._scoring.uses and self._scoring.request.parts:
            for number in source.occupied:
                self.add(source.read(number, self._scoring.roles))
                give_back_memory()

    def _merge(self, summaries: Sequence[np.ndarray]) -> None:
        both = zip(self._forms.values(), self.summaries, summaries, strict=True)
        self.summaries = [form.merge(mine, theirs) for form, mine, theirs in both]

    def add(self, part: Partition) -> None:
        scoring, keys = self._scoring, self._scoring.assignment.keys(part)
        y, weights = np.asarray(part.columns["y"]), part.values(scoring.weights)
        if y.dtype == object and scoring.classes is not None:
            y = y.astype(scoring.classes.dtype)  # an object for each row would outweigh the rest
        sample, first = scoring.sample, scoring.request.first_split + self._splits.start
        groups = part.values(sample and sample.groups)
        step = max(1024, min(_ENTRIES_AT_ONCE // max(self._fits.shape), 2**17))
        for run in (slice(start, start + step) for start in range(0, len(keys), step)):
            own = y[run], None if weights is None else weights[run]
            targets = Targets.of(*own)
            if targets is not None and scoring.classes is not None:
                vars(targets)["labels"] = scoring.classes.tolist()  # these rows may lack some
            respond = self._fits.on(part.columns["X"], run)
            train, test = scoring.sides(keys[run], self._splits)
            fresh = [np.zeros_like(summary) for summary in self.summaries]
            for side in scoring.request.parts:
                counts = {"train": train, "test": test, "all": np.ones_like(test)}[side]
                for split, line in enumerate(counts):
                    if len(rows := rows_counted(line)):
                        given = list(respond(split, rows))
                        self._summarise(fresh, side, split, targets, rows, given)
                        if not scoring.is_mergeable:
                            self._folds[side, split].add(*own, rows, given)
                        if sample and side == "test" and first + split < sample.n_splits:
                            at = run.start + rows
                            columns = (c if c is None else c[at] for c in (weights, groups))
                            self._sample(split, given, sample, part.rows[at], y[at], *columns)
            self._merge(fresh)

    def _sample(
        self, split: int, given: Any, sample: RowSample, rows: Any, y: Any, *columns: Any
    ) -> None:
        if (targets := plain_targets(y)) is not None:
            picked, sampled = sample.cut(rows, targets, *columns)
            cells = [
                (row, Responses({m: r[at, 0][picked] for m, r in responses.items()}, classes))
                for candidates, responses, classes, _ in given
                for at, row in enumerate(candidates)
            ]
            self.samples.append((split, sampled, cells))

    def _keep_samples(self, out: Outcomes) -> None:
        for split in {split for split, _, _ in self.samples}:
            pieces = [piece for piece in self.samples if piece[0] == split]
            sampled, by_row = (
                SampledRows.joined([p[1] for p in pieces]),
                [dict(p[2]) for p in pieces],
            )
            for row in np.flatnonzero(out.status[:, split] == Status.OK).tolist():
                own = [cells[row] for cells in by_row]
                joined = {
                    m: np.concatenate([r.by_method[m] for r in own]) for m in own[0].by_method
                }
                out.kept_table("sample")[row, split] = Responses(joined, own[0].classes), sampled

    def _summarise(
        self, into: Any, side: Part, split: int, targets: Any, rows: np.ndarray, given: Any
    ) -> None:
        for each in given:
            block = Block(targets, rows[None], each.responses, each.classes)
            cells = slice(each.candidates.start, each.candidates.stop), split
            for ((part, _), form), summary in zip(self._forms.items(), into, strict=True):
                if part == side:
                    summary[cells] = np.nan if targets is None else form.summarise(block)

    def finish(self, source: Source, out: Outcomes, model_of: Any = None) -> None:
        """Write the scores of the cells that are OK, and `model_of(*cell)` if it is to be kept."""
        scoring, request, is_fitted = self._scoring, self._scoring.request, out.status == Status.OK
        writer, no_rows = ScoreWriter(Job([], None), request, out), np.zeros(0, int)
        sums = list(zip(self._forms.items(), self.summaries, strict=True))
        for cell in ((row, split) for row, split in np.argwhere(is_fitted).tolist()):
            for ((part, number), form), summary in sums:
                use = replace(scoring.uses[number], scorer=partial(_score, form, summary[cell]))
                writer.ask(use, part, cell, None, None, None, no_rows)
                if part == "test" and isinstance(form, SquaredErrors) and not self.samples:
                    out.kept_table("squares")[cell] = summary[cell]  # for the pooled estimate
            if model_of and (scoring.statistics or request.keep_models):
                model = model_of(*cell)
                for use, part in ((u, p) for u in scoring.statistics for p in request.parts):
                    writer.ask(use, part, cell, model, None, None, no_rows)
                if request.keep_models:
                    out.kept_table("model")[cell] = model
        self._keep_samples(out)
        while self._folds:
            (part, split), fold = self._folds.popitem()
            scores = Outcomes(out.shape[0], 1)
            fold.score(source, scoring, part, self._splits[split], is_fitted[:, split], scores)
            out.add_scores(scores, split)
            del fold
            give_back_memory()


class _WholeFold:
    """Targets and responses, without features, for metrics that need all the rows together."""

    def __init__(self) -> None:
        self._y: list[np.ndarray] = []
        self._weights: list[np.ndarray] = []
        self._given: dict[range, list[PartitionResponses]] = defaultdict(list)

    def add(self, y: np.ndarray, weights: Any, rows: np.ndarray, given: Any) -> None:
        self._y.append(y[rows])
        self._weights += [] if weights is None else [weights[rows]]
        for each in given:
            self._given[each.candidates].append(each)

    def score(
        self,
        source: Source,
        scoring: Scoring,
        part: Part,
        split: int,
        is_fitted: Any,
        out: Outcomes,
    ) -> None:
        uses = [use for use, form in zip(scoring.uses, scoring.forms, strict=True) if not form]
        metrics = [block_metric(_scorer_of(use)) for use in uses]
        y, self._y = np.concatenate(self._y), []
        order: Any = slice(None)
        if None in metrics:  # the user's own may read the order of the rows, or their index
            rows = np.arange(len(y))
            if part != "all":
                rows = getattr(scoring.request.splits[split], part)
            y, order = source.take("y", rows), np.sort(rows).searchsorted(rows)
        params = {"sample_weight": np.concatenate(self._weights)[order]} if self._weights else {}
        uses = [replace(u, params=params, metric=m) for u, m in zip(uses, metrics, strict=True)]
        writer, layout = (
            ScoreWriter(Job(y, y), scoring.request, out),
            Layout(np.arange(len(y))[None]),
        )
        for candidates, pieces in self._given.items():
            _, methods, classes, like = pieces[0]
            for place in np.flatnonzero(is_fitted[candidates]).tolist():
                lines = {
                    method: np.concatenate([p.responses[method][place, 0] for p in pieces])[order]
                    for method in methods
                }
                responses = {method: values[None, None] for method, values in lines.items()}
                row = [candidates[place]]
                writer.score(uses, ResponseBlock(part, row, layout, None, responses, classes, like))


def _summarise_partition(
    scoring: Scoring, fits: Fits, splits: range, source: Source, number: int
) -> tuple[list[np.ndarray], list[_SamplePiece]]:
    sheet = Scoresheet(scoring, fits, splits)
    sheet.add(source.read(number, scoring.roles))
    return sheet.summaries, sheet.samples


def rows_counted(counts: np.ndarray) -> np.ndarray:
    """List each row as often as it is counted."""
    return counts.nonzero()[0] if counts.dtype == bool else np.arange(len(counts)).repeat(counts)


def runs(count: int, length: int) -> list[range]:
    """Cut the numbers below `count` into runs of this length."""
    return [range(count)[start : start + length] for start in range(0, count, length)]


def _score(form: MergeableMetric, summary: np.ndarray, model: Any, X: Any) -> float:
    if not (np.isfinite(summary).all() and summary.any()):
        raise ValueError("The metric has no value on these rows and predictions.")
    return float(form.score(summary))

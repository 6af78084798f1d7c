"""Units that never gather a split: fits by `partial_fit` or on a sample, and fixed predictions."""

import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from dcv.core.outcomes import Failure, Outcomes, ShortcutUse, Status
from dcv.core.sklearn_private import check_response_method
from dcv.data.rows import copies_deeply, private_copy, take
from dcv.partitions.scoresheet import PartitionResponses, Scoresheet, Scoring, rows_counted
from dcv.partitions.source import Partition, Source, give_back_memory, role_of
from dcv.results.record import STREAMED, SUBSAMPLED
from dcv.worker.config import recording_warnings
from dcv.worker.plan import Unit
from dcv.worker.request import Request
from dcv.worker.seeding import TrialSeeder
from dcv.worker.split_data import JobData
from dcv.worker.steps import CandidatePath, Node
from dcv.worker.trial import PlainFit

# For each candidate and split, the fitted steps.
FittedSteps = Sequence[Sequence[Sequence[Any]]]


@dataclass(frozen=True, kw_only=True)
class _PartitionedFit(Unit):
    """Fits some candidates on some splits, and scores them all in one read of the partitions."""

    scoring: Scoring
    paths: Sequence[CandidatePath]
    fit_method: ClassVar[str]

    @abstractmethod
    def fit(self, data: JobData, splits: range, out: Outcomes) -> tuple[FittedSteps, Any]:
        """Give the fitted steps, and a function of a cell that gives its model."""

    @property
    def may_write(self) -> bool:
        return any(node.may_write_to_input for path in self.paths for node in path.last.path)

    def run(self, data: JobData, splits: range) -> Outcomes:
        out, request = Outcomes(len(self.paths), len(splits)), self.scoring.request
        out.status[:] = Status.OK
        with TrialSeeder(data.job.must_repeat) as seeder:
            if any(node.may_use_global_generator for p in self.paths for node in p.last.path):
                seeder.seed_globally((request.seed, request.first_split + splits.start))
            steps, model_of = self.fit(data, splits, out)
            start = time.perf_counter()
            sheet = Scoresheet(self.scoring, _Models(steps, self, out), splits)
            sheet.add_by_reading(data.job.X.source)
            sheet.finish(data.job.X.source, out, model_of)
        out.score_time[:] = (time.perf_counter() - start) / out.status.size
        out.drew_random_numbers |= seeder.used_rng
        out.shortcuts[ShortcutUse(self.fit_method)] = out.status.size
        return out


@dataclass(frozen=True, kw_only=True)
class SampledFit(_PartitionedFit):
    """Plain fits on a sample of each split's training rows."""

    fits: Request  # whose splits are those samples
    fit_method = SUBSAMPLED

    def fit(self, data: JobData, splits: range, out: Outcomes) -> tuple[FittedSteps, Any]:
        for column in range(len(splits)):
            for row, (candidate, path) in enumerate(zip(self.candidates, self.paths, strict=True)):
                unit = PlainFit((candidate,), request=self.fits, path=replace(path, scorers=()))
                out.paste(unit.run(data, splits[column : column + 1]), [row], column)
        del out.shortcuts[data.job.X.fit_method]
        models = out.kept.pop("model")
        return [[[model] for model in row] for row in models], models.item


def why_not_streamed(path: CandidatePath) -> str | None:
    for node in path.last.path:
        step = node.build()
        if not (hasattr(step, "partial_fit") or _needs_no_fit(step)):
            return f"{type(step).__name__} has no partial_fit"
        if unknown := node.fit_params.keys() - {"sample_weight"}:
            return f"its fit takes {min(unknown)}"
    return None


def _needs_no_fit(step: Any) -> bool:
    is_stateless = hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit
    return is_stateless or isinstance(step, FrozenEstimator)


class StreamedFit(_PartitionedFit):
    """Fits by `partial_fit`: a pass for each transformer, then `epochs` for the last steps."""

    fit_method = STREAMED

    def fit(self, data: JobData, splits: range, out: Outcomes) -> tuple[FittedSteps, Any]:
        source, start = data.job.X.source, time.perf_counter()
        users: dict[Node, list[int]] = defaultdict(list)
        for row, path in enumerate(self.paths):
            for node in path.last.path:
                users[node].append(row)
        built = [{node: node.build() for node in users} for _ in splits]
        lasts = list(dict.fromkeys(path.last for path in self.paths))
        unfitted = [{node for node in users if _needs_no_fit(own[node])} for own in built]
        earlier = [n for n in users if n not in lasts and n not in unfitted[0]]
        depths = sorted({len(node.path) for node in earlier})
        passes = [([n for n in earlier if len(n.path) == d], source.occupied) for d in depths]
        for epoch in range(data.job.fitting.epochs or 0):
            draws = np.random.default_rng([self.scoring.request.seed, epoch])
            passes.append((lasts, draws.permutation(source.occupied).tolist()))
        for nodes, order in passes:
            for number in order:
                some = {node: users[node] for node in nodes}
                self._learn(source, number, some, splits, (built, unfitted), out)
                give_back_memory()
        out.fit_time[:] = (time.perf_counter() - start) / out.status.size
        out.n_fits = len(users) * len(splits)
        steps = [[[own[n] for n in path.last.path] for own in built] for path in self.paths]
        return steps, lambda row, split: self.paths[row].model_of(steps[row][split])

    def _learn(
        self, source: Source, number: int, users: Any, splits: range, state: Any, out: Outcomes
    ) -> None:
        """Read a partition once, and pass its training rows to these steps of every split."""
        assignment, (built, unfitted) = self.scoring.assignment, state
        weights = {node: role_of(node.fit_params.get("sample_weight")) for node in users}
        roles = ["X", *source.empty.keys() & {"y"}, *weights.values(), *assignment.roles]
        part: Partition = source.read(number, roles)
        keys = assignment.keys(part)
        for split, own in enumerate(built):
            (counts,), _ = self.scoring.sides(keys, splits[split : split + 1])
            if not len(rows := rows_counted(counts)):
                continue
            transforms = _Transforms(take(part.columns["X"], rows), self.may_write)
            for node in (n for n in users if (out.status[users[n], split] == Status.OK).any()):
                params: dict[str, Any] = {}
                if weights[node] is not None:
                    params["sample_weight"] = take(part.values(weights[node]), rows)
                if is_classifier(own[node]):
                    params["classes"] = self.scoring.classes
                with _charged_to(out, users[node], split):
                    steps = [own[each] for each in node.path]
                    y = take(part.columns.get("y"), rows)
                    # A step that learns nothing may still need to be told the columns.
                    for depth in (d for d, each in enumerate(node.path) if each in unfitted[split]):
                        steps[depth].fit(transforms.after(steps[:depth]), y)
                        unfitted[split].remove(node.path[depth])
                    if not _needs_no_fit(steps[-1]):
                        steps[-1].partial_fit(transforms.after(steps[:-1]), y, **params)
            del transforms


class _Transforms:
    """Rows after fitted steps. Models come in the order of the tree, so the last path is kept."""

    def __init__(self, X: Any, may_be_written_to: bool) -> None:
        self._lend = private_copy if may_be_written_to else lambda rows: rows
        self._kept: list[tuple[list[Any], Any]] = [([], X)]

    def after(self, steps: list[Any]) -> Any:
        while list(map(id, self._kept[-1][0])) != list(map(id, steps[: len(self._kept[-1][0])])):
            self._kept.pop()
        passed, X = self._kept[-1]
        X = self._lend(X)
        for depth in range(len(passed), len(steps)):
            X = steps[depth].transform(X)
            if copies_deeply(X):
                self._kept.append((steps[: depth + 1], X))
                X = self._lend(X)
        return X


@contextmanager
def _charged_to(out: Outcomes, candidates: Sequence[int], split: int) -> Iterator[None]:
    """Record what goes wrong as a failure of these trials."""
    with recording_warnings() as caught:
        try:
            yield
        except Exception as error:
            for candidate in candidates:
                out.status[candidate, split] = Status.FAILED
                out.add_failure(Failure.of(error), candidate, split)
    out.warnings.update((candidate, warned) for candidate in candidates for warned in caught)


@dataclass
class _Models:
    """Fitted estimators, as the `Fits` of a scoresheet."""

    steps: FittedSteps
    unit: _PartitionedFit
    out: Outcomes

    @property
    def shape(self) -> tuple[int, int]:
        return self.out.shape

    def on(self, X: Any, run: slice) -> Callable[[int, np.ndarray], Iterator[PartitionResponses]]:
        return partial(self._respond, X, run.start)

    def _respond(self, X: Any, first: int, split: int, rows: np.ndarray) -> Iterator[Any]:
        transforms = _Transforms(take(X, first + rows), self.unit.may_write)
        uses, given = self.unit.scoring.uses, []
        for row in np.flatnonzero(self.out.status[:, split] == Status.OK).tolist():
            *earlier, last = self.steps[row][split]
            with _charged_to(self.out, [row], split):
                for use in uses:
                    check_response_method(last, list(use.methods))
                responses = {
                    method: np.asarray(getattr(last, method)(transforms.after(earlier)))[None, None]
                    for method in dict.fromkeys(str(use.method_of(last)) for use in uses)
                }
                classes = getattr(last, "classes_", None)
                given.append(PartitionResponses(range(row, row + 1), responses, classes, last))
        return iter(given)


@dataclass(frozen=True, kw_only=True)
class ResampledPredictions(Unit):
    """Scores sets of predictions on a block of samples, in one pass over the partitions."""

    scoring: Scoring
    like: Any
    runs_in_caller = True

    def run(self, data: JobData, splits: range) -> Outcomes:
        out = Outcomes(len(self.candidates), len(splits))
        out.status[:] = Status.OK
        sheet = Scoresheet(self.scoring, _Predictions(self.like, out.shape), splits)
        sheet.add_by_pass(data)
        sheet.finish(data.job.X.source, out)
        return out


@dataclass(frozen=True)
class _Predictions:
    like: Any
    shape: tuple[int, int]

    def on(self, X: Any, run: slice) -> Callable[[int, np.ndarray], Iterator[PartitionResponses]]:
        lines = {m: np.moveaxis(X[m][run], 1, 0)[:, None].copy() for m in self.like.methods}

        def respond(split: int, rows: np.ndarray) -> Iterator[PartitionResponses]:
            responses = {method: values.take(rows, axis=2) for method, values in lines.items()}
            yield PartitionResponses(range(self.shape[0]), responses, self.like.classes, self.like)

        return respond

"""Scores fitted models a partition at a time, and gives what a scorer gives on the whole fold."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dcv.core.outcomes import Outcomes, Part
from dcv.metrics import Block, Targets
from dcv.metrics.mergeable import Form
from dcv.partitions.capacity import give_back_memory
from dcv.partitions.passes import Errand, visit
from dcv.partitions.scoring import Fits, Said, Scoring
from dcv.partitions.source import Partition, Source
from dcv.partitions.whole_fold import WholeFold
from dcv.scheduler.session import Session
from dcv.worker.request import Job
from dcv.worker.scoring import Scorecard

# Rows are scored in runs whose counts, or responses, have about this many entries.
_ENTRIES_AT_ONCE = 2**22


class Scoresheet:
    def __init__(self, scoring: Scoring, fits: Fits, numbers: range) -> None:
        self._scoring, self._fits, self._numbers = scoring, fits, numbers
        self._forms = {
            (part, number): form
            for part in scoring.request.parts
            for number, form in enumerate(scoring.forms)
            if form is not None
        }
        self.summaries = [np.zeros((*fits.shape, form.width)) for form in self._forms.values()]
        self._folds: dict[tuple[Part, int], WholeFold] = defaultdict(WholeFold)

    def merge(self, summaries: Sequence[np.ndarray]) -> None:
        both = zip(self._forms.values(), self.summaries, summaries, strict=True)
        self.summaries = [form.merge(mine, theirs) for form, mine, theirs in both]

    def fill(self, session: Session, source: Source, fits: Any) -> None:
        """By a pass in which the workers share out the partitions. Only for mergeable forms."""
        errand = Errand(partial(_summarise_partition, self._scoring, fits, self._numbers))
        size = sum(summary.nbytes for summary in self.summaries)
        for summaries in visit(session, "score", errand, source.occupied, size):
            self.merge(summaries)

    def add(self, part: Partition) -> None:
        scoring, keys = self._scoring, self._scoring.assignment.keys(part)
        y, weights = np.asarray(part.columns["y"]), part.values(scoring.weights)
        if y.dtype == object and scoring.classes is not None:
            y = y.astype(scoring.classes.dtype)  # an object for each row would outweigh the rest
        step = max(1024, min(_ENTRIES_AT_ONCE // max(self._fits.shape), 2**17))
        for run in (slice(start, start + step) for start in range(0, len(keys), step)):
            own = y[run], None if weights is None else weights[run]
            targets = Targets.of(*own)
            if targets is not None and scoring.classes is not None:
                vars(targets)["labels"] = scoring.classes.tolist()  # these rows may lack some
            respond = self._fits.on(part.columns["X"], run)
            train, test = scoring.assignment.sides(keys[run], self._numbers)
            fresh = [np.zeros_like(summary) for summary in self.summaries]
            for side in scoring.request.parts:
                counts = {"train": train, "test": test, "all": np.ones_like(test)}[side]
                for split, line in enumerate(counts):
                    if len(rows := rows_counted(line)):
                        said = list(respond(split, rows))
                        self._summarise(fresh, side, split, targets, rows, said)
                        if not scoring.is_mergeable:
                            self._folds[side, split].add(*own, rows, said)
            self.merge(fresh)

    def _summarise(
        self, into: Any, side: Part, split: int, targets: Any, rows: np.ndarray, said: list[Said]
    ) -> None:
        for each in said:
            block = Block(targets, rows[None], each.responses, each.classes)
            cells = slice(each.candidates.start, each.candidates.stop), split
            for ((part, _), form), summary in zip(self._forms.items(), into, strict=True):
                if part == side:
                    summary[cells] = np.nan if targets is None else form.summarise(block)

    def finish(self, out: Outcomes, is_fitted: np.ndarray) -> None:
        """Write the scores of these cells, and the models if they are to be kept."""
        scoring, request = self._scoring, self._scoring.request
        card, no_rows = Scorecard(Job([], None), request, out), np.zeros(0, int)
        for cell in ((row, split) for row, split in np.argwhere(is_fitted).tolist()):
            for ((part, number), form), summary in zip(
                self._forms.items(), self.summaries, strict=True
            ):
                reading = replace(
                    scoring.readings[number], scorer=partial(_score, form, summary[cell])
                )
                card.ask(reading, part, cell, None, None, None, no_rows)
            if scoring.statistics or request.keep_models:
                model = self._fits.model(*cell)
                for reading, part in ((r, p) for r in scoring.statistics for p in request.parts):
                    card.ask(reading, part, cell, model, None, None, no_rows)
                if request.keep_models:
                    out.kept_table("model")[cell] = model
        others = [r for r, form in zip(scoring.readings, scoring.forms, strict=True) if not form]
        while self._folds:
            (part, split), fold = self._folds.popitem()
            scores = Outcomes(out.shape[0], 1)
            fold.score(request, others, part, is_fitted[:, split], scores)
            _copy_scores(scores, out, split)
            del fold
            give_back_memory()


def _summarise_partition(
    scoring: Scoring, fits: Fits, numbers: range, source: Source, number: int
) -> list[np.ndarray]:
    sheet = Scoresheet(scoring, fits, numbers)
    sheet.add(source.read(number, scoring.roles))
    return sheet.summaries


def rows_counted(counts: np.ndarray) -> np.ndarray:
    return counts.nonzero()[0] if counts.dtype == bool else np.arange(len(counts)).repeat(counts)


def _score(form: Form, summary: np.ndarray, model: Any, X: Any) -> float:
    if not (np.isfinite(summary).all() and summary.any()):
        raise ValueError("The metric has no value on these rows and predictions.")
    return float(form.score(summary))


def _copy_scores(scores: Outcomes, out: Outcomes, split: int) -> None:
    for key, table in scores.scores.items():
        out.score_table(*key)[:, split] = table[:, 0]
    for failure, cells in scores.failures.items():
        for candidate, _ in cells:
            out.add_failure(failure, candidate, split)
    out.warnings.update(scores.warnings)
    out.fractional |= scores.fractional

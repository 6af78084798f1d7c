"""Estimators that are fitted on splits, as a scoresheet asks them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dcv.core.outcomes import Failure, Outcomes, Status
from dcv.core.sklearn_private import check_response_method
from dcv.data.rows import private_copy, take
from dcv.partitions.scoring import Said, Scoring
from dcv.worker.config import recording_warnings
from dcv.worker.scoring import response_method


class Transforms:
    """Rows after fitted steps. Models come in the order of the tree, so the last path is kept."""

    def __init__(self, X: Any, may_be_written_to: bool) -> None:
        self._lend = private_copy if may_be_written_to else lambda rows: rows
        self._steps: list[Any] = []
        self._rows = [X]

    def after(self, steps: Sequence[Any]) -> Any:
        for depth, step in enumerate(steps):
            if depth >= len(self._steps) or self._steps[depth] is not step:
                del self._steps[depth:], self._rows[depth + 1 :]
                self._rows.append(step.transform(self._lend(self._rows[depth])))
                self._steps.append(step)
        return self._lend(self._rows[len(steps)])


@contextmanager
def charged_to(out: Outcomes, candidates: Sequence[int], split: int) -> Iterator[None]:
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
class Models:
    """`steps[candidate][split]` lists fitted steps; `model` makes them what the user gave."""

    steps: Sequence[Sequence[Sequence[Any]]]
    model: Callable[[int, int], Any]
    scoring: Scoring
    out: Outcomes
    may_write: bool = True  # to their input

    def __post_init__(self) -> None:
        self.shape = self.out.shape

    def on(self, X: Any, run: slice) -> Callable[[int, np.ndarray], Iterator[Said]]:
        return partial(self._respond, X, run.start)

    def _respond(self, X: Any, first: int, split: int, rows: np.ndarray) -> Iterator[Said]:
        transforms, said = Transforms(take(X, first + rows), self.may_write), []
        for candidate in np.flatnonzero(self.out.status[:, split] == Status.OK).tolist():
            *earlier, last = self.steps[candidate][split]
            with charged_to(self.out, [candidate], split):
                for reading in self.scoring.readings:
                    check_response_method(last, list(reading.methods))
                methods: Any = {response_method(each, last) for each in self.scoring.readings}
                responses = {
                    method: np.asarray(getattr(last, method)(transforms.after(earlier)))[None, None]
                    for method in methods
                }
                classes = getattr(last, "classes_", None)
                said.append(Said(range(candidate, candidate + 1), responses, classes, last))
        return iter(said)

"""Fixed predictions, scored on samples of partitioned rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcv.core.outcomes import Outcomes, Status
from dcv.partitions.scoresheet import PartitionResponses, Scoresheet, Scoring
from dcv.worker.plan import Unit
from dcv.worker.split_data import JobData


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

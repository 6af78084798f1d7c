"""The line that scikit-learn prints for each fit, printed in the caller as outcomes arrive."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from joblib.logger import short_format_time

from dcv.core.outcomes import Outcomes, Status
from dcv.studies.compat.routing import UNNAMED
from dcv.worker.request import Request

_WIDTH = 80


def fit_log(request: Request, verbose: int, is_search: bool = False) -> "FitLog | None":
    return FitLog(request, verbose, is_search) if verbose > 1 else None


@dataclass(frozen=True)
class FitLog:
    request: Request
    verbose: int
    is_search: bool

    def __call__(self, candidates: Sequence[int], splits: range, outcomes: Outcomes) -> None:
        for row, column in np.argwhere(outcomes.finished).tolist():
            params = self.request.candidates[candidates[row]].params
            settings = ", ".join(f"{name}={params[name]}" for name in sorted(params))
            label = self._label(candidates[row], splits[column])
            if self.verbose > 9:
                print(f"{label} START {settings}".ljust(_WIDTH, "."))
            seconds = outcomes.fit_time[row, column] + outcomes.score_time[row, column]
            scores = self._scores(outcomes, (row, column)) if self.verbose > 2 else ""
            result = f"{settings};{scores}" if settings else scores
            result += f" total time={short_format_time(seconds)}"
            print(f"{label} END ".ljust(_WIDTH - len(result), ".") + result)

    def _label(self, candidate: int, split: int) -> str:
        n_candidates, n_splits = self.request.shape
        if not self.is_search or self.verbose <= 2:
            return "[CV]"
        which = f"; {candidate + 1}/{n_candidates}" if self.verbose > 9 else ""
        return f"[CV {split + 1}/{n_splits}{which}]"

    def _scores(self, outcomes: Outcomes, cell: tuple[int, int]) -> str:
        def shown(part: str, name: str) -> str:
            has_score = outcomes.status[cell] == Status.OK and (part, name) in outcomes.scores
            fallback = self.request.on_score_error
            score = outcomes.scores[part, name][cell] if has_score else fallback  # type: ignore[index]
            return f"{score if isinstance(score, int | float) else np.nan:.3f}"

        def both(name: str) -> str:
            train = f"train={shown('train', name)}, " if "train" in self.request.parts else ""
            return f"({train}test={shown('test', name)})"

        given = [scorer.name for scorer in self.request.scorers]
        if names := sorted({*given, *outcomes.metric_names()} - {UNNAMED}):
            return "".join(f" {name}: {both(name)}" for name in names)
        return ", score=" + (both(UNNAMED) if len(self.request.parts) > 1 else shown("test", ""))

"""Outcomes as scikit-learn reports them: error scores, warnings, arrays and a line for each fit."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from joblib.logger import short_format_time

from dcv.core.outcomes import Outcomes, Part, Status, Warned
from dcv.core.sklearn_private import named_scorers, report_fit_failures
from dcv.studies.compat.routing import UNNAMED
from dcv.worker.request import Request

_WIDTH = 80


def error_handling(error_score: Any) -> dict[str, Any]:
    """Give the fields of a request that `error_score` sets."""
    return {"raise_fit_errors": error_score == "raise", "on_score_error": error_score}


def use_up_global_seed(outcomes: Outcomes) -> Outcomes:
    """Move numpy's generator on if the fits drew from it, so that the next call draws anew."""
    if outcomes.drew_random_numbers:
        np.random.random()
    return outcomes


def warn_again(outcomes: Outcomes) -> None:
    """Raise in the caller the warnings that the trials recorded."""
    modules: dict[str, Any] = {}
    for (_, warned), count in sorted(outcomes.warnings.items(), key=lambda item: item[0][0]):
        if warned.filename not in modules:
            modules[warned.filename] = _namespace_of(warned.filename)
        for _ in range(count):
            _warn(warned, modules[warned.filename])


def _namespace_of(filename: str) -> dict[str, Any]:
    namespaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    return next((names for names in namespaces if names.get("__file__") == filename), {})


def _rebuilt(warned: Warned) -> Warning:
    """Make a warning from the name of its class, which is all that the store keeps."""
    kinds = [Warning]
    for kind in kinds:
        if kind.__name__ == warned.category and kind.__str__ is Warning.__str__:
            return kind.__new__(kind, warned.text)
        kinds += kind.__subclasses__()
    return UserWarning(warned.text)


def _warn(warned: Warned, namespace: dict[str, Any]) -> None:
    warning = warned.warning or _rebuilt(warned)
    warnings.warn_explicit(
        warning,
        type(warning),
        warned.filename,
        warned.lineno,
        module=namespace.get("__name__", warned.filename),
        registry=namespace.setdefault("__warningregistry__", {}),
    )


def raise_if_stopped(outcomes: Outcomes) -> None:
    """Raise for the first crash or timeout, which has no exception of its own."""
    for failure, cells in outcomes.failures.items():
        is_late = outcomes.status[cells[0]] == Status.TIMEOUT
        raise (TimeoutError if is_late else RuntimeError)(failure.traceback)


def report_failures(outcomes: Outcomes, error_score: Any) -> None:
    if error_score == "raise":
        raise_if_stopped(outcomes)
    if outcomes.failures:
        tracebacks = np.full(outcomes.shape, None)
        for failure, cells in outcomes.failures.items():
            tracebacks[tuple(np.transpose(cells))] = failure.traceback
        report_fit_failures(tracebacks.ravel().tolist(), error_score)


def metric_names(scorer: Any, outcomes: Sequence[Outcomes]) -> list[str] | None:
    """List the names of several metrics, in order; None for a lone score."""
    if (members := named_scorers(scorer)) is not None:
        return list(members)
    found = dict.fromkeys(name for table in outcomes for name in table.metric_names())
    return [name for name in found if name != UNNAMED] or None


def scores_of(outcomes: Outcomes, part: Part, name: str, error_score: Any) -> np.ndarray:
    """Give the scores as candidates by splits, with `error_score` where there is no score."""
    scores = outcomes.score_table(part, name)
    failed = outcomes.status != Status.OK
    is_whole = name not in outcomes.fractional
    if failed.any():
        scores = np.where(failed, error_score, scores)
        is_whole &= isinstance(error_score, Integral)
    return scores.astype(int) if is_whole and np.isfinite(scores).all() else scores


def fit_log(request: Request, verbose: int, is_search: bool = False) -> "FitLog | None":
    """Make a listener that prints scikit-learn's line for each fit, if `verbose` asks for it."""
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

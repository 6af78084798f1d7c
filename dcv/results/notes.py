"""What went wrong in a study, grouped and counted, and what was found about its method."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dcv.core.outcomes import Failure, ShortcutUse, Status, Warned
from dcv.results.findings import findings_of
from dcv.results.idle import idle_parameters
from dcv.results.intervals import default_estimate
from dcv.results.record import APPARENT, FINAL, FIT_METHODS, FOLDS, JACKKNIFE, MAIN, REFIT, Note
from dcv.results.view import View
from dcv.results.wording import reworded

_WHERE = {
    MAIN: "",
    APPARENT: " on all rows",
    JACKKNIFE: " in the jackknife",
    FOLDS: " on the folds",
    REFIT: " in the refit",
    FINAL: " on the test rows",
}
_ODD_DRAWS = {
    "nothing_left_out": "left no row out, and so have no score. The data has too few rows or "
    "groups for a bootstrap; use cross-validation.",
    "one_class_drawn": "held one class only. Pass stratify=True.",
    "one_class_left_out": "left out rows of one class only, on which some metrics have no value.",
}


def _kind(text: str) -> str:
    """Blank out a message's numbers, so that those which differ only in them are of one kind."""
    return re.sub(r"0x[0-9a-f]+|-?\d[\d.e+-]*", "#", text)


def _note(
    view: View, code: str, text: str, candidates: list[int], count: int, trace: str | None = None
) -> Note:
    names = [view.names[number] for number in sorted(set(candidates))]
    if len(names) == 1:
        return Note(code, text, names[0], count, trace)
    listed = "; ".join(names[:3]) + ("; ..." if len(names) > 3 else "")
    return Note(code, f"{text} ({len(names)} candidates: {listed})", None, count, trace)


def _failures(view: View) -> Iterator[Note]:
    untested = set(np.asarray(view.record.design.odd_draws.get("nothing_left_out", ())).tolist())
    for name in filter(view.tables.__contains__, _WHERE):
        table = view.table(name)
        kinds: dict[tuple, list[tuple[tuple[int, int], Failure]]] = defaultdict(list)
        for failure, cells in table.failures.items():
            kind = _kind(failure.message)
            for cell in cells:
                if not (name == MAIN and failure.metric is not None and cell[1] in untested):
                    kinds[table.status[cell], failure.metric, kind].append((cell, failure))
        # The first cell speaks for its kind, whichever came back first.
        firsts = {key: min(found, key=lambda each: each[0]) for key, found in kinds.items()}
        for key in sorted(kinds, key=lambda key: (firsts[key][0], str(key[1]))):
            failure = firsts[key][1]
            what = "A fit" if failure.metric is None else f"Computing {failure.metric or 'a score'}"
            code = "failed" if key[0] == Status.OK else Status(key[0]).name.lower()
            verb = "timed out" if code == "timeout" else code
            candidates = [cell[0] for cell, _ in kinds[key]]
            text = f"{what} {verb}{_WHERE[name]}: {failure.message}"
            yield _note(view, code, text, candidates, len(candidates), failure.traceback)


def _warnings(view: View) -> Iterator[Note]:
    kinds: dict[tuple, list[tuple[int, str, int]]] = defaultdict(list)
    for table in view.tables.values():
        kind_of: dict[Warned, str] = {}
        for (candidate, warned), count in table.warnings.items():
            if warned not in kind_of:
                kind_of[warned] = _kind(warned.text)
            kinds[warned.category, kind_of[warned]].append((candidate, warned.text, count))
    for (category, _), found in sorted(kinds.items()):
        candidates, _, counts = zip(*found, strict=True)
        text = f"{category}: {min(found)[1]}"
        yield _note(view, "warning", text, list(candidates), sum(counts))


def _missing_scores(view: View) -> Iterator[Note]:
    design = view.record.design
    for code, draws in design.odd_draws.items():
        text = f"{len(draws)} of {design.n_splits} resamples {_ODD_DRAWS[code]}"
        yield Note(code, text, count=len(draws))
    for metric in view.metrics:
        is_undefined = np.isnan(metric.scores) & (metric.status == Status.OK)
        if metric.measure.is_statistic:  # only for the candidates that have this component
            is_undefined &= ~np.isnan(metric.scores).all(axis=1, keepdims=True) | (
                len(view.names) == 1
            )
        if not metric.is_pooled_only and (count := int(is_undefined.sum())):
            text = (
                f"{metric.measure.name} has no value on {is_undefined.any(axis=0).sum()} of "
                f"{design.n_splits} splits, which its summary leaves out."
            )
            yield _note(view, "undefined_metric", text, is_undefined.nonzero()[0].tolist(), count)
    status = view.table().status
    if not view.record.is_adaptive and (count := int((status < Status.OK).sum())):
        yield Note("unfinished", f"{count} of {status.size} trials have not been run.", count=count)


def _intervals(view: View) -> Iterator[Note]:
    design = view.record.design
    for metric in view.metrics:
        name, scores = metric.measure.name, metric.scores
        if design.kind == "holdout" and metric.leader is not None:
            if np.isnan(default_estimate(metric, metric.leader, 0.95)[1]):
                text = (
                    f"{name} has no interval, since it cannot be computed again on resamples of "
                    "the test rows. Use several splits, or one of scikit-learn's metrics."
                )
                yield Note("no_interval", text)
        elif design.kind == "fixed":
            highest, lowest = np.fmax.reduce(scores, axis=1), np.fmin.reduce(scores, axis=1)
            is_flat = (
                (highest == lowest) | (metric.estimates > highest) | (metric.estimates < lowest)
            )
            if flat := np.flatnonzero(is_flat).tolist():
                text = (
                    f"The replicates of {name} are constant, or all on one side of the estimate, "
                    "so its interval is their percentiles and not BCa."
                )
                yield _note(view, "bca_undefined", text, flat, len(flat))


def _fit_methods(view: View) -> Iterator[Note]:
    for code, method in FIT_METHODS.items():
        if count := view.table(MAIN).shortcuts[ShortcutUse(method)]:
            yield Note(f"fit_{code}", f"{count:,} trials were {method}.", count=count)


def trouble_notes(view: View) -> Iterator[Note]:
    for source in (_failures, _missing_scores, _warnings):
        yield from source(view)


def notes_table(view: View) -> pd.DataFrame:
    notes = [*trouble_notes(view), *_intervals(view), *_fit_methods(view), *findings_of(view)]
    if view.record.call == "search":
        notes += (Note(found.code, found.message) for found in idle_parameters(view))
    notes = [reworded(view.record, note) for note in notes]
    return pd.DataFrame(notes, columns=list(Note._fields)).astype({"count": int})

"""What went wrong in a study, grouped and counted, and what was found about its method."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dcv.core.outcomes import Failure, ShortcutUse, Status, Warned
from dcv.core.sklearn_private import scorer_parts
from dcv.findings import scores as rules
from dcv.findings.finding import Finding, attempt
from dcv.results.intervals import checked_method, default_estimate
from dcv.results.record import APPARENT, FINAL, FIT_METHODS, JACKKNIFE, MAIN, REFIT, Note
from dcv.results.view import MetricScores, View
from dcv.stats.scores import as_gains, present_mean

_FINDING_LEVEL = 0.8  # a margin this wide is enough to call a difference unclear

_WHERE = {
    MAIN: "",
    APPARENT: " on all rows",
    JACKKNIFE: " in the jackknife",
    REFIT: " in the refit",
    FINAL: " on the test rows",
}
_ODD_DRAWS = {
    "nothing_left_out": "left no row out, and so have no score. The data has too few rows or "
    "groups for a bootstrap; use cross-validation.",
    "one_class_drawn": "held one class only. Pass stratify=True.",
    "one_class_left_out": "left out rows of one class only, on which some metrics have no value.",
}


def _findings(view: View) -> Iterator[Note]:
    yield from view.record.findings
    design, metric = view.record.design, view.metrics[0]
    if design.n_groups is not None:
        n_tested = round(
            design.n_groups * min(1, design.n_folds * design.test_size / design.n_rows)
        )
        is_resampled = design.kind == "bootstrap"
        if found := rules.few_groups(design.n_groups if is_resampled else n_tested):
            yield Note(found.code, found.message)
    if (leader := view.winner) is None or metric.measure.is_statistic:
        return
    # Every model that was given by name may be wanted; of a search, only the winner.
    named = np.flatnonzero(metric.eligible).tolist() if view.record.names else [leader]
    checks = [(check, leader) for check in (_dummy, _edge, _swing, _memory)]
    for check, candidate in (*checks, *((_gap, number) for number in named)):
        if found := attempt(check, metric, candidate):
            yield Note(found.code, found.message, view.names[candidate])


def _scale(metric: MetricScores) -> rules.Scale:
    measure, dummy = metric.measure, metric.view.record.dummy_score
    worst, perfect = np.sort(as_gains(measure.bounds, metric.greater_is_better))
    if dummy is not None and measure.recipe and not measure.recipe["greater_is_better"]:
        dummy = -dummy
    return rules.Scale(measure.name, 1 if metric.greater_is_better else -1, worst, perfect, dummy)


def _gain_and_ends(metric: MetricScores, candidate: int) -> tuple[float, float, float]:
    gain, *ends = as_gains(
        default_estimate(metric, candidate, _FINDING_LEVEL), metric.greater_is_better
    )
    return gain, min(ends), max(ends)


def _dummy(metric: MetricScores, candidate: int) -> Finding | None:
    if metric.view.record.dummy_score is None:
        return None
    return rules.no_better_than_dummy(_scale(metric), *_gain_and_ends(metric, candidate)[:2])


def _gap(metric: MetricScores, candidate: int) -> Finding | None:
    if not metric.view.record.train_score:
        return None
    train = as_gains(present_mean(metric.read(MAIN, "train")[candidate]), metric.greater_is_better)
    test, _, highest = _gain_and_ends(metric, candidate)
    return rules.train_test_gap(_scale(metric), float(train), test, highest)


def _swing(metric: MetricScores, candidate: int) -> Finding | None:
    design = metric.view.record.design
    if design.kind != "folds":
        return None
    gains = as_gains(metric.scores[candidate], metric.greater_is_better)
    return rules.unstable_scores(_scale(metric), gains, design.test_size)


def _edge(metric: MetricScores, candidate: int) -> Finding | None:
    record = metric.view.record
    if record.names:
        return None
    first = record.first_contender
    gains = as_gains(metric.scores[first:], metric.greater_is_better)
    return rules.edge_of_grid(record.params[first:], gains, candidate - first)


def _memory(metric: MetricScores, candidate: int) -> Finding | None:
    design, kept = metric.view.record.design, metric.view.table().kept.get("responses")
    held_out = design.held_out
    if not design.in_time or kept is None or held_out is None or held_out.targets is None:
        return None
    windows = zip(np.split(held_out.targets, held_out.starts[1:-1]), kept[candidate], strict=True)
    return rules.autocorrelated_losses(
        np.concatenate(
            [rules.row_losses(y, cell.by_method, cell.classes) for y, cell in windows if cell]
        )
    )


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
        if count := int(is_undefined.sum()):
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
        if design.kind == "holdout" and checked_method(metric, None) == "bca":
            if design.held_out is None or not scorer_parts(metric.scorer) or _always_fails(metric):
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


def _always_fails(metric: MetricScores) -> bool:
    """Whether a metric of the user's own scored the test rows, but none of their resamples."""
    is_own = metric.measure.recipe is None and metric.leader is not None
    return is_own and bool(np.isnan(default_estimate(metric, metric.leader or 0, 0.95)[1]))


def _fit_methods(view: View) -> Iterator[Note]:
    for code, method in FIT_METHODS.items():
        if count := view.table(MAIN).shortcuts[ShortcutUse(method)]:
            yield Note(f"fit_{code}", f"{count:,} trials were {method}.", count=count)


def trouble_notes(view: View) -> Iterator[Note]:
    for source in (_failures, _missing_scores, _warnings):
        yield from source(view)


def notes_table(view: View) -> pd.DataFrame:
    notes = [*trouble_notes(view), *_intervals(view), *_fit_methods(view), *_findings(view)]
    return pd.DataFrame(notes, columns=list(Note._fields)).astype({"count": int})

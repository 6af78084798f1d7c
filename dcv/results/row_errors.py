"""What the held-out rows say of each score's error, whatever the metric."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dcv.results.record import MAIN, Design, Record
from dcv.results.rescoring import Rescorer, TestedRows
from dcv.results.view import MetricScores, View
from dcv.splits.samples import Samples, resamples
from dcv.stats.bootstrap import jackknife_parts
from dcv.stats.variance import (
    SplitDesign,
    blocks_in_time,
    effective_number,
    mean_deviations,
    share_that_flips,
    without_each,
)
from dcv.worker.subsets import N_SUBSETS, SUBSETS, deviation_name

_REPLICATES = 2000
_ADDED_UNITS = 4  # about the most that can be expected where none was seen
_MOST_LABELS = 64
_MOST_SPLITS_LEFT_OUT = 100
_FEW_CANDIDATES, _MOST_RESAMPLED_TO_SAVE = 20, 5


class RowErrors(NamedTuple):
    """Each field has an entry for each candidate; NaN where its rows were not kept."""

    deviations: np.ndarray  # see `stats.variance`
    df: np.ndarray
    steps: np.ndarray  # how far down and up one more row, answered wrongly or rightly, moves it
    with_drift: np.ndarray  # the error, with that which the training targets give all splits alike
    split_values: np.ndarray  # what each split adds to the estimate, on the scale of a score
    suffice: np.ndarray  # whether they can stand for the spread of the splits

    @property
    def error(self) -> np.ndarray:
        return np.linalg.norm(self.deviations, axis=1)

    def of(self, positions: np.ndarray) -> "RowErrors":
        return RowErrors(*(each[positions] for each in self))


def split_design(design: Design) -> SplitDesign:
    overlaps = design.in_time and not design.repeat_size
    return SplitDesign(design.test_size / design.train_size, design.n_folds if overlaps else np.inf)


def row_errors(metric: MetricScores, candidates: np.ndarray) -> RowErrors:
    """Work out the errors of these candidates, or read them from the record."""
    everyone = np.arange(len(metric.scores))
    if stored := _stored(metric).get("errors"):
        return RowErrors(*stored).of(candidates)
    if RowErrors not in metric.memo and len(candidates) <= _FEW_CANDIDATES < len(everyone):
        key = RowErrors, candidates.tobytes()
        if key not in metric.memo:
            metric.memo[key] = _errors(metric, candidates)
        return metric.memo[key]
    if RowErrors not in metric.memo:
        metric.memo[RowErrors] = _errors(metric, everyone)
    return metric.memo[RowErrors].of(candidates)


def _errors(metric: MetricScores, candidates: np.ndarray) -> RowErrors:
    n = len(candidates)
    blank = np.full(n, np.nan)
    deviations, values = np.full((n, 1), np.nan), metric.centred_scores[candidates]
    others = blank.copy(), np.full((n, 2), np.nan), blank.copy(), values, np.zeros(n, bool)
    if (SUBSETS, deviation_name(metric.source, 0)) in metric.view.table().scores:
        names = (deviation_name(metric.source, subset) for subset in range(N_SUBSETS))
        deviations = np.hstack([metric.read(MAIN, SUBSETS, name)[candidates] for name in names])
        others[0][:] = _df_of_subsets(metric.view.record.design)
    for own, rescorer in metric.rescorers(candidates):
        with np.errstate(all="ignore"):
            found = _errors_of(metric, candidates[own], rescorer, values[own])
        if found is not None:
            width = found.deviations.shape[1]
            deviations = np.pad(deviations, ((0, 0), (0, max(0, width - deviations.shape[1]))))
            for every, theirs in zip((deviations[:, :width], *others), found, strict=True):
                every[own] = theirs
    return RowErrors(deviations, *others)


def _df_of_subsets(design: Design) -> float:
    """Combine the degrees of freedom of the test units with those of the subsets drawn of them."""
    n_units = design.n_effective_groups or design.n_tested
    if design.in_time:
        n_units = blocks_in_time(np.arange(design.test_size)).max() + 1
    return max(1, 1 / (1 / max(n_units - 1, 1) + 1 / (N_SUBSETS - 1)))


def _errors_of(
    metric: MetricScores, candidates: np.ndarray, rescorer: Rescorer, values: np.ndarray
) -> RowErrors | None:
    record, rows = metric.view.record, rescorer.rows
    design, units, n = record.design, units_of(record.design, rescorer.rows), len(candidates)
    if not len(units) or not units.any():
        return None
    pooled = rescorer.pooled()
    # Resamples of a total, such as a cost, say nothing of its mean over splits of another size.
    is_unknown = not np.isfinite(metric.measure.bounds).any()
    if is_unknown and design.kind == "folds" and _differ(pooled, rescorer.pooled(2)):
        return None
    n_kept = len(np.unique(rows.numbers))
    has_all = rows.is_whole and len(rows.splits) >= np.isfinite(values).sum(axis=1).max()
    n_tested = min(design.n_rows, design.n_folds * design.test_size)
    scale = 1.0 if has_all else np.sqrt(min(1, n_kept / n_tested))
    classes, blank = classes_of(rescorer), np.full(n, np.nan)
    moves = np.zeros((n, 4))
    if classes is not None and classes.any():
        moves = _moves_by_a_row(rescorer, classes, units, pooled)
    steps = scale * np.column_stack([moves.min(axis=1, initial=0), moves.max(axis=1, initial=0)])
    if classes is not None and not classes.any():  # rows of one class show no other answer
        steps[np.isin(pooled, metric.measure.bounds)] = np.nan
    if design.kind in ("bootstrap", "fixed"):  # their replicates give the spread
        return RowErrors(blank[:, None], blank, steps, blank, values, np.zeros(n, bool))
    drift = scale * _drift(rescorer, classes, units, moves) if design.kind == "folds" else blank
    deviations = scale * rescorer.deviations(units, record.seed)
    error = np.linalg.norm(deviations, axis=1)
    # The rows that move a mean of amounts are also those that move a score most.
    with_drift = error + drift if classes is None else np.hypot(error, drift)
    df = max(1, min(effective_number(np.bincount(units, rows.weights)), deviations.shape[1]) - 1)
    estimates = metric.estimates[candidates]
    is_pooled = has_all and not _differ(pooled, estimates)
    if is_pooled and 1 < len(rows.splits) <= _MOST_SPLITS_LEFT_OUT:
        splits = np.arange(len(rows.splits)).repeat(rows.sizes)
        moved = (len(rows.splits) - 1) * (pooled[:, None] - without_each(rescorer, splits))
        if moved.shape[1] == len(rows.splits) and np.isfinite(moved).all():
            values[:, rows.splits] = moved + (estimates - moved.mean(axis=1))[:, None]
    # A mean of unequal splits, or one far from the pooled score, has an error of its own.
    is_like_pooled = np.abs(pooled - estimates) <= 2 * error
    is_like_pooled &= is_pooled or effective_number(rows.totals) > 0.9 * len(rows.totals)
    tests_once = design.in_time or n_kept == len(units)
    sees_units = design.n_groups is None or not (rows.groups is None or design.in_time)
    suffice = is_like_pooled & bool(has_all and tests_once and sees_units)
    return RowErrors(deviations, np.full(n, df), steps, with_drift, values, suffice)


def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    return bool((np.abs(one - other) > 1e-6 * np.abs(one)).any())


def units_of(design: Design, rows: TestedRows) -> np.ndarray:
    """Number the rows by what is independent: groups, else blocks of time, else distinct rows."""
    if rows.groups is not None and not design.in_time:
        return np.unique(rows.groups, return_inverse=True)[1]
    _, first, units = np.unique(rows.numbers, return_index=True, return_inverse=True)
    return blocks_in_time(first)[units] if design.in_time else units


def classes_of(rescorer: Rescorer) -> np.ndarray | None:
    """Number each row's class, or set of labels; None if the targets are amounts."""
    y, family = rescorer.rows.targets, next(iter(rescorer.families), None)
    if family is None:
        return None
    if family.classes is None:  # fixed predictions do not say what they are
        labels = np.unique(y)
        if len(labels) > _MOST_LABELS or not np.isin(family.responses, labels).all():
            return None
    return np.unique(y, return_inverse=True, axis=0 if y.ndim > 1 else None)[1].ravel()


def _error_of_mean(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    return np.linalg.norm(mean_deviations(values, None, units), axis=1)


def _moves_by_a_row(
    rescorer: Rescorer, classes: np.ndarray, units: np.ndarray, pooled: np.ndarray
) -> np.ndarray:
    """Find how far one more row moves a score, since no resample shows an error that none made.

    The row is of the rarest class, answered as that and as the commonest; then of the commonest.
    """
    is_class = classes == np.bincount(classes).argsort(kind="stable")[[0, -1], None]
    longer = rescorer.with_added_rows(is_class.argmax(axis=1).repeat(2), is_class[[0, 1, 0, 1]])
    # Where a class comes in groups, runs or repeats, so may the errors.
    by_unit, by_row = (_error_of_mean(is_class[:1], u)[0] for u in (units, np.arange(len(units))))
    size = np.clip((by_unit / by_row) ** 2, 1, len(units) / units.max())
    added = round(_ADDED_UNITS * size) * np.eye(4, dtype=np.int32)
    scores = longer(np.hstack([np.ones((4, len(units)), np.int32), added]))
    return np.nan_to_num(scores - pooled[:, None], posinf=0, neginf=0) / _ADDED_UNITS


def _drift(
    rescorer: Rescorer, classes: np.ndarray | None, units: np.ndarray, moves: np.ndarray
) -> np.ndarray:
    """Find how far a score moves with the mean of the training targets, which all splits share."""
    y, families = rescorer.rows.targets, rescorer.families
    drift = np.zeros(rescorer.n_candidates)
    if y.ndim > 1 or any(f.method != "predict" or f.responses.ndim > 2 for f in families):
        return drift
    if classes is None and all(
        each.dtype.kind in "iuf" for each in (y, *(f.responses for f in families))
    ):
        shifts = [_error_of_mean(f.responses - y, units)[:, None] for f in families]
        up, down = (rescorer.shifted([side * s for s in shifts]).pooled() for side in (1, -1))
        return np.abs(up - down) / 2
    if classes is not None and classes.max() == 1:
        is_rarer = classes == np.bincount(classes).argsort(kind="stable")[0]
        share, (error,) = is_rarer.mean(), _error_of_mean(is_rarer[None], units)
        for family in families:
            says_so = family.responses == y[is_rarer.argmax()]
            shares = says_so.mean(axis=1), (says_so & is_rarer).mean(axis=1)
            drift[family.positions] = share_that_flips(share, error, *shares)
        # A row at the threshold is as likely of one class as of the other.
        drift *= share * (1 - share) / error**2 * np.abs(moves @ [0.5, -0.5, 0.5, -0.5])
    return drift


def resampled_holdout(
    metric: MetricScores, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Score resamples and jackknife samples of a lone split's test rows, if that can be done."""
    known = metric.memo.setdefault(resampled_holdout, dict(_stored(metric).get("resampled", {})))
    scored = candidates[np.isfinite(metric.estimates[candidates])].tolist()
    if missing := [number for number in scored if number not in known]:
        known.update(_resample(metric, missing))
    found = [known.get(number) for number in candidates.tolist()]
    if (some := next(filter(None, found), None)) is None:
        return None
    blank = [np.full_like(each, np.nan) for each in some]
    replicates, jackknife = zip(*(each or blank for each in found), strict=True)
    return np.array(replicates), np.array(jackknife)


def _resample(metric: MetricScores, candidates: list[int]) -> dict[int, Any]:
    record, rescorer = metric.view.record, metric.rescorer(candidates, np.array([0]))
    if rescorer is None:
        return {}
    n_rows, groups = len(rescorer.rows.numbers), rescorer.rows.groups
    if (n_rows if groups is None else len(np.unique(groups))) < 2:
        return {}
    block = round(n_rows**0.5) if record.design.in_time and groups is None else None
    drawn, units = resamples(n_rows, _REPLICATES, record.seed, groups, block)
    left_out = Samples.jackknife(jackknife_parts(n_rows, units, seed=record.seed))
    both = zip(rescorer.over(drawn), rescorer.over(left_out), strict=True)
    return dict(zip(candidates, both, strict=True))


def _stored(metric: MetricScores) -> Any:
    return (metric.view.record.design.rescored or {}).get(metric.measure.name, {})


def self_contained(view: View, resamples_holdout: bool = False) -> Record:
    """Add to the record what the user's own metrics say of the rows, since they are not stored."""
    record = replace(view.record, design=_with_own_metrics(view, resamples_holdout))
    if record.test is None or not len(view.finally_tested()):
        return record
    return replace(record, test=_with_own_metrics(view.on_test_rows(), resamples_holdout))


def _with_own_metrics(view: View, resamples_holdout: bool) -> Design:
    design, found = view.record.design, {}
    for metric in view.metrics:
        if metric.measure.recipe is None and metric.methods:
            scored = np.flatnonzero(np.isfinite(metric.estimates))
            is_cheap = design.kind == "holdout" and len(scored) <= _MOST_RESAMPLED_TO_SAVE
            if resamples_holdout and is_cheap:
                resampled_holdout(metric, scored)
            found[metric.measure.name] = {
                "errors": tuple(row_errors(metric, np.arange(len(metric.scores)))),
                "resampled": dict(metric.memo.get(resampled_holdout, {})),
            }
    return replace(design, rescored={**(design.rescored or {}), **found}) if found else design

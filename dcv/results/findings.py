"""Applies the checks of `findings.scores` to a study's results."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from dcv.core.outcomes import ShortcutUse
from dcv.findings import scores as rules
from dcv.findings.finding import Finding, attempt
from dcv.results.distances import judged
from dcv.results.intervals import default_estimate, estimate
from dcv.results.record import EXACT, MAIN, Note
from dcv.results.rescoring import Rescorer
from dcv.results.row_errors import classes_of, resampled_holdout, row_errors
from dcv.results.view import MetricScores, View
from dcv.stats.scores import as_gains, present_mean

_LEVEL = 0.8  # a margin this wide is enough to call a difference unclear
_MOST_CHECKED = 10
_SHUFFLES, _CLEARLY = 20, 3  # in deviations of the shuffled scores


def findings_of(view: View) -> Iterator[Note]:
    yield from view.record.findings
    design, metric = view.record.design, view.metrics[0]
    if design.n_groups is not None:
        n_tested = round(
            design.n_groups * min(1, design.n_folds * design.test_size / design.n_rows)
        )
        is_resampled = design.kind == "bootstrap"
        if found := rules.few_groups(
            design.n_groups if is_resampled else n_tested, design.n_effective_groups
        ):
            yield Note(found.code, found.message)
    if (leader := view.winner) is None or metric.measure.is_statistic:
        return
    # Every model that was given by name may be wanted; of a search, only the winner.
    named = np.flatnonzero(metric.eligible).tolist() if view.record.names else [leader]
    checks: list[Any] = [(check, metric, leader) for check in (_dummy, _edge, _swing, _memory)]
    checks += [(_gap, metric, number) for number in named]
    checks += [(_steep, metric, number) for number in named]
    # These are about the numbers in a row of the summary, so they apply to every metric.
    scored = [each for each in view.metrics if not each.measure.is_statistic]
    of_a_row = (_tails, _extreme, _unequal, _optimism, _without_rows)
    checks += product(of_a_row, scored, named if len(named) <= _MOST_CHECKED else [leader])
    for check, of_metric, candidate in checks:
        if found := attempt(check, of_metric, candidate):
            yield Note(found.code, found.message, view.names[candidate])


def _scale(metric: MetricScores) -> rules.Scale:
    measure, dummy = metric.measure, metric.view.record.dummy_score
    worst, perfect = np.sort(as_gains(measure.bounds, metric.greater_is_better))
    dummy = dummy if measure is metric.view.record.measures[0] else None
    if dummy is not None and measure.recipe and not measure.recipe["greater_is_better"]:
        dummy = -dummy
    return rules.Scale(measure.name, 1 if metric.greater_is_better else -1, worst, perfect, dummy)


def _gain_and_ends(metric: MetricScores, candidate: int) -> tuple[float, float, float]:
    gain, *ends = as_gains(default_estimate(metric, candidate, _LEVEL), metric.greater_is_better)
    return gain, min(ends), max(ends)


def _dummy(metric: MetricScores, candidate: int) -> Finding | None:
    if metric.view.record.dummy_score is None:
        return None
    scale, (gain, lowest, _) = _scale(metric), _gain_and_ends(metric, candidate)
    found = rules.no_better_than_dummy(scale, gain, lowest)
    # Much of the interval may be an error, as of the class shares, that the dummy has too.
    is_ahead = scale.dummy is not None and gain > scale.dummy
    return None if found and is_ahead and _beats_shuffled(metric, candidate) else found


def _rescorer(metric: MetricScores, candidate: int) -> Rescorer | None:
    return next((rescorer for _, rescorer in metric.rescorers(np.array([candidate]))), None)


def _beats_shuffled(metric: MetricScores, candidate: int) -> bool:
    """Whether scores or amounts that were predicted fit their own rows far better than others."""
    rescorer, design = _rescorer(metric, candidate), metric.view.record.design
    if rescorer is None or design.n_groups is not None or design.in_time:
        return False
    if rescorer.families[0].method == "predict" and classes_of(rescorer) is not None:
        return False  # a constant label beats shuffled ones too
    # A row that several repeats tested keeps one target in a shuffle.
    _, first, row = np.unique(rescorer.rows.numbers, return_index=True, return_inverse=True)
    draws = np.random.default_rng(metric.view.record.seed)
    orders = (draws.permutation(first)[row] for _ in range(_SHUFFLES))
    scores = [rescorer.pooled(), *(rescorer.with_targets_of(each).pooled() for each in orders)]
    own, *shuffled = as_gains(np.ravel(scores), metric.greater_is_better)
    return bool(own > np.mean(shuffled) + _CLEARLY * np.std(shuffled))


def _tails(metric: MetricScores, candidate: int) -> Finding | None:
    rescorer = _rescorer(metric, candidate)
    if rescorer is None or rescorer.families[0].classes is not None or metric.function == "ndcg":
        return None
    rows, (predicted,) = rescorer.rows, rescorer.families[0].responses
    errors = (predicted.reshape(rows.targets.shape) - rows.targets).reshape(len(predicted), -1)
    if classes_of(rescorer) is not None or not rules.has_heavy_tails(errors / errors.std(axis=0)):
        return None
    _, units = np.unique(rows.numbers, return_inverse=True)
    sizes = np.bincount(units, np.abs(errors).sum(axis=1)) / np.bincount(units)
    is_usual = ~np.isin(units, sizes.argsort()[-rules.FEW_ROWS :])
    scores = rescorer(np.array([np.ones_like(is_usual), is_usual], np.uint8))[0]
    gain, without = as_gains(scores, metric.greater_is_better)
    error = float(np.linalg.norm(rescorer.deviations(units, metric.view.record.seed)))
    return rules.heavy_tails(_scale(metric), gain, without, error)


def _extreme(metric: MetricScores, candidate: int) -> Finding | None:
    kind, replicates = metric.view.record.design.kind, metric.scores[candidate]
    if kind == "holdout" and not metric.is_row_mean:
        both = resampled_holdout(metric, np.array([candidate]))
        replicates = replicates if both is None else both[0]
    elif kind != "fixed":
        return None
    gains = (
        as_gains(s, metric.greater_is_better) for s in (metric.estimates[candidate], replicates)
    )
    return rules.extreme_score(_scale(metric), float(next(gains)), next(gains))


def _unequal(metric: MetricScores, candidate: int) -> Finding | None:
    if metric.view.record.design.kind != "folds":
        return None
    both = metric.estimates[candidate], metric.over_rows[candidate]
    error = row_errors(metric, np.array([candidate])).error[0]
    if metric.view.record.design.n_groups is not None:
        error /= 2  # the small groups that mislead the mean also swell the error
    mean, over_rows = as_gains(both, metric.greater_is_better)
    return rules.mean_of_splits(_scale(metric), mean, over_rows, error)


def _optimism(metric: MetricScores, candidate: int) -> Finding | None:
    if "optimism" not in metric.view.record.estimates or metric.ideal is not None:
        return None
    corrected = estimate(metric, "optimism", np.array([candidate]), np.array([_LEVEL]))
    # Where the out-of-bag scores are known to be too harsh, they are moved to the folds' estimate.
    held_out = metric.gains(metric.centred_scores[candidate])
    return rules.optimism_too_kind(
        _scale(metric), float(metric.gains(corrected.value[0])), held_out
    )


def _steep(metric: MetricScores, candidate: int) -> Finding | None:
    view = metric.view
    if view.leading is view or not (steep := [m for m in view.metrics if m.steep[candidate]]):
        return None
    both = steep[0].gains([steep[0].means[candidate], steep[0].estimates[candidate]])
    return rules.steep_learning_curve(_scale(steep[0]), *both)


def _without_rows(metric: MetricScores, candidate: int) -> Finding | None:
    view = metric.view
    # Sums solve only linear regressions, whose folds have no strata.
    if view.record.design.kind != "folds" or view.table().shortcuts[ShortcutUse(EXACT)]:
        return None
    if metric.measure.recipe is None or np.isfinite(
        row_errors(metric, np.array([candidate])).error
    ):
        return None
    text = f"The interval of its {metric.measure.name} rests on the scores of the splits alone."
    return Finding("splits_only", text)


def _gap(metric: MetricScores, candidate: int) -> Finding | None:
    if not metric.view.record.train_score or metric.ideal is not None:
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
    # Where proposals or the time chose the values, the last one tried is not the space's edge.
    if record.names or record.strategy in ("bayes", "auto") or record.time_budget is not None:
        return None
    if metric.is_pooled_only:
        return None
    first, metric = record.first_contender, judged(metric)
    gains = as_gains(metric.scores[first:], metric.greater_is_better)
    return rules.edge_of_grid(record.params[first:], gains, candidate - first)


def _memory(metric: MetricScores, candidate: int) -> Finding | None:
    rescorer = _rescorer(metric, candidate) if metric.view.record.design.in_time else None
    if rescorer is None or not rescorer.rows.is_whole or metric.view.record.design.kind == "fixed":
        return None
    (family,) = rescorer.families
    responses = {family.method: family.responses[0]}
    return rules.autocorrelated_losses(
        rules.row_losses(rescorer.rows.targets, responses, family.classes)
    )

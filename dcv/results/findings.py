"""A study's findings: those in its record, and those read from its scores."""

from collections.abc import Iterator

import numpy as np

from dcv.findings import scores as rules
from dcv.findings.finding import Finding, attempt
from dcv.findings.scores import autocorrelated_losses, edge_of_grid, row_losses
from dcv.results.intervals import default_estimate
from dcv.results.record import MAIN, Note
from dcv.results.view import MetricScores, View
from dcv.stats.scores import as_gains, present_mean

_LEVEL = 0.8  # a margin this wide is enough to call a difference unclear


def finding_notes(view: View) -> Iterator[Note]:
    yield from view.record.findings
    design, metric = view.record.design, view.metrics[0]
    if design.n_groups is not None:
        n_tested = round(
            design.n_groups * min(1, design.n_folds * design.test_size / design.n_rows)
        )
        is_resampled = design.kind == "bootstrap"
        if found := rules.few_groups(design.n_groups if is_resampled else n_tested):
            yield Note(found.code, found.message)
    leader = metric.leader if view.record.winner is None else view.record.winner
    if leader is None or metric.measure.is_statistic:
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
    gain, *ends = as_gains(default_estimate(metric, candidate, _LEVEL), metric.greater_is_better)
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
    return edge_of_grid(record.params[first:], gains, candidate - first)


def _memory(metric: MetricScores, candidate: int) -> Finding | None:
    design, kept = metric.view.record.design, metric.view.table().kept.get("responses")
    held_out = design.held_out
    if not design.in_time or kept is None or held_out is None or held_out.targets is None:
        return None
    windows = zip(np.split(held_out.targets, held_out.starts[1:-1]), kept[candidate], strict=True)
    return autocorrelated_losses(
        np.concatenate([row_losses(y, cell.by_method, cell.classes) for y, cell in windows if cell])
    )

"""A study's findings: those put in its record before the fits, and those read from its scores."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dcv.findings import scores as rules
from dcv.findings.dummy import dummy_score
from dcv.findings.finding import Finding, attempt
from dcv.findings.grid import edge_of_grid
from dcv.findings.losses import autocorrelated_losses, row_losses
from dcv.findings.target import Target, class_shares
from dcv.results.intervals import default_estimate
from dcv.results.record import MAIN, Note, Record
from dcv.results.view import MetricScores, View
from dcv.stats.scores import as_gains, present_mean

_LEVEL = 0.8  # a margin this wide is enough to call a difference unclear


def with_findings(
    record: Record, found: Iterable[Finding], target: Target | None, weights: Any = None
) -> Record:
    """The record with these findings, and with what later ones and intervals need of the target."""
    recipe, design = record.measures[0].recipe, record.design
    dummy = recipe and attempt(dummy_score, recipe["function"], recipe["keywords"], target, weights)
    if target is not None and target.classes is not None and len(target.classes) == 2:
        shares, positive = class_shares(target)
        design = replace(design, rarer_share=float(shares.min()), positive_share=positive)
    notes = tuple(Note(finding.code, finding.message) for finding in found)
    return replace(record, design=design, findings=record.findings + notes, dummy_score=dummy)  # type: ignore[arg-type]


def finding_notes(view: View) -> Iterator[Note]:
    yield from view.record.findings
    design, board = view.record.design, view.boards[0]
    if design.n_groups is not None:
        n_tested = round(
            design.n_groups * min(1, design.n_folds * design.test_size / design.n_rows)
        )
        is_resampled = design.kind == "bootstrap"
        if found := rules.few_groups(design.n_groups if is_resampled else n_tested):
            yield Note(found.code, found.message)
    leader = board.leader if view.record.winner is None else view.record.winner
    if leader is None or board.measure.is_statistic:
        return
    # Every model that was given by name may be wanted; of a search, only the winner.
    named = np.flatnonzero(board.eligible).tolist() if view.record.names else [leader]
    checks = [(check, leader) for check in (_dummy, _edge, _swing, _memory)]
    for check, candidate in (*checks, *((_gap, number) for number in named)):
        if found := attempt(check, board, candidate):
            yield Note(found.code, found.message, view.names[candidate])


def _scale(board: MetricScores) -> rules.Scale:
    measure, dummy = board.measure, board.view.record.dummy_score
    worst, perfect = np.sort(as_gains(measure.bounds, board.greater_is_better))
    if dummy is not None and measure.recipe and not measure.recipe["greater_is_better"]:
        dummy = -dummy
    return rules.Scale(measure.name, 1 if board.greater_is_better else -1, worst, perfect, dummy)


def _gain_and_ends(board: MetricScores, candidate: int) -> tuple[float, float, float]:
    gain, *ends = as_gains(default_estimate(board, candidate, _LEVEL), board.greater_is_better)
    return gain, min(ends), max(ends)


def _dummy(board: MetricScores, candidate: int) -> Finding | None:
    if board.view.record.dummy_score is None:
        return None
    return rules.no_better_than_dummy(_scale(board), *_gain_and_ends(board, candidate)[:2])


def _gap(board: MetricScores, candidate: int) -> Finding | None:
    if not board.view.record.train_score:
        return None
    train = as_gains(present_mean(board.read(MAIN, "train")[candidate]), board.greater_is_better)
    test, _, highest = _gain_and_ends(board, candidate)
    return rules.train_test_gap(_scale(board), float(train), test, highest)


def _swing(board: MetricScores, candidate: int) -> Finding | None:
    design = board.view.record.design
    if design.kind != "folds":
        return None
    gains = as_gains(board.scores[candidate], board.greater_is_better)
    return rules.unstable_scores(_scale(board), gains, design.test_size)


def _edge(board: MetricScores, candidate: int) -> Finding | None:
    record = board.view.record
    if record.names:
        return None
    first = record.first_contender
    gains = as_gains(board.scores[first:], board.greater_is_better)
    return edge_of_grid(record.params[first:], gains, candidate - first)


def _memory(board: MetricScores, candidate: int) -> Finding | None:
    design, kept = board.view.record.design, board.view.table().kept.get("responses")
    held_out = design.held_out
    if not design.in_time or kept is None or held_out is None or held_out.targets is None:
        return None
    windows = zip(np.split(held_out.targets, held_out.starts[1:-1]), kept[candidate], strict=True)
    return autocorrelated_losses(
        np.concatenate([row_losses(y, cell.by_method, cell.classes) for y, cell in windows if cell])
    )

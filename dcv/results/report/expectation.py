"""The score to expect of a search's choice, which the choice did not flatter."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from dcv.results.report.leaderboard import ScoreRow, score_rows
from dcv.results.selection import best_estimate
from dcv.results.view import View


class HonestScore(NamedTuple):
    """A final test's score, or else the winner's, corrected for selection."""

    row: ScoreRow  # named by where the score is from
    is_tested: bool


def is_flattered(view: View) -> bool:
    """Whether a search picked its winner from several by the scores that it is judged by."""
    record = view.record
    return record.names is None and view.metrics[0].eligible.sum() + record.is_adaptive > 1


def honest_score(view: View, level: float) -> HonestScore | None:
    """Give the score that should lead a search's report; None if there is no such score."""
    if view.record.test is not None and len(tested := view.finally_tested()):
        (row,) = score_rows(view.on_test_rows().metrics[0], tested, level)
        return HonestScore(row._replace(name="on the test rows"), True)
    memo, key = view.metrics[0].memo, (honest_score, level)
    if key not in memo:
        memo[key] = _corrected(view, level)
    return memo[key]


def _corrected(view: View, level: float) -> HonestScore | None:
    if (best := view.winner) is not None and view.record.winner is None and is_flattered(view):
        with suppress(ValueError):  # there is nothing to resample
            value, low, high = best_estimate(view, level)
            row = ScoreRow(best, "allowing for the choice", value, low, high, 0, True)
            return HonestScore(row, False) if np.isfinite(value) else None
    return None

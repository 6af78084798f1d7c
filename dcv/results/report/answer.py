"""A study's answer in plain words."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from dcv.core.outcomes import Status
from dcv.results.best_estimate import best_estimate
from dcv.results.comparison import compared, pairs_table
from dcv.results.display import counted, interval_target
from dcv.results.record import FINAL
from dcv.results.report.leaderboard import (
    Standing,
    best_first,
    in_words,
    rounded,
    standings,
    winner,
)
from dcv.results.view import MetricScores, View

_MOST_NAMED = 3


def against_winner(board: MetricScores, level: float) -> pd.DataFrame:
    """The winner minus each rival, the closest first; corrected over all pairs."""
    best = winner(board)
    if best is None or board.eligible.sum() < 2:
        return pd.DataFrame()
    found = compared(board, None, None, level)
    is_flipped = found.b == best
    own = {
        "a": np.full_like(found.a, best),
        "b": np.where(is_flipped, found.a, found.b),
        "difference": np.where(is_flipped, -found.difference, found.difference),
        "low": np.where(is_flipped, -found.high, found.low),
        "high": np.where(is_flipped, -found.low, found.high),
    }
    pairs = np.flatnonzero(is_flipped | (found.a == best))
    order = pairs[np.argsort(np.argsort(best_first(board))[own["b"][pairs]])]
    return pairs_table(board, found._replace(**own), level).iloc[order]


def answer(view: View, rivals: pd.DataFrame, level: float) -> list[str]:
    """The first sentence is the headline."""
    board = view.boards[0]
    if board.measure.is_statistic:
        sentences = list(_of_statistic(view, level))
    elif (best := winner(board)) is not None:
        (row,) = standings(board, np.array([best]), level)
        sentences = [
            _headline(board, row, level),
            *_lead(board, rivals, level),
            *_honest(view, level),
        ]
    elif np.isfinite(board.estimates).any():
        sentences = ["There is no winner: no candidate has a score on every split."]
    else:
        sentences = []
    sentences = sentences or ["There is no result: nothing has a score."]
    status = view.table().status
    if not view.record.is_adaptive and (status < Status.OK).any():
        done = f"{(status >= Status.OK).sum():,} of {status.size:,} trials"
        sentences.insert(1, f"The study is unfinished: this rests on {done}, and may change.")
    return sentences


def _headline(board: MetricScores, row: Standing, level: float) -> str:
    if len(board.view.names) == 1:
        return f"The {board.measure.name} of {row.name} is {row.in_words(level)}."
    score = f"its {board.measure.name} is {row.in_words(level)}"
    if row.number != board.leader:
        return f"{row.name} was chosen: {score}."
    n_tied = int((board.ranks(board.estimates) == 1).sum()) - 1
    verb = f"ties with {counted(n_tied, 'other')} for best" if n_tied else "scores best"
    return f"{row.name} {verb}: {score}."


def _lead(board: MetricScores, rivals: pd.DataFrame, level: float) -> Iterator[str]:
    tested = rivals.dropna(subset="p_adjusted") if len(rivals) else rivals
    if not len(tested):
        return
    closest, is_close = tested.iloc[0], tested["p_adjusted"] >= 1 - level
    difference = abs(closest["difference"])
    size = rounded(difference, min(closest["high"] - closest["low"], 10 * difference))
    if winner(board) != board.leader and difference:
        judged = "within noise" if is_close.iloc[0] else "more than noise"
        yield f"{closest['b']} scores better by {size}, which is {judged}."
        return
    gap = f"The gap of {size} to {closest['b']}"
    if not difference:
        yield f"{closest['b']} has the same score."
    elif is_close.iloc[0]:
        yield f"{gap} is within noise: this study cannot say which of the two is better."
    else:
        yield f"{gap} is more than noise."
    if len(others := tested["b"][1:]):
        close, clear = others[is_close.to_numpy()[1:]], others[~is_close.to_numpy()[1:]]
        if len(clear):
            yield f"The winner differs from {_listed(clear, 'other candidate')} by more than noise."
        if len(close):
            rest = _listed(close, "remaining candidate" if len(clear) else "other candidate")
            yield (
                "Once the number of comparisons is allowed for, these splits do not prove it "
                f"better than {rest}."
            )


def _listed(names: pd.Series, noun: str) -> str:
    if len(names) > _MOST_NAMED or names.str.contains(",").any():
        return counted(len(names), noun)
    return joined(names.tolist())


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def finally_tested(view: View) -> np.ndarray:
    """A report never runs the final test; it only tells of one that was run."""
    return np.flatnonzero(view.table(FINAL).status == Status.OK)


def _honest(view: View, level: float) -> Iterator[str]:
    """What to expect of a winner that was picked on the scores that it is judged by."""
    record = view.record
    tested = finally_tested(view)
    if record.test is not None and len(tested):
        (row,) = standings(view.on_test_rows().boards[0], tested, level)
        rows = counted(record.test.n_rows, "test row")
        yield f"On {rows} that had no part in the choice, {row.name} scores {row.in_words(level)}."
    elif record.names is None and view.boards[0].eligible.sum() + record.is_adaptive > 1:
        remedy = "only rows that had no part in the search can say by how much"
        if record.winner is None:
            with suppress(ValueError):  # after an adaptive search, or with nothing to resample
                value, low, high = best_estimate(view, level)
                remedy = f"allowing for that, expect {in_words(value, low, high, level)}"
        yield f"Picking the best flatters its score; {remedy}."


def _of_statistic(view: View, level: float) -> Iterator[str]:
    boards = [board for board in view.boards if np.isfinite(board.estimates[0])]
    for board in boards[:_MOST_NAMED]:
        (row,) = standings(board, np.array([0]), level)
        name = row.name if len(view.boards) == 1 else board.measure.name
        yield f"{name} is {row.in_words(level)}."
    if len(boards) > _MOST_NAMED:
        yield f"It has {counted(len(boards), 'component')} in all."


def reading(view: View) -> str:
    board = view.boards[0]
    direction = f"For {board.measure.name}, {'higher' if board.greater_is_better else 'lower'}"
    direction = f"{direction} is better. " * (not board.measure.is_statistic)
    return f"{direction}Intervals are for {interval_target(view.record.design)}."

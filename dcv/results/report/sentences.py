"""A study's answer in plain words."""

import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dcv.core.outcomes import Status
from dcv.findings.finding import listed
from dcv.results.comparison import compared, open_question, pairs_table
from dcv.results.display import counted, interval_target
from dcv.results.report.expectation import HonestScore, honest_score, is_flattered
from dcv.results.report.leaderboard import (
    ScoreRow,
    best_first,
    direction,
    has_failed,
    is_negligible,
    rounded,
    score_rows,
    shortfall,
    tuned_model,
    width_of,
    winner,
)
from dcv.results.report.paths import without_paths
from dcv.results.view import MetricScores, View
from dcv.results.wording import advice_for

_MOST_NAMED, _LONGEST_ERROR = 3, 160


def against_winner(metric: MetricScores, level: float) -> pd.DataFrame:
    """Tabulate the winner minus each rival, the closest first, corrected over all pairs."""
    best = winner(metric)
    if best is None or metric.eligible.sum() < 2:
        return pd.DataFrame()
    found = compared(metric, None, None, level)
    is_flipped = found.b == best
    own = {
        "a": np.full_like(found.a, best),
        "b": np.where(is_flipped, found.a, found.b),
        "difference": np.where(is_flipped, -found.difference, found.difference),
        "low": np.where(is_flipped, -found.high, found.low),
        "high": np.where(is_flipped, -found.low, found.high),
    }
    pairs = np.flatnonzero(is_flipped | (found.a == best))
    order = pairs[np.argsort(np.argsort(best_first(metric))[own["b"][pairs]])]
    return pairs_table(metric, found._replace(**own), level).iloc[order]


def answer_sentences(view: View, rivals: pd.DataFrame, level: float) -> list[str]:
    """Write the study's answer as its headline, and then a few short paragraphs."""
    metric = view.metrics[0]
    if metric.measure.is_statistic:
        sentences = list(_statistic_sentences(view, level))
    elif honest := honest_score(view, level):
        sentences = list(_honest_sentences(view, honest, level))
    elif (best := winner(metric)) is not None:
        (row,) = score_rows(metric, np.array([best]), level)
        sentences = list(_headline_sentences(metric, row, level))
    elif np.isfinite(metric.estimates).any() and len(view.names) > 1:
        sentences = ["There is no winner: no candidate has a score on every split."]
    elif np.isfinite(metric.estimates).any():
        sentences = ["There is no result: some splits have no score."]
    else:
        sentences = []
    headline, *rest = sentences or ["There is no result: nothing has a score."]
    if view.record.test is not None and not len(view.finally_tested()):
        rest.append("There is no score yet on the rows set aside for a final test.")
    status = view.table().status
    if not view.record.is_adaptive and (status < Status.OK).any():
        done = f"{(status >= Status.OK).sum():,} of {status.size:,} trials"
        rest.insert(0, f"The study is unfinished: this rests on {done}, and may change.")
    failures = () if metric.measure.is_statistic else _failure_sentences(metric)
    paragraphs = map(" ".join, (rest, failures, _lead_sentences(metric, rivals)))
    return [headline, *filter(None, paragraphs)]


def _model(view: View, number: int) -> str:
    record, name = view.record, view.names[number]
    if not record.names:
        return f"{tuned_model(record)} with {name}"
    # A lone model is named after its class, which says little of a pipeline or a search.
    is_wrapper = len(record.models) == 1 and (
        name == "Pipeline" or f"{name} of " in record.models[0]
    )
    return record.models[0] if is_wrapper else name


def _honest_sentences(view: View, honest: HonestScore, level: float) -> Iterator[str]:
    """Lead with the score that the choice did not flatter, and then give the one that it did."""
    metric, number = view.metrics[0], honest.row.number
    width, best = width_of(metric), winner(metric)
    value = honest.row.in_words(level, width)
    searched = f"In the search it scored {rounded(metric.estimates[number], width)}"
    there, here = metric.gains(np.array([metric.estimates[number], honest.row.estimate]))
    if honest.is_tested and there < here:
        searched += ", on other rows and with fewer to train on"
    elif is_flattered(view):
        searched += ", but picking the best tends to flatter a score"
    if view.record.test is None or not honest.is_tested:
        yield f"Expect {metric.measure.name} {value} from {_model(view, number)}."
        yield f"It is the best of {counted(len(view.listed), 'candidate')}."
        yield f"{searched}; the first figure allows for that."
        return
    rows = counted(view.record.test.n_rows, "test row")
    yield f"On {rows}, the {metric.measure.name} is {value} for {_model(view, number)}."
    yield "Those rows had no part in the choice."
    yield f"{searched}."
    if best is not None and best != number:
        yield f"The winner there was {view.names[best]}, which was not tested."


def _headline_sentences(metric: MetricScores, row: ScoreRow, level: float) -> Iterator[str]:
    view, name = metric.view, _model(metric.view, row.number)
    value = row.in_words(level, width_of(metric))
    n_tied = int((metric.ranks(metric.estimates) == 1).sum()) - 1
    if row.number != metric.leader:
        verb = "was chosen"
    elif metric.eligible.sum() == 1 and has_failed(metric).sum() == len(view.names) - 1:
        verb = "alone has a score on every split"
    else:
        verb = f"ties with {counted(n_tied, 'other')} for best" if n_tied else "scores best"
    if len(view.names) == 1:
        yield f"The {metric.measure.name} of {name} is {value}."
    elif is_flattered(view):
        yield f"{name} {verb}, but the choice flatters its {metric.measure.name} of {value}."
        yield "Only rows that had no part in the search can say by how much."
    else:
        yield f"{name} {verb}: its {metric.measure.name} is {value}."


def _failure_sentences(metric: MetricScores) -> Iterator[str]:
    """Say who has no rank for want of a score, and why the most promising of them lacks one."""
    view, failed = metric.view, np.flatnonzero(has_failed(metric))
    if not len(failed):
        return
    gains = metric.gains(metric.estimates)
    number = int(failed[np.argsort(-gains[failed], kind="stable")[0]])
    errors = (
        failure.message
        for failure, cells in view.table().failures.items()
        if failure.metric in (None, metric.source) and any(row == number for row, _ in cells)
    )
    error = textwrap.shorten(without_paths(min(errors, default="")), _LONGEST_ERROR).rstrip(".")
    why = shortfall(metric, number) + (f" ({error})" if error else "")
    if len(view.names) == 1:
        yield f"{view.names[number]} {why}."
    elif len(failed) == 1:
        yield f"{view.names[number]} has no rank: it {why}."
    else:
        yield f"{len(failed):,} candidates lack a score on some split, and so have no rank."
        yield f"Of these, {view.names[number]} {why}."
    if (best := winner(metric)) is not None and gains[number] > gains[best]:
        value = rounded(metric.estimates[number], width_of(metric))
        yield f"Its {value} looks better, but leaves out what may be the hardest rows."


def _lead_sentences(metric: MetricScores, rivals: pd.DataFrame) -> Iterator[str]:
    """Say whether the winner's lead over the others is more than noise."""
    tested = rivals.dropna(subset="p_adjusted") if len(rivals) else rivals
    if not len(tested):
        return
    closest, is_close = tested.iloc[0], tested["verdict"] == "within noise"
    width, difference = width_of(metric), abs(closest["difference"])
    size, is_same = rounded(difference, width), is_negligible(difference, width)
    judged = "within noise" if is_close.iloc[0] else "more than noise"
    if winner(metric) != metric.leader and not is_same:
        yield f"{closest['b']} scores better by {size}, which is {judged}."
        return
    rival = _rival(metric.view, closest["a"], closest["b"])
    if is_same:
        nearly = "all but " if difference else ""
        yield f"The score of {rival} is {nearly}the same as the winner's."
    else:
        doubt = ": this study cannot say which of the two is better" if is_close.iloc[0] else ""
        yield f"The winner's lead of {size} over {rival} is {judged}{doubt}."
    if is_close.iloc[0] and not is_negligible(closest["could_miss"], width):
        yield advice_for(metric.view.record, open_question(closest))
    if len(others := tested["b"][1:]):
        close, clear = others[is_close.to_numpy()[1:]], others[~is_close.to_numpy()[1:]]
        if len(clear):
            yield f"The winner differs from {_named(clear, 'other candidate')} by more than noise."
        if len(close):
            rest = _named(close, "remaining candidate" if len(clear) else "other candidate")
            yield (
                "Once the number of comparisons is allowed for, these splits do not prove it "
                f"better than {rest}."
            )


def _rival(view: View, best: str, rival: str) -> str:
    """Name the winner's closest rival; if the two share some settings, by the others alone."""
    own = [each for each in rival.split(", ") if each not in best.split(", ")]
    if view.record.names or not 0 < len(own) <= rival.count(", ") or "(" in rival or "[" in rival:
        return rival
    return f"the runner-up (with {', '.join(own)} instead)"


def _named(names: pd.Series, noun: str) -> str:
    """List a few plain names; give just their number if they are many or hold commas."""
    if len(names) > _MOST_NAMED or names.str.contains(",").any():
        return counted(len(names), noun)
    return listed(names.tolist())


def _statistic_sentences(view: View, level: float) -> Iterator[str]:
    metrics = [metric for metric in view.metrics if np.isfinite(metric.estimates[0])]
    for metric in metrics[:_MOST_NAMED]:
        (row,) = score_rows(metric, np.array([0]), level)
        name = row.name if len(view.metrics) == 1 else metric.measure.name
        yield f"{name} is {row.in_words(level, width_of(metric))}."
    if len(metrics) > _MOST_NAMED:
        yield f"It has {counted(len(metrics), 'component')} in all."


def how_to_read(view: View) -> str:
    """Say which way is better, and what the intervals are for."""
    metric = view.metrics[0]
    record = view.record
    target = f"Intervals are for {interval_target(view.leading.record.design)}."
    if record.test is not None and len(view.finally_tested()):
        test, search = interval_target(record.test), interval_target(record.design)
        target = f"The final test's interval is for {test}; the others are for {search}."
    target += " Each row counts by its weight." if record.design.is_weighted else ""
    if metric.measure.is_statistic:
        return target
    return f"For {metric.measure.name}, {direction(metric)}. {target}"

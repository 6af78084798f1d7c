"""The report's prose: a study's answer in plain words, and the methods paragraph."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from dcv.core.outcomes import Status
from dcv.findings.finding import listed
from dcv.results.comparison import compared, open_question, pairs_table
from dcv.results.display import counted, interval_target
from dcv.results.intervals import checked_method
from dcv.results.record import Measure, Record, brief
from dcv.results.report.leaderboard import (
    Parameter,
    ScoreRow,
    best_first,
    in_words,
    percent,
    rounded,
    score_rows,
    varied,
    winner,
)
from dcv.results.selection import best_estimate
from dcv.results.view import MetricScores, View

_MOST_NAMED = 3

_MOST_LISTED = 8
_joined = partial(listed, most=_MOST_LISTED + 1)
_INTERVALS = {
    "rows": "t intervals that take their variance from the held-out rows, groups or blocks of "
    "time, with an allowance for the overlap between training sets, or from the corrected "
    "resampled t (Nadeau and Bengio) where those do not suffice",
    "jackknife": "jackknife t intervals over whole groups or blocks, widened to contain the BCa "
    "bootstrap interval",
    "wilson": "Wilson score intervals",
    "percentile": "percentiles of the bootstrap replicates",
    "bca": "bias-corrected and accelerated (BCa) bootstrap intervals, or percentile intervals "
    "where BCa was undefined",
}
_STRATEGIES = {
    "grid": "an exhaustive grid search",
    "random": "a random search",
    "halving": "successive halving",
    "race": "racing (dropping candidates once they clearly trailed)",
    "bayes": "Bayesian optimisation",
}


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
    """Write the study's answer as sentences. The first is the headline."""
    metric = view.metrics[0]
    if metric.measure.is_statistic:
        sentences = list(_statistic_sentences(view, level))
    elif (best := winner(metric)) is not None:
        (row,) = score_rows(metric, np.array([best]), level)
        sentences = [
            _headline(metric, row, level),
            *_lead_sentences(metric, rivals, level),
            *_selection_sentences(view, level),
        ]
    elif np.isfinite(metric.estimates).any():
        sentences = ["There is no winner: no candidate has a score on every split."]
    else:
        sentences = []
    sentences = sentences or ["There is no result: nothing has a score."]
    status = view.table().status
    if not view.record.is_adaptive and (status < Status.OK).any():
        done = f"{(status >= Status.OK).sum():,} of {status.size:,} trials"
        sentences.insert(1, f"The study is unfinished: this rests on {done}, and may change.")
    return sentences


def _headline(metric: MetricScores, row: ScoreRow, level: float) -> str:
    if len(metric.view.names) == 1:
        return f"The {metric.measure.name} of {row.name} is {row.in_words(level)}."
    score = f"its {metric.measure.name} is {row.in_words(level)}"
    if row.number != metric.leader:
        return f"{row.name} was chosen: {score}."
    n_tied = int((metric.ranks(metric.estimates) == 1).sum()) - 1
    verb = f"ties with {counted(n_tied, 'other')} for best" if n_tied else "scores best"
    return f"{row.name} {verb}: {score}."


def _lead_sentences(metric: MetricScores, rivals: pd.DataFrame, level: float) -> Iterator[str]:
    """Say whether the winner's lead over the others is more than noise."""
    tested = rivals.dropna(subset="p_adjusted") if len(rivals) else rivals
    if not len(tested):
        return
    closest, is_close = tested.iloc[0], tested["p_adjusted"] >= 1 - level
    difference = abs(closest["difference"])
    size = rounded(difference, min(closest["high"] - closest["low"], 10 * difference))
    if winner(metric) != metric.leader and difference:
        judged = "within noise" if is_close.iloc[0] else "more than noise"
        yield f"{closest['b']} scores better by {size}, which is {judged}."
        return
    gap = f"The gap of {size} to {closest['b']}"
    if not difference:
        yield f"{closest['b']} has the same score."
    elif is_close.iloc[0]:
        yield f"{gap} is within noise: this study cannot say which of the two is better."
        yield open_question(closest)
    else:
        yield f"{gap} is more than noise."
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


def _named(names: pd.Series, noun: str) -> str:
    """List a few plain names; give just their number if they are many or hold commas."""
    if len(names) > _MOST_NAMED or names.str.contains(",").any():
        return counted(len(names), noun)
    return listed(names.tolist())


def _selection_sentences(view: View, level: float) -> Iterator[str]:
    """Say what to expect of a winner that was picked on the scores that it is judged by."""
    record = view.record
    tested = view.finally_tested()
    if record.test is not None and len(tested):
        (row,) = score_rows(view.on_test_rows().metrics[0], tested, level)
        rows = counted(record.test.n_rows, "test row")
        yield f"On {rows} that had no part in the choice, {row.name} scores {row.in_words(level)}."
    elif record.names is None and view.metrics[0].eligible.sum() + record.is_adaptive > 1:
        remedy = "only rows that had no part in the search can say by how much"
        if record.winner is None:
            with suppress(ValueError):  # after an adaptive search, or with nothing to resample
                value, low, high = best_estimate(view, level)
                remedy = f"allowing for that, expect {in_words(value, low, high, level)}"
        yield f"Picking the best flatters its score; {remedy}."


def _statistic_sentences(view: View, level: float) -> Iterator[str]:
    metrics = [metric for metric in view.metrics if np.isfinite(metric.estimates[0])]
    for metric in metrics[:_MOST_NAMED]:
        (row,) = score_rows(metric, np.array([0]), level)
        name = row.name if len(view.metrics) == 1 else metric.measure.name
        yield f"{name} is {row.in_words(level)}."
    if len(metrics) > _MOST_NAMED:
        yield f"It has {counted(len(metrics), 'component')} in all."


def how_to_read(view: View) -> str:
    """Say which way is better, and what the intervals are for."""
    metric = view.metrics[0]
    target = f"Intervals are for {interval_target(view.record.design)}."
    if metric.measure.is_statistic:
        return target
    direction = "higher" if metric.greater_is_better else "lower"
    return f"For {metric.measure.name}, {direction} is better. {target}"


def methods_paragraph(view: View, level: float, n_rivals: int) -> str:
    """Describe what was done, as a paper would."""
    record = view.record
    sentences = [
        *_subject_sentences(view),
        *_design_sentences(record),
        *_interval_sentences(view, level),
    ]
    if n_rivals:
        tests = {"rows": "t tests with that variance", "jackknife": "jackknife t tests"}
        test = tests.get(checked_method(view.metrics[0], None), "the bootstrap")
        holm = ", with Holm's correction over all pairs" if n_rivals > 1 else ""
        sentences.append(f"Candidates were compared in pairs on the same rows by {test}{holm}.")
    if view.table().kept.get("chosen") is not None:
        sentences.append("Tuning was nested: it was repeated within each training set.")
    # A drop-in call has no seed but those of its splitter and its model.
    if record.call.startswith(("evaluate", "search", "bootstrap")):
        sentences.append(f"The random seed was {record.seed}, wherever none was set otherwise.")
    versions = [f"{name} {version}" for name, version in record.versions.items()]
    return " ".join([*sentences, f"The software was {listed(versions, None)}."])


def _subject_sentences(view: View) -> Iterator[str]:
    record, design = view.record, view.record.design
    rows = counted(design.n_rows, "row")
    rows += "" if design.n_groups is None else f" in {counted(design.n_groups, 'group')}"
    rows += f", with {record.target} as the target" if record.target else ""
    if design.kind == "fixed":
        what = "statistic" if view.metrics[0].measure.is_statistic else "fixed predictions"
        yield f"We evaluated the {what} ({_joined(view.names)}) on {rows}."
    elif record.names:
        kinds = record.models or record.names
        named = [a if a == b else f"{a} ({b})" for a, b in zip(record.names, kinds, strict=True)]
        yield f"We evaluated {_joined(named)} on {rows}."
    else:
        how = _STRATEGIES.get(record.strategy or "", record.call)
        yield f"We tuned {_joined(record.models) or 'a model'} by {how} on {rows}."
        if spans := [f"{each.name} {_span(each)}" for each in varied(view)]:
            yield f"The {counted(len(view.names), 'candidate')} had {_joined(spans)}."
    if record.test is not None:
        yield f"Another {counted(record.test.n_rows, 'row')} were set aside for a final test."


def _span(parameter: Parameter) -> str:
    values = parameter.values
    if parameter.is_numeric and len(values) > 4:
        return f"from {brief(values[0])} to {brief(values[-1])} ({len(values):,} values)"
    shown = ", ".join(map(brief, values[:_MOST_LISTED]))
    return f"in {{{shown}, ...}}" if len(values) > _MOST_LISTED else f"in {{{shown}}}"


def _design_sentences(record: Record) -> Iterator[str]:
    design = record.design
    units = "rows" if design.n_groups is None else "whole groups"
    how = f" ({design.splitter})" if design.splitter else ""
    if design.kind == "fixed":
        units = "blocks of neighbouring rows" if design.in_time else units
        yield f"We drew {counted(design.n_splits, 'bootstrap resample')} of {units}{how}."
    elif design.kind == "bootstrap":
        yield (
            f"Each model was refitted on {counted(design.n_splits, 'bootstrap resample')} of "
            f"{units}{how}, and scored on the rows that each left out."
        )
    else:
        average = "on average " if design.n_splits > 1 else ""
        sizes = f"{design.train_size:,.0f} rows for training and {design.test_size:,.0f}"
        splits = counted(design.n_splits, "split")
        yield f"We used {splits}{how}, with {average}{sizes} for testing."
    if design.kind != "fixed":
        yield "Every step of a model was fitted on the training rows alone."


def _full_name(measure: Measure) -> str:
    function = measure.recipe["function"] if measure.recipe else measure.name
    return measure.name if function.startswith(measure.name) else f"{measure.name} ({function})"


def _interval_sentences(view: View, level: float) -> Iterator[str]:
    design = view.record.design
    scored = [metric for metric in view.metrics if not metric.measure.is_statistic]
    if scored:
        is_over_rows = design.kind == "folds" and design.is_default
        mean = "mean " if design.kind in ("folds", "bootstrap") and not is_over_rows else ""
        has_choice = len(scored) > 1 and len(view.names) > 1
        ranking = "; the first ranks the candidates" if has_choice else ""
        names = _joined([_full_name(b.measure) for b in scored])
        names += " of the held-out rows" if is_over_rows else ""
        yield f"We report the {mean}{names}{ranking}."
    used = dict.fromkeys(
        checked_method(m, None) for m in view.metrics if np.isfinite(m.scores).any()
    )
    if used:
        kinds = ", or ".join(_INTERVALS[method] for method in used)
        yield f"The {percent(level)} intervals are {kinds}."
    if design.kind == "folds" and design.in_time:
        yield "They are approximate, since neighbouring windows may depend on each other."

"""The report's methods paragraph."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dcv.findings.finding import listed
from dcv.results.display import counted
from dcv.results.importance import has_importance
from dcv.results.intervals import checked_method
from dcv.results.record import Measure, Record, brief
from dcv.results.report.expectation import honest_score
from dcv.results.report.leaderboard import percent
from dcv.results.report.parameters import Parameter, varied
from dcv.results.view import View

_MOST_LISTED = 8
_joined = partial(listed, most=_MOST_LISTED + 1)
_INTERVALS = {
    "rows": "t intervals that take their variance from the held-out rows, groups or blocks of "
    "time, with an allowance for the overlap between training sets, or from the corrected "
    "resampled t (Nadeau and Bengio) where those do not suffice",
    "jackknife": "jackknife t intervals over whole groups or blocks, widened to contain the BCa "
    "bootstrap interval",
    "cross_validation": "t intervals from the held-out rows of folds that were run beside the "
    "bootstrap. The estimates are from those folds too, since a resample holds too few distinct "
    "rows for its model to stand for one trained on all",
    "wilson": "Wilson score intervals",
    "percentile": "percentiles of the bootstrap replicates",
    "bca": "bias-corrected and accelerated (BCa) bootstrap intervals, or percentile intervals "
    "where BCa was undefined",
}
_CORRECTIONS = {
    "632": "the .632 estimator",
    "632+": "the .632+ estimator",
    "optimism": "subtracting the replicates' mean optimism",
}
_STRATEGIES = {
    "grid": "an exhaustive grid search",
    "random": "a random search",
    "halving": "successive halving",
    "race": "racing (dropping candidates once they clearly trailed)",
    "bayes": "Bayesian optimisation",
    "auto": "an adaptive search",
}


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
        test = tests.get(checked_method(view.metrics[0].leading, None), "the bootstrap")
        holm = ", with Holm's correction over all pairs" if n_rivals > 1 else ""
        sentences.append(f"Candidates were compared in pairs on the same rows by {test}{holm}.")
    if (honest := honest_score(view, level)) and not honest.is_tested:
        sentences.append(
            "The winner's score was corrected for its selection by repeating the choice on "
            "resamples, and scoring each choice on what its resample left out."
        )
    if corrected := [_CORRECTIONS[name] for name in record.estimates]:
        sentences.append(f"The scores were also corrected by {listed(corrected)}.")
    if has_importance(view):
        sentences.append("Importance was measured by permuting each column in the held-out rows.")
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
        pairs = zip(record.names, kinds, strict=True)
        named = [b if a in (b, b.partition(" of ")[0]) else f"{a} ({b})" for a, b in pairs]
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
        size = "" if design.block is None else f"{design.block:,} "
        units = f"blocks of {size}neighbouring rows" if design.in_time else units
        units += ", within each class" if design.is_stratified else ""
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
    if design.is_weighted:
        yield "Each row counted by its weight."
    if design.kind != "fixed":
        yield "Every step of a model was fitted on the training rows alone."


def _full_name(measure: Measure) -> str:
    function = measure.recipe["function"] if measure.recipe else measure.name
    return measure.name if function.startswith(measure.name) else f"{measure.name} ({function})"


def _interval_sentences(view: View, level: float) -> Iterator[str]:
    design = view.leading.record.design
    scored = [metric for metric in view.metrics if not metric.measure.is_statistic]
    if scored:
        is_over_rows = design.kind == "folds" and (design.is_default or scored[0].is_pooled_only)
        mean = "mean " if design.kind in ("folds", "bootstrap") and not is_over_rows else ""
        has_choice = len(scored) > 1 and len(view.names) > 1
        ranking = "; the first ranks the candidates" if has_choice else ""
        names = _joined([_full_name(b.measure) for b in scored])
        names += " of the held-out rows" if is_over_rows else ""
        yield f"We report the {mean}{names}{ranking}."
    used = dict.fromkeys(
        checked_method(m, None) for m in view.metrics if np.isfinite(m.estimates).any()
    )
    if used:
        kinds = ", or ".join(_INTERVALS[method] for method in used)
        yield f"The {percent(level)} intervals are {kinds}."
    if design.kind == "folds" and design.in_time:
        yield "They are approximate, since neighbouring windows may depend on each other."

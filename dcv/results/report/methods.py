"""The methods paragraph: what was done, as a paper would say it."""

from collections.abc import Iterator, Sequence

import numpy as np

from dcv.results.display import counted
from dcv.results.intervals import checked_method, is_widened
from dcv.results.params import brief
from dcv.results.record import Measure, Record
from dcv.results.report.answer import joined
from dcv.results.report.leaderboard import percent
from dcv.results.report.varied import Parameter, varied
from dcv.results.view import View

_MOST_LISTED = 8
_INTERVALS = {
    "corrected_t": "corrected resampled t intervals (Nadeau and Bengio), which allow for the "
    "overlap between training sets",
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


def methods(view: View, level: float, n_rivals: int) -> str:
    record = view.record
    sentences = [*_subject(view), *_design(record), *_intervals(view, level)]
    if n_rivals:
        test = "corrected resampled t tests" if record.design.kind == "folds" else "the bootstrap"
        holm = ", with Holm's correction over all pairs" * (n_rivals > 1)
        sentences.append(f"Candidates were compared in pairs on the same rows by {test}{holm}.")
    if view.table().kept.get("chosen") is not None:
        sentences.append("Tuning was nested: it was repeated within each training set.")
    # A drop-in call has no seed but those of its splitter and its model.
    if record.call.startswith(("evaluate", "search", "bootstrap")):
        sentences.append(f"The random seed was {record.seed}, wherever none was set otherwise.")
    versions = [f"{name} {version}" for name, version in record.versions.items()]
    return " ".join([*sentences, f"The software was {joined(versions)}."])


def _joined(words: Sequence[str]) -> str:
    if len(words) > _MOST_LISTED + 1:
        words = [*words[:_MOST_LISTED], f"{len(words) - _MOST_LISTED:,} more"]
    return joined(words)


def _subject(view: View) -> Iterator[str]:
    record, design = view.record, view.record.design
    rows = counted(design.n_rows, "row")
    rows += "" if design.n_groups is None else f" in {counted(design.n_groups, 'group')}"
    rows += f", with {record.target} as the target" if record.target else ""
    if design.kind == "fixed":
        what = "statistic" if view.boards[0].measure.is_statistic else "fixed predictions"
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
    listed = ", ".join(map(brief, values[:_MOST_LISTED]))
    return f"in {{{listed}{', ...' * (len(values) > _MOST_LISTED)}}}"


def _design(record: Record) -> Iterator[str]:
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
        yield (
            f"We used {counted(design.n_splits, 'split')}{how}, with "
            f"{'on average ' * (design.n_splits > 1)}{design.train_size:,.0f} rows for training "
            f"and {design.test_size:,.0f} for testing."
        )
    if design.kind != "fixed":
        yield "Every step of a model was fitted on the training rows alone."


def _full_name(measure: Measure) -> str:
    function = measure.recipe["function"] if measure.recipe else measure.name
    return measure.name if function.startswith(measure.name) else f"{measure.name} ({function})"


def _intervals(view: View, level: float) -> Iterator[str]:
    design = view.record.design
    metrics = [board for board in view.boards if not board.measure.is_statistic]
    if metrics:
        mean = "mean " * (design.kind in ("folds", "bootstrap"))
        ranking = "; the first ranks the candidates" * (len(metrics) > 1 and len(view.names) > 1)
        yield f"We report the {mean}{_joined([_full_name(b.measure) for b in metrics])}{ranking}."
    used = dict.fromkeys(
        checked_method(b, None) for b in view.boards if np.isfinite(b.scores).any()
    )
    if used:
        kinds = ", or ".join(_INTERVALS[method] for method in used)
        yield f"The {percent(level)} intervals are {kinds}."
    if design.kind == "folds" and (widened := [b.measure.name for b in metrics if is_widened(b)]):
        yield f"For {_joined(widened)}, they were widened to contain a Wilson interval."
    if design.kind == "folds" and design.in_time:
        yield "They are approximate, since neighbouring windows may depend on each other."

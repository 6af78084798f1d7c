"""Turns a study into plain data: its record, the design of its splits, and its tables."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from dcv.core.outcomes import Outcomes
from dcv.core.plain import is_plain, plain_params
from dcv.core.sklearn_private import knowing_classes, scorer_parts
from dcv.data.table import Table
from dcv.findings.finding import Finding, attempt
from dcv.findings.sample import Target, class_shares
from dcv.findings.scores import dummy_score
from dcv.metrics import Metric
from dcv.metrics.names import function_named
from dcv.results.record import TESTED, Design, Measure, Note, Record
from dcv.splits.bootstrap import Resamples
from dcv.splits.drawn import EachRowOut
from dcv.splits.recipes import Splits
from dcv.stats.variance import effective_number

_MOST_SPLITS, _MOST_ROWS = 10, 200
_MOST_WINDOWS, _LONGEST_SPLITTER = 5000, 200


class Examination(NamedTuple):
    """What was found in the rows before any fit, and what later checks need of the target."""

    findings: Sequence[Finding | Note] = ()
    target: Target | None = None
    weights: Any = None


def record_of(
    call: str,
    models: Iterable[Any],
    settings: Iterable[Mapping[str, Any]],
    measures: Sequence[Measure],
    design: Design,
    seed: int,
    examination: Examination,
    **fields: Any,
) -> Record:
    """Describe a study in plain data. `settings` are its candidates' parameters."""
    findings, target, weights = examination
    if (recipe := measures[0].recipe) and design.kind != "fixed":
        arguments = recipe["function"], recipe["keywords"], target, weights
        fields["dummy_score"] = attempt(dummy_score, *arguments)
    if target is not None and target.classes is not None and len(target.classes) == 2:
        design = replace(design, rarer_share=float(class_shares(target)[0].min()))
    fields["findings"] = tuple(
        each if isinstance(each, Note) else Note(each.code, each.message) for each in findings
    )
    fields["models"] = tuple(map(_model_text, models))
    return Record(call, plain_params(settings), tuple(measures), design, seed, **fields)


def _model_text(model: Any) -> str:
    """Name a model by classes alone, since an estimator's repr is slow."""
    steps = getattr(model, "steps", None)
    if isinstance(steps, list):
        return " + ".join(_model_text(step) for _, step in steps if hasattr(step, "fit"))
    inner = getattr(model, "estimator", None)
    # A forest keeps a tree as its pattern, which is no parameter.
    if inner is None or "estimator" not in model.get_params(deep=False):
        return type(model).__name__
    return f"{type(model).__name__} of {_model_text(inner)}"


def measure_of(metric: Metric) -> Measure:
    parts, recipe = scorer_parts(metric.scorer), None
    name = getattr(parts and parts.function, "__name__", "")
    is_known = parts is not None and function_named(name) is parts.function
    if parts and is_known and all(map(is_plain, parts.keywords.values())):
        (keywords,) = plain_params([parts.keywords])
        recipe = {
            "function": name,
            "greater_is_better": parts.sign > 0,
            "methods": list(parts.methods),
            "keywords": keywords,
            "knows_classes": parts.knows_classes,
        }
    return Measure(metric.name, metric.lower_is_better, metric.bounds, metric.is_proportion, recipe)


def scorer_of(measure: Measure) -> Any:
    """Rebuild the scorer that a measure was made from; None if it was the user's own."""
    recipe = measure.recipe
    if recipe is None or (function := function_named(recipe["function"])) is None:
        return None
    scorer = metrics.make_scorer(
        function,
        response_method=tuple(recipe["methods"]),
        greater_is_better=recipe["greater_is_better"],
        **recipe["keywords"],
    )
    return knowing_classes(scorer) if recipe.get("knows_classes") else scorer


def design_of(splits: Splits, table: Table | None = None) -> Design:
    """Describe splits, with the groups, time and weights of their table if it is given."""
    if hasattr(splits, "design"):  # they do not list their rows, and describe themselves
        design = splits.design()
        return replace(design, repeat_size=design.n_splits if design.kind == "folds" else 0)
    table = table or Table(None)
    codes = table.group_codes
    n_groups = None if codes is None else int(codes.max()) + 1
    design = _sizes(splits, table.weights, codes)
    in_time, is_weighted = table.time is not None, table.weights is not None
    design = replace(design, n_groups=n_groups, in_time=in_time, is_weighted=is_weighted)
    return _sketched(design, splits, table.time, codes)


def _sizes(splits: Splits, weights: np.ndarray | None, groups: np.ndarray | None) -> Design:
    n_rows, n_splits = splits.n_rows, len(splits)
    tested = np.full(n_rows, isinstance(splits, EachRowOut | Resamples))
    for number in range(n_splits):
        if tested.all():
            break
        tested[splits[number].test.astype(np.intp, copy=False)] = True
    weights = None if weights is None else weights[tested]
    worth = None if groups is None else effective_number(np.bincount(groups[tested], weights))
    if isinstance(splits, Resamples):
        sizes = n_rows, n_splits, n_rows, n_rows / math.e, n_rows
        return Design("bootstrap", *sizes, n_effective_groups=worth)
    train_size, test_size = map(float, splits.mean_sizes())
    n_tested = float(tested.sum())
    return Design(
        "holdout" if n_splits == 1 else "folds",
        n_rows,
        n_splits,
        train_size,
        test_size,
        n_tested if weights is None else effective_number(weights) or n_tested,
        n_folds=max(1, round(n_tested / max(test_size, 1))),
        repeat_size=n_splits if isinstance(splits, EachRowOut) else _repeat_size(splits),
        n_effective_groups=worth,
    )


def _repeat_size(splits: Splits) -> int:
    size, last_repeat = len(splits), np.full(splits.n_rows, -1)
    for number in range(len(splits)):
        test = splits[number].test.astype(np.intp, copy=False)
        if (last_repeat[test] == number // size).any():
            if number < 2 or size < len(splits):
                return 0
            size = number
        last_repeat[test] = number // size
    return 0 if len(splits) % size else size


def _sketched(design: Design, splits: Splits, time: np.ndarray | None, groups: Any) -> Design:
    """Add a picture of the first splits, with the rows in order of time or else of groups."""
    n_rows, keys = splits.n_rows, groups if time is None else time
    picked = np.linspace(0, n_rows - 1, min(n_rows, _MOST_ROWS)).round().astype(np.intp)
    picked = picked if keys is None else np.argsort(keys, kind="stable")[picked]
    lines = []
    for split in splits.block(range(min(len(splits), _MOST_SPLITS))).each:
        if isinstance(splits, Resamples):
            uses = np.bincount(split.train, minlength=n_rows).clip(max=2)
        else:
            uses = np.zeros(n_rows, np.int8)
            uses.put(split.train.astype(np.intp, copy=False), 1, mode="wrap")
        uses.put(split.test.astype(np.intp, copy=False), TESTED, mode="wrap")
        lines.append(uses[picked])
    starts: tuple[str, ...] = ()
    if time is not None and time.dtype.kind == "M" and len(splits) <= _MOST_WINDOWS:
        first = np.array([time[splits[number].test].min() for number in range(len(splits))])
        starts = tuple(np.datetime_as_string(first, unit="auto").tolist())
    return replace(design, sketch=np.array(lines, np.int8), window_starts=starts)


def splitter_text(cv: Any) -> str:
    """Describe a splitter. scikit-learn's repr changes the warning filters, as no thread may."""
    if not hasattr(cv, "split"):
        return "listed by the caller"
    settings = getattr(cv, "cvargs", {}) | getattr(cv, "__dict__", {})
    shown = [
        f"{k}={v}" for k, v in settings.items() if k[0] != "_" and v is not None and is_plain(v)
    ]
    text = " with ".join(filter(None, [type(cv).__name__, ", ".join(shown)]))
    return text if len(text) <= _LONGEST_SPLITTER else type(cv).__name__


def tables_from(
    record: Record, parts: Iterable[tuple[str, Sequence[int], int, Outcomes]]
) -> dict[str, Outcomes]:
    """Build a study's tables from outcomes, each with its table's name, rows and first column."""
    tables: dict[str, Outcomes] = {}
    for name, rows, first_column, outcomes in parts:
        if name not in tables:
            tables[name] = Outcomes(*record.shape(name))
        tables[name].paste(outcomes, rows, first_column)
    for table in tables.values():
        _drop_objects(table)
        _name_the_unnamed(table, record.measures[0].name)
    return tables


def _name_the_unnamed(table: Outcomes, name: str) -> None:
    for part in [part for part, metric in table.scores if not metric]:
        table.scores.setdefault((part, name), table.scores.pop((part, "")))
    table.failures = {
        replace(failure, metric=name) if failure.metric == "" else failure: cells
        for failure, cells in table.failures.items()
    }


def _drop_objects(table: Outcomes) -> None:
    """Leave only plain data in a table."""
    table.kept.pop("model", None)
    table.warnings = Counter(
        {(row, replace(warned, warning=None)): n for (row, warned), n in table.warnings.items()}
    )
    # Studies ask for a statistic only to learn what a search chose.
    for cell, params in np.ndenumerate(table.kept.pop("statistic", ())):
        if params is not None:
            (table.kept_table("chosen")[cell],) = plain_params([params])

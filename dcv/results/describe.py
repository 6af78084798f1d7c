"""From live parameters, metrics and splits to the plain data of a record, and back."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import metrics

from dcv.core.outcomes import Outcomes
from dcv.core.sklearn_private import knowing_classes, scorer_parts
from dcv.metrics import Metric
from dcv.results.record import Design, Measure, Record
from dcv.splits.bootstrap import Resamples
from dcv.splits.drawn import EachRowOut
from dcv.splits.recipes import Splits

_LONGEST_VALUE = 60


def is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(
        value, str | int | float | np.integer | np.floating | np.bool_
    )


def plain_params(settings: Iterable[Mapping[str, Any]]) -> tuple[dict[str, Any], ...]:
    shown: dict[int, tuple[Any, str]] = {}  # an estimator's repr is slow, and grids repeat it

    def plain(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(plain, value))
        if type(value) is dict:
            return {plain(key): plain(item) for key, item in value.items()}
        if is_plain(value):
            return value.item() if isinstance(value, np.generic) else value
        if id(value) not in shown:
            shown[id(value)] = (value, " ".join(re.sub(r" at 0x\w+", "", repr(value)).split()))
        return shown[id(value)][1]

    return tuple({name: plain(value) for name, value in params.items()} for params in settings)


def tables_from(
    record: Record, parts: Iterable[tuple[str, Sequence[int], int, Outcomes]]
) -> dict[str, Outcomes]:
    """A study's tables, from outcomes with their table's name, rows and first column."""
    tables: dict[str, Outcomes] = {}
    for name, rows, first_column, outcomes in parts:
        if name not in tables:
            tables[name] = Outcomes(*record.shape(name))
        tables[name].paste(outcomes, rows, first_column)
    for table in tables.values():
        _name_the_unnamed(without_objects(table), record.measures[0].name)
    return tables


def _name_the_unnamed(table: Outcomes, name: str) -> None:
    for part in [part for part, metric in table.scores if not metric]:
        table.scores.setdefault((part, name), table.scores.pop((part, "")))
    table.failures = {
        replace(failure, metric=name) if failure.metric == "" else failure: cells
        for failure, cells in table.failures.items()
    }


def without_objects(outcomes: Outcomes) -> Outcomes:
    """Leave only plain data in a table, in place."""
    outcomes.kept.pop("model", None)
    if "statistic" in outcomes.kept:  # studies ask for one only to learn what a search chose
        outcomes.kept["chosen"] = outcomes.kept.pop("statistic")
    outcomes.warnings = Counter(
        {(row, replace(warned, warning=None)): n for (row, warned), n in outcomes.warnings.items()}
    )
    for cell, params in np.ndenumerate(outcomes.kept.get("chosen", ())):
        if params is not None:
            (outcomes.kept["chosen"][cell],) = plain_params([params])
    return outcomes


def names_from_params(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Distinct names such as "alpha=0.1". Steps are named only where they tell two apart."""
    short = {key: key.rpartition("__")[2] for params in settings for key in params}
    uses = Counter(short.values())
    labels = {key: name if uses[name] == 1 else key for key, name in short.items()}
    seen: Counter[str] = Counter()
    names = []
    for params in settings:
        name = ", ".join(f"{labels[k]}={brief(v)}" for k, v in params.items()) or "default"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return names


def brief(value: Any) -> str:
    text = str(float(f"{value:.4g}")) if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def measure_of(metric: Metric) -> Measure:
    parts, recipe = scorer_parts(metric.scorer), None
    name = getattr(parts and parts.function, "__name__", "")
    is_known = parts is not None and getattr(metrics, name, None) is parts.function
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
    """The scorer that a measure was made from; None if it was the user's own."""
    recipe = measure.recipe
    if recipe is None or recipe["function"] not in metrics.__all__:
        return None
    scorer = metrics.make_scorer(
        getattr(metrics, recipe["function"]),
        response_method=tuple(recipe["methods"]),
        greater_is_better=recipe["greater_is_better"],
        **recipe["keywords"],
    )
    return knowing_classes(scorer) if recipe.get("knows_classes") else scorer


def design_of(splits: Splits, weights: np.ndarray | None = None, **known: Any) -> Design:
    if hasattr(splits, "design"):  # partitioned splits, whose rows are not listed here
        design = splits.design()
        return replace(design, repeat_size=design.n_splits * (design.kind == "folds"), **known)
    n_rows, n_splits = splits.n_rows, len(splits)
    if isinstance(splits, Resamples):
        return Design("bootstrap", n_rows, n_splits, n_rows, n_rows / math.e, n_rows, **known)
    tested = np.full(n_rows, isinstance(splits, EachRowOut))
    for number in range(n_splits):
        if tested.all():
            break
        tested[splits[number].test.astype(np.intp, copy=False)] = True
    train_size, test_size = map(float, splits.mean_sizes())
    n_tested = float(tested.sum())
    n_folds = max(1, round(n_tested / max(test_size, 1)))
    if weights is not None and weights[tested].any():
        n_tested = float(weights[tested].sum() ** 2 / np.square(weights[tested]).sum())
    kind: Any = "holdout" if n_splits == 1 else "folds"
    known["repeat_size"] = n_splits if isinstance(splits, EachRowOut) else _repeat_size(splits)
    return Design(kind, n_rows, n_splits, train_size, test_size, n_tested, n_folds, **known)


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

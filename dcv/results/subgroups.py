"""Scores within subgroups of the held-out rows, and within each of a study's groups."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from dcv.core.errors import did_you_mean
from dcv.results.columns import column_of, values_of
from dcv.results.intervals import summary_table
from dcv.results.kept import (
    Unavailable,
    can_be_rescored,
    held_out_of,
    leading,
    leading_view,
    rescored,
)
from dcv.results.record import Column, HeldOut, Measure, RowLabels
from dcv.results.view import MetricScores, View
from dcv.stats.intervals import Interval, bounded_interval, tail_share
from dcv.stats.scores import moments

_MOST_UNCUT, _N_QUANTILES, _MOST_SUBGROUPS = 10, 4, 1000
_MOST_SHOWN, _MOST_LISTED = 3, 20  # candidates and subgroups, in a report
_OF_ONE_CLASS = ("precision_score", "recall_score", "f1_score", "fbeta_score")

Reader = Callable[[Any], Any]  # gives the column of X that has this name


def named_columns(by: Any, n_rows: int, read: Callable[[Any], Column]) -> dict[str, Column]:
    """Read a column's name, a list of names, one value for each row, or a dict of named values."""
    is_short = isinstance(by, list | tuple) and 0 < len(by) != n_rows
    if is_short and all(isinstance(name, str) for name in by):
        return {name: read(name) for name in by}
    if isinstance(by, str | Integral):
        return {str(by): read(by)}
    if hasattr(by, "columns"):
        by = {name: by[name] for name in by.columns}
    elif not isinstance(by, Mapping):
        by = {getattr(by, "name", None) or "subgroup": by}
    if not by:
        raise ValueError("Name at least one column whose subgroups are wanted.")
    return {str(name): column_of(values, n_rows, "by") for name, values in by.items()}


def subgroup_columns(view: View, by: Any, reader: Reader | None) -> dict[str, Column]:
    """Find the columns that `by` stands for, among those kept and else in X."""
    held_out_of(view)
    labels = view.record.row_labels or RowLabels(view.record.design.n_rows)
    named = {name: getattr(labels, role) for role, name in labels.names.items()}
    named |= labels.subgroups
    # These two are the names of columns in `predictions`, and yield to those of X.
    kept = {"group": labels.groups, "time": labels.time, **named}

    def read(given: Any) -> Column:
        name = str(given)
        if reader is not None and name not in named:
            try:
                return column_of(reader(given), labels.n_rows, f"The column {name!r}")
            except ValueError:
                if kept.get(name) is None:
                    raise
        if (column := kept.get(name)) is None:
            raise Unavailable(
                f"These results do not hold the column {name!r}.{did_you_mean(name, kept)} Pass "
                f"its values, as in by=X[{given!r}], or run the study with subgroups=[{given!r}]."
            )
        return column

    return named_columns(by, labels.n_rows, read)


def with_subgroups(view: View, columns: Mapping[str, Column]) -> View:
    """Give the view in which these are the columns whose subgroups are shown."""
    labels = view.record.row_labels or RowLabels(view.record.design.n_rows)
    record = replace(view.record, row_labels=replace(labels, subgroups=columns))
    return replace(view, record=record)


def subgroup_tables(view: View, level: Any) -> dict[str, pd.DataFrame]:
    """Summarise the best few candidates by each column that the study was asked to keep."""
    labels = view.record.row_labels
    if labels is None or not labels.subgroups:
        return {}
    try:
        best = leading(view, most=1 if view.record.names is None else _MOST_SHOWN)
        return {
            name: subgroup_table(view, [column], level, None, best, _MOST_LISTED)
            for name, column in labels.subgroups.items()
        }
    except Unavailable:  # as while no fit has ended
        return {}


def subgroup_table(
    view: View,
    columns: Sequence[Column],
    level: Any,
    method: Any,
    candidates: Sequence[int],
    most: int | None = None,
) -> pd.DataFrame:
    """Summarise each subgroup as a study of its own."""
    view, frames = leading_view(view), []
    measures = list(map(_with_gaps, can_be_rescored(view)))
    for name, is_in in subgroups_of(held_out_of(view), columns, most):
        own = rescored(view, measures, view.scorers, is_in, candidates)
        # A subgroup that one split tested has only the intervals of a holdout.
        asked = method if own.record.design.kind == view.record.design.kind else None
        frame = summary_table(own, level, asked, np.array(candidates))
        frame.insert(2, "subgroup", [name] * len(frame))
        frame.insert(3, "n_rows", own.record.design.n_rows)
        frames.append(frame)
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)


def subgroups_of(
    held_out: HeldOut, columns: Sequence[Column], most: int | None = None
) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield each subgroup's name, and mark its held-out rows. Several columns are crossed."""
    found = (_merged(*_subgroups(c, held_out.rows, held_out.groups), most) for c in columns)
    codes, names = zip(*found, strict=True)
    kinds, numbers = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    if len(kinds) > _MOST_SUBGROUPS:
        raise ValueError(
            f"by makes {len(kinds):,} subgroups, and the most is {_MOST_SUBGROUPS:,}. Merge some, "
            "or see group_scores() for the study's groups."
        )
    for number, kind in enumerate(kinds):
        name = tuple(each[code] for each, code in zip(names, kind, strict=True))
        yield name if len(name) > 1 else name[0], numbers.ravel() == number


def _merged(codes: np.ndarray, names: list[Any], most: int | None) -> tuple[np.ndarray, list[Any]]:
    """Keep the largest subgroups, and make one of the rest."""
    sizes = np.bincount(codes)
    if most is None or (n := np.count_nonzero(sizes)) <= most:
        return codes, names
    is_kept = np.isin(codes, np.argsort(-sizes, kind="stable")[: most - 1])
    return np.where(is_kept, codes, len(names)), [*names, f"{n - most + 1:,} others"]


def _subgroups(column: Column, rows: np.ndarray, groups: Any) -> tuple[np.ndarray, list[Any]]:
    """Number and name the subgroups of these rows. Missing values are one, and come last."""
    if column.labels is not None:
        codes, names = column.values[rows], list(column.labels)
    else:
        codes, distinct = pd.factorize(values_of(column, rows), sort=True)
        names = distinct.tolist()
        are_groups = groups is not None and np.array_equal(
            pd.factorize(codes)[0], pd.factorize(groups)[0]
        )
        if len(names) > _MOST_UNCUT and not are_groups:
            once = codes[np.unique(rows, return_index=True)[1]]
            shares = np.arange(1, _N_QUANTILES + 1) / _N_QUANTILES
            lasts = np.unique(np.quantile(once[once >= 0], shares, method="lower"))
            spans = zip(np.append(0, lasts[:-1] + 1), lasts, strict=True)
            names = [" to ".join(dict.fromkeys(_text(names[end]) for end in s)) for s in spans]
            codes = np.where(codes < 0, -1, lasts.searchsorted(codes))
        elif all(isinstance(name, float) and name.is_integer() for name in names):
            names = list(map(int, names))
    return np.where(codes < 0, len(names), codes), [*names, "missing"]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return np.format_float_positional(value, 6, fractional=abs(value) >= 1e6, trim="-")
    return str(value).removesuffix(" 00:00:00")


def _with_gaps(measure: Measure) -> Measure:
    """Let a share of no rows have no value, where scikit-learn would give 0 and warn."""
    recipe = measure.recipe
    if recipe is None or recipe["function"] not in _OF_ONE_CLASS:
        return measure
    if recipe["keywords"].get("average", "binary") != "binary":
        return measure
    keywords = {"zero_division": np.nan, **recipe["keywords"]}
    return replace(measure, recipe={**recipe, "keywords": keywords})


def group_table(view: View, candidates: Sequence[int]) -> pd.DataFrame:
    """Make a row for each candidate, metric and group, with the score of all its held-out rows."""
    labels, view = view.record.row_labels, leading_view(view)
    if held_out_of(view).groups is None:
        raise Unavailable("The study has no groups. Pass groups to it, or use summary(by=...).")
    frames = {}
    for place, measure in enumerate(can_be_rescored(view)):
        metric = MetricScores(view, _with_gaps(measure), measure.name)
        for number in candidates:
            has_rows = view.has_rows[number]
            if (rescorer := metric.rescorer([number], np.flatnonzero(has_rows))) is None:
                continue
            rows = rescorer.rows
            members = list(pd.Series(rows.numbers).groupby(rows.groups).indices.values())
            firsts = np.array([own[0] for own in members])
            is_named = labels is not None and labels.groups is not None
            frames[number, place] = pd.DataFrame(
                {
                    "candidate": view.names[number],
                    "metric": measure.name,
                    "group": values_of(labels.groups, rows.numbers[firsts])  # type: ignore[union-attr,arg-type]
                    if is_named
                    else rows.groups[firsts],  # type: ignore[index]
                    "n_rows": [len(np.unique(rows.numbers[own])) for own in members],
                    "score": rescorer.of_parts(members)[0],
                }
            )
    return pd.concat([frames[key] for key in sorted(frames)], ignore_index=True)


def new_group_table(view: View, groups: pd.DataFrame, level: float) -> pd.DataFrame:
    """Make, from `group_table`, the range in which one more such group's score will fall."""
    bounds, rows = {measure.name: measure.bounds for measure in view.record.measures}, []
    for (name, metric), own in groups.groupby(["candidate", "metric"], sort=False):
        scores = np.sort(own["score"].dropna())
        n, mean, deviation = moments(scores)
        # A new score is as likely to fall in any one gap between the known ones as in another.
        if n_outside := int((n + 1) * tail_share(level) + 1e-9):
            ends = Interval(scores[n_outside - 1], scores[-n_outside])
        elif n > 1:
            error = deviation * np.sqrt(1 + 1 / n)
            ends = bounded_interval(mean, error, n - 1, bounds[str(metric)], level)
            ends = ends.covering(Interval(scores[0], scores[-1])).clipped(*bounds[str(metric)])
        else:
            ends = Interval(*np.full(2, np.nan))
        rows.append((name, metric, int(n), float(mean), *map(float, ends)))
    return pd.DataFrame(rows, columns=["candidate", "metric", "n_groups", "mean", "low", "high"])

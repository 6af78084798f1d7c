"""From the [data] of a study to the rows and columns that it runs on, and its task."""

import re
import shlex
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcv.cli.preparation import Features, plain_types, read_features
from dcv.cli.sources import open_rows
from dcv.cli.spec import MOST_CLASSES, Data, check_limit, given
from dcv.core.errors import did_you_mean
from dcv.data.subjects import FEWEST_SUBJECTS, repeated_id
from dcv.data.time import panel_dates, sorting_time
from dcv.files.names import alike_labels, find_column, folded
from dcv.files.settings import Settings

_FEW_VALUES, _SOME_VALUES = 10, 100
_AFFIRMING = {"yes", "y", "true", "t", "positive", "pos", "ja", "oui", "si", "sí"}
_DENYING = re.compile(r"(no|not|non|n|false|negative|neg)\b|not_|no_", re.IGNORECASE)


@dataclass
class Dataset:
    table: Any  # a pandas or Dask frame
    roles: dict[str, Any]  # the arguments of a study that name columns
    features: Features
    classifies: bool
    in_time: bool
    targets: pd.Series  # a few of each class, or the extremes

    @property
    def is_partitioned(self) -> bool:
        return not isinstance(self.table, pd.DataFrame)


@dataclass(frozen=True)
class TargetEncoding:
    classes: list[Any] | None  # of two, the second is the positive one

    def encoded(self, values: Any) -> Any:
        """The values as models see them. Two classes are 0 and 1, as metrics expect."""
        if self.classes is None:
            return values.astype(float)
        if len(self.classes) == 2:
            return (values == self.classes[1]).astype(int)
        return values.astype(int if all(map(_is_whole, self.classes)) else str)


def load_dataset(
    data: Data, hint: str | None, keeps_text: bool, notes: list[str], rolls: bool = False
) -> Dataset:
    """Read the file, and decide the task and the features. Each decision goes into `notes`.

    `rolls` says that the user has asked for windows in time.
    """
    settings = Settings(**given(data.read), drop=data.drop)
    rows = open_rows(Path(data.file).expanduser(), settings, data.partitioned, notes)
    roles = _roles(data, rows.sample.columns)
    data.target = name = roles["y"]
    counts = rows.count_values(name)
    n_lacking = rows.n_rows - int(counts.sum())
    if n_lacking == rows.n_rows:
        raise ValueError(f"The target {name!r} is empty in every row.")
    if n_lacking:
        noun = "rows" if n_lacking > 1 else "row"
        notes.append(f"Left out {n_lacking:,} {noun} without a {name!r}.")
    target = read_target(counts, data, hint, notes)
    others = _with_target(rows.sample, name).drop(columns=_named(roles))
    others = plain_types(others)
    keep = [find_column(each, rows.sample.columns) for each in (*data.keep, *data.read.text)]
    found = _subjects_or_panel(others, data, keep[: len(data.keep)], rolls, notes)
    others, roles = others.drop(columns=_named(found)), roles | found
    roles["groups"] = data.groups = roles["groups"] or None
    data.time, named = roles["time"], _named(roles)
    features = read_features(others, rows.n_rows - n_lacking, keep, notes)
    features.has_gaps = rows.has_gaps(features.numbers)
    if not keeps_text:
        features.texts = []
    wanted = others.columns[others.columns.isin([*features.used, *features.texts])].tolist()
    if not wanted:
        raise ValueError("No column is left to learn from. See --keep and --drop.")
    is_sorted = data.time is None and sorting_time(others[wanted]) is not None
    if is_sorted:
        notes.append("The rows are sorted by date, so they are taken to be in time; see --no-time.")
    floats = features.numbers if rows.files else []  # so that all partitions agree
    select = partial(_model_columns, wanted=wanted, floats=floats, named=named, target=target)
    if "groups" in found:
        select = partial(select, subjects=found["groups"])
    values = counts.index.sort_values()
    targets = target.encoded(pd.Series(values if target.classes else values[[0, -1]]).repeat(2))
    in_time = is_sorted or bool(data.time)
    return Dataset(
        rows.transformed(select), roles, features, bool(target.classes), in_time, targets
    )


def _named(roles: dict[str, Any]) -> list[str]:
    return [each for each in roles.values() if isinstance(each, str)]


def _subjects_or_panel(
    others: pd.DataFrame, data: Data, keep: list[str], rolls: bool, notes: list[str]
) -> dict[str, str]:
    """Pick a column as the groups or as the time, where shuffled folds would leak."""
    is_sorted = data.time is None and sorting_time(others) is not None
    if data.groups or data.time or is_sorted or others.shape[1] < 2:
        return {}
    dates = panel_dates(others) if data.time is None else None
    subjects = None
    if data.groups is None and not rolls:
        # Two shops make a panel, but too few groups.
        fewest = FEWEST_SUBJECTS if dates is None else 2
        subjects = repeated_id(others.drop(columns=keep, errors="ignore"), fewest)
    if subjects and dates is not None:
        raise ValueError(
            f"The rows are sorted by {dates.name!r} within each {subjects[0]!r}. To score the "
            f"future of those that are here, pass --time {shlex.quote(dates.name)}. To score new "
            f"ones, pass --groups {shlex.quote(subjects[0])}."
        )
    if dates is not None:
        notes.append(
            f"The rows are sorted by {dates.name!r} within each entity, so they are split in "
            "time; see --no-time and --groups."
        )
        return {"time": dates.name}
    if subjects:
        notes.append(
            f"{subjects[0]!r} looks like the id of {subjects[1].max() + 1:,} subjects with several "
            "rows, so it is no feature, and each one's rows stay together; see --no-groups."
        )
        return {"groups": subjects[0]}
    return {}


def _with_target(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[table[name].notna()].reset_index(drop=True) if table[name].hasnans else table


def _model_columns(
    table: pd.DataFrame,
    wanted: list[str],
    floats: list[str],
    named: list[str],
    target: TargetEncoding,
    subjects: str | None = None,
) -> pd.DataFrame:
    """The features, and then the named columns, of which the first is the target."""
    table = _with_target(table, named[0])
    if subjects is not None:  # rows that lack an id may all be of one subject
        table = table.assign(**{subjects: _filled(table[subjects])})
    X = plain_types(table[wanted])
    X = X.astype(dict.fromkeys(floats, float)) if floats else X
    # A copy joins the columns into blocks, whose rows are much quicker to take.
    return pd.concat([X, target.encoded(table[named[0]]), table[named[1:]]], axis=1).copy()


def _filled(ids: pd.Series) -> pd.Series:
    return ids.fillna(-1) if ids.dtype.kind in "if" else ids.astype(str).fillna("")


def _roles(data: Data, columns: Any) -> dict[str, Any]:
    for key in ("groups", "time"):
        if getattr(data, key) is True:
            raise ValueError(f"{key} must name a column, or be false.")
    columns_by_role = {
        "y": data.target,
        "groups": data.groups,
        "time": data.time,
        "sample_weight": data.weight,
    }
    dropped = set(map(folded, data.drop))
    roles: dict[str, Any] = {}
    for role, name in columns_by_role.items():
        if isinstance(name, str):
            if name not in columns and folded(name) in dropped:
                raise ValueError(f"Column {name!r} is needed, so it cannot be dropped.")
            name = find_column(name, columns)
            if name in roles.values():
                raise ValueError(f"Column {name!r} is named for two purposes.")
        roles[role] = name
    return roles


def read_target(
    counts: pd.Series, data: Data, hint: str | None, notes: list[str]
) -> TargetEncoding:
    """Decide the task from the count of each value. `hint` is what models or metrics imply."""
    name, values = data.target, counts.sort_index().index
    if len(values) < 2:
        raise ValueError(f"The target {name!r} has one value only, so there is nothing to predict.")
    if values.dtype.kind in "mM":
        raise ValueError(f"The target {name!r} holds dates or durations. Turn them into numbers.")
    is_numeric = values.dtype.kind in "iuf"
    if (data.task or _task(values, hint)) == "regression":
        if not is_numeric and values.dtype.kind != "b":
            raise ValueError(f"Regression needs numbers, but {name!r} has {values[0]!r}.")
        if data.positive is not None:
            raise ValueError(f"{name!r} is taken for regression, so it has no positive class.")
        text = f"Regression: {name!r} is a number from {values[0]:g} to {values[-1]:g}."
        if not data.task and len(values) <= _SOME_VALUES:
            text += " For classes, pass --task classification."
        notes.append(text)
        return TargetEncoding(None)
    classes = [int(value) if _is_whole(value) else value for value in values.tolist()]
    _check_classes(classes, int(counts.sum()), data)
    text = f"Classification: {name!r} has {len(classes)} classes."
    if len(classes) == 2:
        positive = _positive(classes, counts.sort_index().tolist(), data.positive)
        classes.sort(key=lambda label: label == positive)
        text += f" The positive class (1) is {positive!r}, not {classes[0]!r}; see --positive."
    elif data.positive is not None:
        raise ValueError(f"Only one of two classes can be positive; {name!r} has {len(classes)}.")
    if is_numeric and not data.task:
        text += " For a number, pass --task regression."
    notes.append(text)
    return TargetEncoding(classes)


def _is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, float) and value.is_integer())


def _task(values: pd.Index, hint: str | None) -> str:
    if values.dtype.kind not in "iuf":
        return "classification"
    if len(values) > 2 and (np.asarray(values) % 1).any():
        return "regression"
    return hint or ("classification" if len(values) <= _FEW_VALUES else "regression")


def _check_classes(classes: list[Any], n_rows: int, data: Data) -> None:
    if len(classes) > max(n_rows / 2, _FEW_VALUES):
        raise ValueError(
            f"The target {data.target!r} has {len(classes):,} different values in {n_rows:,} rows, "
            f"such as {classes[0]!r}: too many for classes."
        )
    check_limit(len(classes), MOST_CLASSES, "classes")
    is_verbatim = folded(data.target) in map(folded, data.read.text)
    if not is_verbatim and (pair := alike_labels([c for c in classes if isinstance(c, str)])):
        raise ValueError(
            f"The target has both {pair[0]!r} and {pair[1]!r}. Spell them alike, or pass "
            f"--text {data.target!r} if they are two classes."
        )


def _positive(classes: list[Any], counts: list[int], asked: Any) -> Any:
    labels = list(map(str, classes))
    if asked is not None:
        for spelling in (str, folded):
            for label in classes:
                if spelling(str(label)) == spelling(str(asked)):
                    return label
        hint = did_you_mean(asked, labels) or f" They are {labels[0]!r} and {labels[1]!r}."
        raise ValueError(f"The positive class {asked!r} is not one of the classes.{hint}")
    if not isinstance(classes[0], str):
        return max(classes)
    preferences = [
        (label.lower() in _AFFIRMING, not _DENYING.match(label), -count, label)
        for label, count in zip(labels, counts, strict=True)
    ]
    return max(preferences)[-1]

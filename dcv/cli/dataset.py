"""From the [data] of a study to the rows and columns that it runs on, and its task."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from dcv.cli.clocks import with_numbered_time
from dcv.cli.order import subjects_or_panel, without_undated
from dcv.cli.preparation import Features, plain_types, read_features
from dcv.cli.sources import Rows, open_rows
from dcv.cli.spec import Data, given
from dcv.cli.target import TargetEncoding, read_target
from dcv.data.subjects import is_named_as_id
from dcv.data.time import sorting_time
from dcv.files.names import find_column, folded, listed
from dcv.files.settings import Settings


@dataclass
class Dataset:
    table: Any  # a pandas or Dask frame
    roles: dict[str, Any]  # the arguments of a study that name columns, or hold them
    features: Features
    in_time: bool
    targets: pd.Series  # a few of each class, or the extremes
    encoding: TargetEncoding
    subgroups: dict[str, Any]
    for_fit: list[np.ndarray]

    @property
    def classifies(self) -> bool:
        return bool(self.encoding.classes)

    @property
    def is_partitioned(self) -> bool:
        return not isinstance(self.table, pd.DataFrame)


def load_dataset(
    data: Data,
    hint: str | None,
    keeps_text: bool,
    notes: list[str],
    rolls: bool = False,
    for_fit: Sequence[str] = (),
) -> Dataset:
    """Read the file, and decide the task and the features. Each decision goes into `notes`.

    `rolls` says that the user has asked for windows in time. The columns in `for_fit` are no
    features, but arguments of `fit`.
    """
    rows, subgroups = _open(data, keeps_text, notes)
    if rows.files and (data.by or data.event or for_fit):
        raise ValueError(
            "--by, --event and columns for fit need the rows in memory; see --in-memory."
        )
    roles = _roles(data, rows.sample.columns, for_fit)
    data.target = name = roles["y"]
    counts = rows.count_values(name)
    n_lacking = rows.n_rows - int(counts.sum())
    if n_lacking == rows.n_rows:
        raise ValueError(f"The target {name!r} is empty in every row.")
    if n_lacking:
        noun = "rows" if n_lacking > 1 else "row"
        notes.append(f"Left out {n_lacking:,} {noun} without a {name!r}.")
    of_target = replace(data, task="regression", positive=None) if data.event else data
    target = read_target(counts, of_target, hint, [] if data.event else notes)
    others = plain_types(_with_target(rows.sample, name).drop(columns=_named(roles)))
    keep, text, words = (
        [find_column(each, rows.sample.columns) for each in names]
        for names in (data.keep, data.read.text, data.words)
    )
    found = subjects_or_panel(others, data, keep, rolls, notes)
    dropped = [find_column(each, rows.sample.columns) for each in _dropped_ids(data)]
    others, roles = others.drop(columns=[*_named(found), *dropped], errors="ignore"), roles | found
    roles["groups"] = data.groups = roles["groups"] or None
    data.time, named = roles["time"], _named(roles)
    features = read_features(others, rows.n_rows - n_lacking, keep + text, words)
    features.has_gaps = rows.has_gaps(features.numbers)
    features.drops_first_level = bool(data.event)
    notes += [] if data.predicted else features.decisions
    if not keeps_text:
        features.texts = []
    wanted = others.columns[others.columns.isin([*features.used, *features.texts])].tolist()
    if not wanted and not data.predicted:
        raise ValueError(_why_no_column(data, roles, features))
    is_sorted = data.time is None and sorting_time(others[wanted]) is not None
    if is_sorted:
        notes.append("The rows are sorted by date, so they are taken to be in time; see --no-time.")
    floats = features.numbers if rows.files else []  # so that all partitions agree
    select = partial(_model_columns, wanted=wanted, floats=floats, named=named, target=target)
    if "groups" in found:
        select = partial(select, subjects=found["groups"])
    table = rows.transformed(select)
    if event := roles.pop("event"):
        roles["y"] = _survival(table.pop(event), table.pop(name), data, notes)
    values = counts.index.sort_values()
    targets = target.encoded(pd.Series(values if target.classes else values[[0, -1]]).repeat(2))
    in_time = is_sorted or bool(data.time)
    arguments = [table.pop(column).to_numpy() for column in roles.pop("for_fit", ())]
    return Dataset(table, roles, features, in_time, targets, target, subgroups, arguments)


def _open(data: Data, is_raw: bool, notes: list[str]) -> tuple[Rows, dict[str, Any]]:
    """The rows, and the columns that part them into subgroups, which may be dropped ones."""
    ids = _dropped_ids(data)
    of_by = [name for name in data.drop if folded(name) in map(folded, data.by) and name not in ids]
    unread = [name for name in data.drop if name not in ids + of_by]
    settings = Settings(**given(replace(data.read, text=data.read.text + ids)), drop=unread)
    rows = open_rows(Path(data.file).expanduser(), settings, data.partitioned, notes)
    if rows.files:
        return rows, {}
    target, *others = _named(_roles(replace(data, time=None), rows.sample.columns))
    table = with_numbered_time(rows.sample, data, [target, *others, *of_by], is_raw, notes)
    table = without_undated(table, data, notes)
    by = table[[find_column(name, table.columns) for name in data.by]][table[target].notna()]
    if of_by:
        table = table.drop(columns=[find_column(name, table.columns) for name in of_by])
    return Rows(table, len(table), settings), dict(by.reset_index(drop=True).items())


def _dropped_ids(data: Data) -> list[str]:
    """These are read though they are no features, since a subject's rows are alike without them."""
    return [name for name in data.drop if is_named_as_id(name) and name != data.target]


def _named(roles: dict[str, Any]) -> list[str]:
    each = (names if isinstance(names, list) else [names] for names in roles.values())
    return [name for names in each for name in names if isinstance(name, str)]


def _why_no_column(data: Data, roles: dict[str, Any], features: Features) -> str:
    nouns = {"y": "target", "sample_weight": "weight", "for_fit": "argument of fit"}
    reasons = [f"{name!r} is the {nouns.get(r, r)}." for r, name in roles.items() if name]
    if data.drop:
        reasons.append(f"Dropped {listed(data.drop, 8)}.")
    if not (reasons[1:] or features.decisions):
        reasons.append("The file has no other column; if it should, see --separator.")
    return " ".join(["No column is left to learn from.", *reasons, *features.decisions])


def _survival(events: pd.Series, times: pd.Series, data: Data, notes: list[str]) -> np.ndarray:
    """The target of survival models: whether the event came, and the time until it or censoring."""
    if events.hasnans or events.nunique() != 2:
        raise ValueError(f"{events.name!r} must say in each row whether the event came, or not.")
    of_event = replace(data, target=events.name, task="classification")
    encoding = read_target(events.value_counts(), of_event, None, [])
    label = np.array(encoding.classes, object)[1]
    notes.append(f"Survival: {times.name!r} until {events.name!r} is {label!r}; see --positive.")
    fields = pd.DataFrame({"event": encoding.encoded(events) == 1, "time": times})
    return fields.to_records(index=False)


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


def _roles(data: Data, columns: Any, for_fit: Sequence[str] = ()) -> dict[str, Any]:
    for key in ("groups", "time"):
        if getattr(data, key) is True:
            raise ValueError(f"{key} must name a column, or be false.")
    columns_by_role = {
        "y": data.target,
        "groups": data.groups,
        "time": data.time,
        "sample_weight": data.weight,
        "event": data.event,
    }
    lists = {"predicted": data.predicted, "for_fit": list(for_fit)}
    columns_by_role |= {role: names for role, names in lists.items() if names}
    dropped, taken = set(map(folded, data.drop)), set()

    def column(name: Any) -> Any:
        if isinstance(name, list):
            return list(map(column, name))
        if isinstance(name, str):
            if name not in columns and folded(name) in dropped:
                raise ValueError(f"Column {name!r} is needed, so it cannot be dropped.")
            if (name := find_column(name, columns)) in taken:
                raise ValueError(f"Column {name!r} is named for two purposes.")
            taken.add(name)
        return name

    return {role: column(name) for role, name in columns_by_role.items()}

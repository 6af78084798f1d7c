"""From the [data] of a study to the rows and columns that it runs on."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from dcv.cli.features import Features, plain_types, read_features
from dcv.cli.sources import open_rows
from dcv.cli.spec import Data, given
from dcv.cli.target import TargetEncoding, read_target
from dcv.data.time import sorting_time
from dcv.files.names import find_column, folded
from dcv.files.settings import Settings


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


def load_dataset(data: Data, hint: str | None, keeps_text: bool, notes: list[str]) -> Dataset:
    """Read the file, and decide the task and the features. Each decision goes into `notes`."""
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
    named = [each for each in roles.values() if isinstance(each, str)]
    others = plain_types(_with_target(rows.sample, name).drop(columns=named))
    keep = [find_column(each, rows.sample.columns) for each in (*data.keep, *data.read.text)]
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
    values = counts.index.sort_values()
    targets = target.encoded(pd.Series(values if target.classes else values[[0, -1]]).repeat(2))
    in_time = is_sorted or bool(data.time)
    return Dataset(
        rows.transformed(select), roles, features, bool(target.classes), in_time, targets
    )


def _with_target(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[table[name].notna()].reset_index(drop=True) if table[name].hasnans else table


def _model_columns(
    table: pd.DataFrame,
    wanted: list[str],
    floats: list[str],
    named: list[str],
    target: TargetEncoding,
) -> pd.DataFrame:
    """The features, and then the named columns, of which the first is the target."""
    table = _with_target(table, named[0])
    X = plain_types(table[wanted])
    X = X.astype(dict.fromkeys(floats, float)) if floats else X
    # A copy joins the columns into blocks, whose rows are much quicker to take.
    return pd.concat([X, target.encoded(table[named[0]]), table[named[1:]]], axis=1).copy()


def _roles(data: Data, columns: Any) -> dict[str, Any]:
    if data.time is True:
        raise ValueError("time must name a column, or be false.")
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

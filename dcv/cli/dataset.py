"""From the [data] of a study to the rows and columns that it runs on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcv.cli.features import Features, plain_types, read_features
from dcv.cli.spec import Data, given
from dcv.cli.target import read_target
from dcv.data.time import sorting_time
from dcv.files.names import find_column, folded
from dcv.files.reader import read_with_notes
from dcv.files.settings import Settings


@dataclass
class Dataset:
    table: Any
    roles: dict[str, Any]  # the arguments of a study that name columns
    features: Features
    classifies: bool
    in_time: bool
    targets: pd.Series  # a few of each class, or the extremes


def load_dataset(data: Data, hint: str | None, keeps_text: bool, notes: list[str]) -> Dataset:
    path = Path(data.file)
    table, remarks = read_with_notes(path, Settings(**given(data.read), drop=data.drop))
    notes += [
        f"Read {len(table):,} rows and {table.shape[1]:,} columns from {path.name}.",
        *remarks,
    ]
    roles = _roles(data, table.columns)
    data.target = target = roles["y"]
    if n_lacking := int(table[target].isna().sum()):
        if n_lacking == len(table):
            raise ValueError(f"The target {target!r} is empty in every row.")
        table = table[table[target].notna()].reset_index(drop=True)
        notes.append(f"Left out {n_lacking:,} row{'s' * (n_lacking > 1)} without a {target!r}.")
    values = pd.Series(np.asarray(table[target]))  # of a plain type, whatever a file stored
    counts = values.value_counts()
    kind = read_target(counts, data, hint, notes)
    named = [name for name in roles.values() if isinstance(name, str)]
    others = plain_types(table.drop(columns=named))
    keep = [find_column(name, table.columns) for name in (*data.keep, *data.read.text)]
    features = read_features(others, keep, notes)
    features.texts *= keeps_text
    wanted = {*features.used, *features.texts}
    others = others[[name for name in others if name in wanted]]
    if not wanted:
        raise ValueError("No column is left to learn from. See --keep and --drop.")
    is_sorted = data.time is None and sorting_time(others) is not None
    if is_sorted:
        notes.append("The rows are sorted by date, so they are taken to be in time; see --no-time.")
    table = pd.concat([others, table[named].assign(**{target: kind.encoded(values)})], axis=1)
    ends = counts.index.sort_values()
    targets = kind.encoded(pd.Series(ends if kind.classes else ends[[0, -1]]).repeat(2))
    return Dataset(
        table, roles, features, kind.classes is not None, is_sorted or bool(data.time), targets
    )


def _roles(data: Data, columns: Any) -> dict[str, Any]:
    if data.time is True:
        raise ValueError("time must name a column, or be false.")
    said = {
        "y": data.target,
        "groups": data.groups,
        "time": data.time,
        "sample_weight": data.weight,
    }
    dropped = set(map(folded, data.drop))
    roles: dict[str, Any] = {}
    for role, name in said.items():
        if isinstance(name, str):
            if name not in columns and folded(name) in dropped:
                raise ValueError(f"Column {name!r} is needed, so it cannot be dropped.")
            name = find_column(name, columns)
            if name in roles.values():
                raise ValueError(f"Column {name!r} is named for two purposes.")
        roles[role] = name
    return roles

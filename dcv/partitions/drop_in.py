"""Partitioned arguments of a drop-in, as columns that scikit-learn's splitters can take."""

from collections.abc import Mapping
from typing import Any

from dcv.partitions import is_collection
from dcv.partitions.opening import open_source
from dcv.partitions.source import Column

_MAY_NAME_A_COLUMN = ("groups", "sample_weight")


def with_columns(arguments: Mapping[str, Any], n_jobs: int | None) -> dict[str, Any]:
    """New values for X, y, groups and params. Only groups come to the caller, for its splitter."""
    params = arguments.get("params") or {}
    lazy = {
        name: value
        for name, value in params.items()
        if is_collection(value) or (isinstance(value, str) and name.endswith(_MAY_NAME_A_COLUMN))
    }
    own = {name: arguments[name] for name in ("y", "groups") if arguments.get(name) is not None}
    source, _ = open_source(arguments["X"], own | lazy, n_jobs)

    def columns(roles: Any) -> dict[str, Any]:
        return {r: source.whole(r) if r == "groups" else Column(source, r) for r in roles}

    return columns(["X", *own]) | ({"params": {**params, **columns(lazy)}} if lazy else {})

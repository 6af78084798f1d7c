"""Values as JSON and back. Reading runs no code: only the record types named can be built."""

import base64
import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

_NESTED = frozenset({list, dict})
# Dataclasses and named tuples by their tags, which are part of the format, as their fields are.
Records = Mapping[str, Callable[..., Any]]


class Encoder:
    """Turns one line's values into JSON's.

    A value with no form here becomes its `repr`, and sets `is_lossy`. A record that was written
    before, such as the rows that all trials of a split share, becomes its number among the records.
    """

    def __init__(self, records: Records) -> None:
        self._tags = {kind: tag for tag, kind in records.items()}
        self._written: dict[int, tuple[int, Any]] = {}  # holding the record keeps its id unique
        self.is_lossy = False

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value)
        if type(value) in self._tags:
            return self._record(value)
        if isinstance(value, list):
            return list(map(self, value))
        if isinstance(value, tuple):
            return {"$": "tuple", "items": list(map(self, value))}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and key != "$" for key in value):
                return {key: self(item) for key, item in value.items()}
            return {"$": "dict", "items": [[self(key), self(item)] for key, item in value.items()]}
        if isinstance(value, pd.Series | pd.DataFrame):  # a model's responses
            return self._array(value.to_numpy())
        self.is_lossy = True
        return repr(value)

    def _record(self, record: Any) -> dict[str, Any]:
        if id(record) in self._written:
            return {"$": "again", "number": self._written[id(record)][0]}
        fields = {name: self(value) for name, value in fields_of(record).items()}
        self._written[id(record)] = len(self._written), record
        return {"$": self._tags[type(record)], **fields}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype.kind not in "biufcmMSU":
            return {"$": "objects", "shape": array.shape, "items": list(map(self, array.flat))}
        data = base64.b64encode(array.tobytes()).decode()
        return {"$": "array", "dtype": array.dtype.str, "shape": array.shape, "data": data}


def fields_of(record: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return record._asdict()


def decode(value: Any, records: Records) -> Any:
    """Rebuild a value that an `Encoder` with the same records has written."""
    built: list[Any] = []

    def read(value: Any) -> Any:
        if isinstance(value, list):
            return value if _NESTED.isdisjoint(map(type, value)) else list(map(read, value))
        if not isinstance(value, dict) or (
            "$" not in value and _NESTED.isdisjoint(map(type, value.values()))
        ):
            return value
        fields = {key: read(item) for key, item in value.items() if key != "$"}
        match value.get("$"):
            case None:
                return fields
            case "float":
                return float(fields["value"])
            case "tuple":
                return tuple(fields["items"])
            case "dict":
                return dict(fields["items"])
            case "objects":
                return np.fromiter(fields["items"], object).reshape(fields["shape"])
            case "array":
                data = bytearray(base64.b64decode(fields["data"]))
                return np.frombuffer(data, fields["dtype"]).reshape(fields["shape"])
            case "again":
                return built[fields["number"]]
            case tag:
                built.append(records[tag](**fields))
                return built[-1]

    return read(value)

"""What a user can say about a file, where the file itself does not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dcv.files.names import find_column, folded


@dataclass
class Settings:
    """The keywords of `read_table`, checked."""

    encoding: str | None = None
    separator: str | None = None
    quotes: bool = True
    sheet: str | None = None
    header: int | Literal[False] | None = None
    skip_lines: Sequence[int] = ()
    skip_uneven: bool = False
    decimal: Any = None  # these three become lists by column; that of "" is for all columns
    dates: Any = None
    missing: Any = None
    text: Sequence[str] = ()
    drop: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.skip_lines, self.text, self.drop = map(_list, (self.skip_lines, self.text, self.drop))
        self.decimal = _by_column("decimal", self.decimal, ".", ",")
        self.dates = _by_column("dates", self.dates, "dmy", "mdy", "ymd")
        self.missing = _by_column("missing", self.missing)
        if self.separator in ("tab", r"\t", "space"):
            self.separator = " " if self.separator == "space" else "\t"
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ValueError(f"separator must be a character, tab or space: {self.separator!r}.")

    def of(self, option: str, column: str) -> list[str]:
        """The values of an option that hold for a column; those given for it alone come first."""
        given = getattr(self, option)
        own = [given[name] for name in given if name and folded(name) == folded(column)]
        return [value for values in (*own, given.get("", [])) for value in values]

    def named(self, columns: Any) -> list[list[str]]:
        """The columns to take as text, and those to drop. Any unknown column is an error."""
        others = filter(None, self.decimal | self.dates | self.missing)
        return [[find_column(n, columns) for n in ns] for ns in (self.text, self.drop, others)][:2]


def _list(value: Any) -> list[Any]:
    return [] if value is None else [value] if np.isscalar(value) else list(value)


def _by_column(option: str, given: Any, *choices: str) -> dict[str, list[str]]:
    given = given if isinstance(given, Mapping) else {"": given}
    if choices and (odd := [v for each in given.values() for v in _list(each) if v not in choices]):
        raise ValueError(f"{option} must be {' or '.join(map(repr, choices))}; got {odd[0]!r}.")
    return {name: list(map(str, _list(values))) for name, values in given.items()}

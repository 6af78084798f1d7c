"""What a user can say about a file, where the file itself does not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass
class Settings:
    """The keywords of `read_table`, checked."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: int | Literal[False] | None = None
    skip_lines: Sequence[int] = ()
    skip_uneven: bool = False
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] = ()
    text: Sequence[str] = ()
    drop: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("skip_lines", "missing", "text", "drop"):
            value = getattr(self, name)
            setattr(self, name, (value,) if isinstance(value, str | int) else tuple(value))
        if self.separator in ("tab", r"\t"):
            self.separator = "\t"
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ValueError(f"separator must be one character or 'tab'; got {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}.")
        if self.dates not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"dates must be 'dmy', 'mdy' or 'ymd'; got {self.dates!r}.")

"""Column names: tidied when read, and found however the user types them."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from dcv.core.errors import did_you_mean
from dcv.files.cells import as_mask

_INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")


def named_columns(
    header: Sequence[str], columns: Sequence[Any], notes: list[str]
) -> dict[str, Any]:
    """Without those that are empty, or a saved index."""
    named = [
        (name, cells)
        for name, cells in zip(header, columns, strict=True)
        if name or pc.any(pc.not_equal(cells, "")).as_py()
    ]
    # A table that was saved, read and saved again has two.
    while any(header) and len(named) > 1 and _is_saved_index(*named[0]):
        del named[0]
    given = [name for name, _ in named]
    kept = dict(zip(tidy_names(given), (cells for _, cells in named), strict=True))
    times = Counter(given)
    if twice := [name for name in kept if times[name] > 1]:
        notes.append(f"Several columns are named {twice[0]!r}; the later ones get _2, _3.")
    return kept


def without(columns: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    dropped = {find_column(name, columns) for name in names}
    return {name: cells for name, cells in columns.items() if name not in dropped}


def may_be_index(name: str) -> bool:
    return name.partition(".")[0] in _INDEX_NAMES


def _is_saved_index(name: str, cells: Any) -> bool:
    return may_be_index(name) and bool(as_mask(pc.ascii_is_decimal(cells)).all())


def tidy_names(cells: Iterable[str]) -> list[str]:
    """Distinct names. A blank one becomes `column_3`, and a second `x` becomes `x_2`."""
    given = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells]
    reserved, names = set(given), dict[str, None]()
    for position, cell in enumerate(given, 1):
        name = stem = cell or f"column_{position}"
        copy = 1
        while name in names or (name != cell and name in reserved):
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
    return list(names)


def folded(text: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", text).casefold())


def find_column(name: str, columns: Iterable[str]) -> str:
    """The column of this name; letter case, spaces and underscores count only to break a tie."""
    columns = list(columns)
    if name in columns:
        return name
    alike = [column for column in columns if folded(column) == folded(name)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise ValueError(f"{name!r} could be {' or '.join(map(repr, alike))}. Type it exactly.")
    listed = ", ".join(map(repr, columns[:12])) + ", ..." * (len(columns) > 12)
    hint = did_you_mean(name, columns) or f" The columns are {listed}."
    raise ValueError(f"There is no column {name!r}.{hint}")


def no_such_file(path: Path) -> FileNotFoundError:
    beside = os.listdir(path.parent) if path.parent.is_dir() else ()
    return FileNotFoundError(f"There is no file {str(path)!r}.{did_you_mean(path.name, beside)}")

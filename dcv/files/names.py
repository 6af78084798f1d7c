"""Names of columns, labels and files: tidied when read, and found however they are typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dcv.core.errors import did_you_mean
from dcv.files.cells import all_match

_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_INDEX = re.compile(r"(Unnamed: 0|__index_level_0__)?(\.|$)")


def named_columns(header: list[str], columns: list[Any], notes: list[str]) -> dict[str, Any]:
    """The columns by name, without those that are empty or a saved index."""
    kept = [(n, c) for n, c in zip(header, columns, strict=True) if n or not all_match(c, "")]
    # A table that was saved, read and saved again has two.
    while kept[1:] and any(header) and _INDEX.match(kept[0][0]) and all_match(kept[0][1], r"\d+"):
        del kept[0]
    times = Counter(name for name, _ in kept if name)
    if twice := [name for name in times if times[name] > 1]:
        notes.append(f"Several columns are named {twice[0]!r}; the later ones get _2, _3.")
    return dict(zip(tidy_names(n for n, _ in kept), (c for _, c in kept), strict=True))


def tidy_names(cells: Iterable[str]) -> list[str]:
    """Distinct names. A blank one becomes `column_3`, and a second `x` becomes `x_2`."""
    given = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells]
    reserved, names = set(given), dict[str, None]()
    for position, cell in enumerate(given, 1):
        name, copy = (stem := cell or f"column_{position}"), 1
        while name in names or (name != cell and name in reserved):
            name, copy = f"{stem}_{copy + 1}", copy + 1
        names[name] = None
    return list(names)


def folded(text: str) -> str:
    """Remove letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", text).casefold())


def alike_labels(labels: list[str]) -> tuple[str, str] | None:
    """Two labels that differ only in letter case, spacing, typography or a final full stop."""
    seen: dict[str, str] = {}
    for label in labels:
        if (first := seen.setdefault(folded(label).rstrip(".").translate(_PLAIN), label)) != label:
            return first, label
    return None


def listed(things: Sequence[Any], most: int) -> str:
    """List the first few things, and say how many more there are."""
    more = f" and {len(things) - most:,} more" if len(things) > most else ""
    return ", ".join(map(repr, things[:most])) + more


def find_column(name: str, columns: Iterable[str], noun: str = "column") -> str:
    """The column of this name; letter case, spaces and underscores count only to break a tie."""
    columns = list(columns)
    alike = [name] if name in columns else [c for c in columns if folded(c) == folded(name)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise ValueError(f"{name!r} could be {' or '.join(map(repr, alike))}. Type it exactly.")
    hint = did_you_mean(name, columns) or f" The {noun}s are {listed(columns, 12)}."
    raise ValueError(f"There is no {noun} {name!r}.{hint}")


def no_such_file(path: Path) -> FileNotFoundError:
    beside = [other.name for other in path.parent.glob("*")]
    return FileNotFoundError(f"There is no file {str(path)!r}.{did_you_mean(path.name, beside)}")

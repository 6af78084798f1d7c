"""Column names: tidied when read, and found however the user types them."""

import re
import unicodedata
from collections.abc import Iterable

from dcv.core.errors import did_you_mean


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

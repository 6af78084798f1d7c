"""A file as trimmed text cells, before its header and its types are known."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

HEAD_ROWS = 200


@dataclass
class Grid:
    columns: list[Any]  # Arrow arrays of text
    lines: np.ndarray  # where in the file each of their rows starts
    uneven: dict[int, list[str]] = field(default_factory=dict)  # rows of another width, by line
    usual_decimal: str | None = "."  # what 1.234 means if nothing else tells

    def rows(self, positions: Any) -> dict[int, list[str]]:
        """These rows by line."""
        positions = np.asarray(positions, int)
        cells = zip(*(c.take(positions).to_pylist() for c in self.columns), strict=True)
        return dict(zip(self.lines[positions].tolist(), map(list, cells), strict=True))

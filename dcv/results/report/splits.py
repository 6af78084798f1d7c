"""The picture of which rows each split trains and tests on."""

import numpy as np

from dcv.results.record import TESTED, Design
from dcv.results.report.canvas import ACCENT, BLUE, GRID, PALE, Picture, add_legend, rows_canvas


def splits_picture(design: Design) -> Picture | None:
    sketch = design.sketch
    if sketch is None:
        return None
    n_splits, n_columns = sketch.shape
    order = "as given" if design.n_groups is None else "by group"
    plot = rows_canvas(
        f"rows, {'in order of time' if design.in_time else order}",
        [f"split {number}" for number in range(n_splits)],
        22,
        x_range=(0, design.n_rows),
    )
    plot.height += 30
    plot.xgrid.visible = False
    plot.xaxis.formatter.use_scientific = False
    roles = {
        "trained on": (sketch == 1, PALE),
        "trained on more than once": (sketch > 1, BLUE),
        "tested": (sketch == TESTED, ACCENT),
        "not used": (sketch == 0, GRID),
    }
    items, width = [], design.n_rows / n_columns
    for role, (cells, colour) in roles.items():
        if cells.any():
            changes = np.diff(cells.astype(int), prepend=0, append=0)
            (lines, starts), (_, ends) = (changes > 0).nonzero(), (changes < 0).nonzero()
            runs = plot.hbar(
                lines, 0.75, ends * width, starts * width, color=colour, line_color=None
            )
            items.append((role, runs))
    add_legend(plot, items)
    caption = "What each split does with the rows."
    if n_splits < design.n_splits:
        caption += f" These are the first {n_splits} of {design.n_splits:,} splits."
    if n_columns < design.n_rows:
        caption += f" {n_columns} evenly spaced rows stand for all {design.n_rows:,}."
    return Picture(plot, caption)

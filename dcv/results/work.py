"""The work that a study took, and what its shortcuts saved."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from dcv.core.outcomes import ShortcutUse
from dcv.results.view import View


@dataclass(frozen=True)
class Work:
    n_trials: int  # asked for: candidates by splits, less those that a strategy passed over
    n_finished: int
    n_fits: int  # of single steps, inner searches and refits included
    shortcuts: pd.DataFrame  # shortcut, trials, declined_because

    def __repr__(self) -> str:
        line = f"{self.n_finished} of {self.n_trials} trials from {self.n_fits} fits"
        return line + (f"\n{self.shortcuts.to_string(index=False)}" if len(self.shortcuts) else "")


def work_of(view: View) -> Work:
    table = view.table()
    n_finished = int(table.finished.sum())
    uses: Counter[ShortcutUse] = sum((each.shortcuts for each in view.tables.values()), Counter())
    rows = sorted(((use.shortcut, n, use.declined_because) for use, n in uses.items()), key=str)
    return Work(
        n_finished if view.record.is_adaptive else table.status.size,
        n_finished,
        sum(each.n_fits for each in view.tables.values()),
        pd.DataFrame(rows, columns=["shortcut", "trials", "declined_because"]),
    )

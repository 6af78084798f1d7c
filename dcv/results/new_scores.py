"""The rows of `scores` that a study has gained since the last look."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from dcv.core.outcomes import Status
from dcv.results.record import MAIN
from dcv.results.tables import scores_table
from dcv.results.view import View


class NewScores:
    """Gives the rows of each trial once, from ever later views of one study."""

    def __init__(self) -> None:
        self._is_given = np.zeros((0, 0), bool)

    def of(self, view: View) -> pd.DataFrame:
        table = copy.copy(view.table())
        shape = np.maximum(table.shape, self._is_given.shape)
        self._is_given = np.pad(self._is_given, [(0, n) for n in shape - self._is_given.shape])
        is_given = self._is_given[: table.shape[0], : table.shape[1]]
        table.status = np.where(is_given, Status.PENDING, table.status)
        is_given |= table.finished
        return scores_table(replace(view, tables={**view.tables, MAIN: table}))

"""What every study returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcv.core.outcomes import Outcomes, Status
from dcv.results import display, selection, tables
from dcv.results.best_estimate import best_estimate
from dcv.results.comparison import comparison_table
from dcv.results.notes import notes_table, trouble_notes
from dcv.results.record import FINAL, Record
from dcv.results.stored import load_study, save_study
from dcv.results.summary import checked_levels, summary_table
from dcv.results.view import View
from dcv.results.work import Work, work_of
from dcv.stats.pairs import Rope

_NOT_LIVE = "Results that were loaded or unpickled hold neither data nor models"


@dataclass
class Live:
    """What only the process that ran the study has."""

    settings: Sequence[Mapping[str, Any]] | None = None  # parameters as the objects they were
    scorers: Mapping[str, Any] = field(default_factory=dict)
    best_model: Any = None
    run_final_test: Callable[[int], None] | None = None  # fills that row of the final table


class Results:
    """The outcome of a study, as long pandas tables.

    Examples
    --------
    >>> import dcv
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> results = dcv.search(Ridge(), {"alpha": [0.01, 100]}, *load_diabetes(return_X_y=True))
    >>> results.best_params
    {'alpha': 0.01}
    >>> results.summary()["rank"].tolist()
    [1, 2]
    """

    def __init__(self, record: Record, outcomes: dict[str, Outcomes], live: Live | None = None):
        self._record = record
        self._outcomes = outcomes
        self._live = live

    def __reduce__(self) -> tuple[Any, ...]:
        return Results, (self._record, self._outcomes)

    @cached_property
    def _view(self) -> View:
        return View(self._record, self._outcomes, self._live.scorers if self._live else {})

    @property
    def _settings(self) -> Sequence[Mapping[str, Any]]:
        return (self._live and self._live.settings) or self._record.params

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each candidate, split and metric that was run.

        Where `fit_is_shared`, one fit served several trials, and `fit_time` is this one's share.
        """
        return tables.scores_table(self._view)

    @property
    def candidates(self) -> pd.DataFrame:
        """Each candidate's name and parameters."""
        return tables.params_table({"candidate": self._view.names}, self._settings)

    @property
    def chosen(self) -> pd.DataFrame:
        """In nested cross-validation, the parameters that each search chose on each split."""
        return tables.chosen_table(self._view)

    @property
    def predictions(self) -> pd.DataFrame:
        """Held-out predictions by candidate, split and row (its position in `X`)."""
        return tables.predictions_table(self._view)

    @property
    def notes(self) -> pd.DataFrame:
        """Failures, warnings and findings: a row for each kind, with its traceback if any."""
        return notes_table(self._view)

    @property
    def work(self) -> Work:
        """The trials asked for, the fits they took, and the shortcuts used or declined."""
        return work_of(self._view)

    def summary(
        self, level: float | Sequence[float] = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """An estimate and an interval for each candidate, metric and level.

        The design picks the default `method`. The others are "quantile", "percentile", "basic",
        "bca", "632", "632+" and "optimism", where they apply. An interval drawn from resamples
        comes with `low_error` and `high_error`: how far another seed would move its ends.
        A candidate that lacks a score on some split ranks last.
        """
        return summary_table(self._view, level, method)

    def compare(
        self, baseline: str | None = None, rope: Rope | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Paired tests of `a` minus `b`, with Holm's correction and a verdict.

        With a `baseline`, each other candidate is compared with it. `rope` is the half-width, or
        the two ends, of the region in which a difference does not matter. Candidates that a
        strategy dropped early are left out.
        """
        return comparison_table(self._view, baseline, rope, level)

    @property
    def best_params(self) -> dict[str, Any]:
        """The parameters of the best candidate by the first metric."""
        return dict(self._settings[selection.winner_of(self._view)])

    @property
    def best_model(self) -> Any:
        """The winner of a search, fitted on all the rows searched."""
        if self._live is None:
            raise ValueError(f"{_NOT_LIVE}. Fit a model with best_params.")
        if self._live.best_model is None:
            name = self._view.names[selection.winner_of(self._view)]
            failed = [
                n.message for n in trouble_notes(self._view) if n.traceback and "refit" in n.message
            ]
            unasked = f"Only a search with refit=True fits its winner, so fit {name!r} yourself."
            reason = failed[-1] if failed else unasked
            raise ValueError(f"There is no best_model. {reason}")
        return self._live.best_model

    def best_estimate(self, level: float = 0.95) -> pd.Series:
        """The winner's score by the first metric, freed of the luck that made it the winner."""
        (level,) = checked_levels(level)
        return best_estimate(self._view, level)

    def select(self, simpler: Mapping[str, Any]) -> str:
        """The name of the simplest candidate within one standard error of the best.

        `simpler` says of each parameter, the most important first, whether "high" or "low" is
        simpler, or lists its values from the simplest on. None counts as unlimited.
        """
        return selection.simplest(self._view, simpler)

    def final_test(
        self, candidate: str | None = None, level: float | Sequence[float] = 0.95
    ) -> pd.DataFrame:
        """The summary of one candidate, by default the winner, on the rows set aside.

        The first candidate tested is the only one: asking again gives the same answer.
        """
        view = self._view
        if self._record.test is None:
            raise ValueError("No test rows were set aside. Pass test_size or test to dcv.search.")
        checked_levels(level)
        number = selection.winner_of(view) if candidate is None else view.number_of(candidate)
        tested = np.flatnonzero(view.table(FINAL).status == Status.OK).tolist()
        if tested and tested != [number]:
            raise ValueError(
                f"The test rows have already judged {view.names[tested[0]]!r}. To test "
                f"{view.names[number]!r} as well would make them part of the choice, and their "
                "score would no longer be honest. Choose with summary(), compare() or select()."
            )
        if not tested:
            if self._live is None or self._live.run_final_test is None:
                raise ValueError(f"{_NOT_LIVE}, so they cannot run a first final test.")
            self._live.run_final_test(number)
        return summary_table(view.on_test_rows(), level, candidates=[number])

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Add this study to a run folder, new or not, from which `dcv.load` opens it."""
        save_study(folder, self._record, self._outcomes)

    def plot(
        self,
        kind: str | None = None,
        metric: str | None = None,
        level: float | Sequence[float] = 0.95,
    ) -> Any:
        """A Bokeh figure of one metric, by default the first. Show it with `bokeh.io.show`.

        The study picks the default `kind`. The kinds are "intervals", "curve", "heatmap",
        "distribution", "components", "windows" and "race", where they apply.
        """
        from dcv.results.report.plots import plot

        return plot(self._view, kind, metric, level)

    def report(self, path: str | os.PathLike[str], level: float | Sequence[float] = 0.95) -> Path:
        """Write one HTML file that opens offline: the answer, tables, plots, findings, methods."""
        from dcv.results.report.page import write_report

        return write_report(self._view, path, level)

    def __repr__(self) -> str:
        return display.as_text(self._view)

    def _repr_html_(self) -> str:
        return display.as_html(self._view)


def load(folder: str | os.PathLike[str], study: int | None = None) -> Results:
    """The results of a study in a run folder: saved, finished, interrupted or still running.

    `study` counts the folder's studies from 0, the oldest; the default is the latest.
    Nothing is unpickled, and the results hold neither data nor models.
    """
    return Results(*load_study(folder, study))

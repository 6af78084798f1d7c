"""What every study returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from sklearn.base import BaseEstimator

from dcv.core.outcomes import Outcomes
from dcv.metrics import resolve_metrics
from dcv.results import display, selection, subgroups, tables
from dcv.results.comparison import comparison_table
from dcv.results.curves import curve_table
from dcv.results.importance import importance_table
from dcv.results.intervals import checked_levels, summary_table
from dcv.results.kept import leading, leading_view, with_metrics
from dcv.results.notes import notes_table, trouble_notes
from dcv.results.record import Column, Record
from dcv.results.row_errors import self_contained
from dcv.results.stored import load_study, save_study
from dcv.results.threshold import best_threshold
from dcv.results.view import View
from dcv.stats.comparisons import Rope

if TYPE_CHECKING:
    from bokeh.models import LayoutDOM

_NOT_IN_MEMORY = "Results that were loaded or unpickled hold neither data nor models"


@dataclass
class InMemory:
    """What only the process that ran the study has. It is neither stored nor pickled."""

    scorers: Mapping[str, Any] = field(default_factory=dict)
    y: Any = None  # the targets in their own containers, for those scorers
    test_y: Any = None
    settings: Sequence[Mapping[str, Any]] | None = None  # parameters as the objects they were
    best_model: Any = None
    # Tests the candidate of this number, and brings the tables that it is given up to date.
    # It gives the record as it then stands, and the model that it tested.
    run_final_test: Callable[[int, dict[str, Outcomes]], Any] | None = None
    # Fits the candidate of this number on the rows so named, given the study's trials.
    refit: Callable[[int, str, Outcomes], Any] | None = None
    column: Callable[[str], Any] | None = None  # reads the column of X that has this name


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

    def __init__(
        self, record: Record, outcomes: dict[str, Outcomes], in_memory: InMemory | None = None
    ) -> None:
        self._record = record
        self._outcomes = outcomes
        self._in_memory = in_memory

    def __reduce__(self) -> tuple[Any, ...]:
        return Results, (self_contained(self._view), self._outcomes)

    @cached_property
    def _view(self) -> View:
        held = self._in_memory or InMemory()
        return View(self._record, self._outcomes, held.scorers, held.y, held.test_y)

    @property
    def _settings(self) -> Sequence[Mapping[str, Any]]:
        return (self._in_memory and self._in_memory.settings) or self._record.params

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
        """Held-out predictions by candidate, split and row (its position in `X`).

        They come with the row's `index`, `time` and `group`, where it has those.
        """
        return tables.predictions_table(self._view)

    @property
    def importance(self) -> pd.DataFrame:
        """How much worse the first metric gets when a column is shuffled, with 95% intervals."""
        return importance_table(self._view)

    @property
    def notes(self) -> pd.DataFrame:
        """Failures, warnings and findings: a row for each kind, with its traceback if any."""
        return notes_table(self._view)

    @property
    def work(self) -> tables.Work:
        """The trials asked for, the fits they took, and the shortcuts used or declined."""
        return tables.work_of(self._view)

    def summary(
        self, level: float | Sequence[float] = 0.95, method: str | None = None, by: Any = None
    ) -> pd.DataFrame:
        """Give an estimate and an interval for each candidate, metric and level.

        Parameters
        ----------
        level : float or list of floats, default 0.95
            The coverage of the intervals.
        method : str, optional
            The design picks the default. The others are "corrected_t", "quantile", "percentile",
            "basic", "bca", "632", "632+" and "optimism", where they apply.
        by : column name, list of names, or array with a value for each row of X, optional
            Give a row for each `subgroup`, with its `n_rows`, for the best 20 candidates. Numbers
            and dates with more than ten values are cut into quarters; several columns are crossed.

        Returns
        -------
        DataFrame
            With `estimate`, `low`, `high` and `rank` among its columns. `mean` is the plain mean of
            the splits, as in scikit-learn. A candidate that lacks a score on some split ranks
            last. An interval drawn from resamples comes with `low_error` and `high_error`: how
            far another seed would move its ends.
        """
        if by is None:
            return summary_table(self._view, level, method)
        columns = list(self._columns(by).values())
        return subgroups.subgroup_table(self._view, columns, level, method, leading(self._view))

    def _columns(self, by: Any) -> dict[str, Column]:
        reader = None if self._in_memory is None else self._in_memory.column
        return subgroups.subgroup_columns(self._view, by, reader)

    def _view_by(self, by: Any) -> View:
        return self._view if by is None else subgroups.with_subgroups(self._view, self._columns(by))

    def score(self, scoring: Any) -> "Results":
        """Score the kept predictions by other metrics. Nothing is fitted.

        Parameters
        ----------
        scoring : name, `make_scorer` scorer, or a list or dict of them
            The first ranks. A search keeps the winner that it chose.

        Returns
        -------
        Results
            Those that the study would have given with this `scoring`, without training scores.
        """
        metrics, held = resolve_metrics(scoring), self._in_memory
        view = with_metrics(self._view, metrics)

        def run_final_test(number: int, outcomes: dict[str, Outcomes]) -> tuple[Record, Any]:
            self.final_test(view.names[number])  # so the test rows are spent there too
            tested = with_metrics(self._view, metrics)
            outcomes.update(tested.tables)
            return tested.record, self.best_model

        if held is not None or not all(measure.recipe for measure in view.record.measures):
            test = run_final_test if held and held.run_final_test else None
            held = replace(held or InMemory(), scorers=view.scorers, run_final_test=test)
        return Results(view.record, dict(view.tables), held)

    def curve(
        self,
        kind: str,
        level: float = 0.95,
        candidate: str | None = None,
        method: str | None = None,
    ) -> pd.DataFrame:
        """Give a curve of the held-out predictions, with an interval at each point.

        Parameters
        ----------
        kind : "roc", "pr", "calibration", "decision" or "residuals"
            The last is for amounts, and the others for classes.
        level : float, default 0.95
            The coverage of each interval.
        candidate : str, optional
            Its name. The default is the best 20.
        method : "held_out" or "optimism", optional
            The calibration curve of a bootstrap with `estimates=["optimism"]` is by default that
            of the model fitted on all rows, corrected for optimism.

        Returns
        -------
        DataFrame
            With `candidate`, `x`, `y`, `low` and `high`. With several classes or targets, each
            has its own curve, and `label` names it.
        """
        (level,) = checked_levels(level)
        return curve_table(self._view, kind, level, leading(self._view, candidate), method)

    def threshold(
        self, metric: Any, candidate: str | None = None, level: float = 0.95, label: Any = None
    ) -> pd.Series:
        """Choose the threshold that is best for a metric, and say what it will score on new rows.

        Parameters
        ----------
        metric : name or `make_scorer` scorer
            A metric of predicted classes, such as "f1" or "balanced_accuracy".
        candidate : str, optional
            Its name. The default is the winner.
        level : float, default 0.95
            The coverage of the interval.
        label : optional
            The class to flag, against all others. Of two classes, the default is the greater.

        Returns
        -------
        Series
            The `threshold`, at or above which a row is flagged: a probability, or for a model
            without those a decision value. `estimate`, `low` and `high` come from rows that did
            not choose the threshold that they were given.
        """
        (level,), (number,) = checked_levels(level), leading(self._view, candidate, most=1)
        return best_threshold(leading_view(self._view), metric, number, label, level)

    def group_scores(self, candidate: str | None = None) -> pd.DataFrame:
        """Score the held-out rows of each of the study's groups.

        Parameters
        ----------
        candidate : str, optional
            Its name. The default is the best 20.

        Returns
        -------
        DataFrame
            With `candidate`, `metric`, `group`, `n_rows` and `score`.
        """
        return subgroups.group_table(self._view, leading(self._view, candidate))

    def new_group(self, level: float = 0.95, candidate: str | None = None) -> pd.DataFrame:
        """Give the range in which to expect the score of one new group, like those of the study.

        Parameters
        ----------
        level : float, default 0.95
            The share of new groups that the range is to hold.
        candidate : str, optional
            Its name. The default is the best 20.

        Returns
        -------
        DataFrame
            For each candidate and metric: `n_groups` that have a score, their `mean`, and the
            range from `low` to `high`.
        """
        (level,) = checked_levels(level)
        return subgroups.new_group_table(self._view, self.group_scores(candidate), level)

    def stability(self, level: float = 0.95, candidate: str | None = None) -> pd.DataFrame:
        """Show how far each row's prediction moves between the fits that did not train on it.

        Parameters
        ----------
        level : float, default 0.95
            The share of a row's predictions that lies between `low` and `high`.
        candidate : str, optional
            Its name. The default is the best 20.

        Returns
        -------
        DataFrame
            For each candidate and `row`: `n_fits`, and the `mean`, `std`, `low` and `high` of its
            predicted amount or probability. It takes a bootstrap, or repeats.
        """
        (level,) = checked_levels(level)
        return tables.stability_table(self._view, leading(self._view, candidate), level)

    def compare(
        self, baseline: str | None = None, rope: Rope | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Test the difference between each two candidates, with Holm's correction.

        Parameters
        ----------
        baseline : str, optional
            The name of a candidate with which each of the others is compared.
        rope : float or pair of floats, optional
            The half-width, or the two ends, of the region in which a difference does not matter.
        level : float, default 0.95
            The coverage of the intervals, and one minus the level of the tests.

        Returns
        -------
        DataFrame
            For each pair and metric: the `difference` of `a` minus `b`, its interval, `p_adjusted`
            and a `verdict`. Where that is "within noise", `could_miss` is the largest gap that
            the interval allows, and `remedy` says what would settle the question. Candidates
            that a strategy dropped early are left out.
        """
        return comparison_table(self._view, baseline, rope, level)

    @property
    def _choice(self) -> int:
        """The candidate that had the final test, or else the winner."""
        tested = self._view.finally_tested()
        return int(tested[0]) if len(tested) else selection.winner_of(self._view)

    @property
    def best_params(self) -> dict[str, Any]:
        """The parameters of the best candidate by the first metric, or of the one finally tested.

        Those of a search rebuild `best_model`, so they hold any seed and rounds that dcv chose.
        """
        final = self._record.final_params.get(self._choice, {})
        return {**self._settings[self._choice], **final}

    @property
    def best_model(self) -> BaseEstimator:
        """A search's winner, or the candidate finally tested, fitted on all the rows searched."""
        if self._in_memory is None:
            raise ValueError(f"{_NOT_IN_MEMORY}. Fit a model with best_params.")
        if self._in_memory.best_model is None:
            name = self._view.names[selection.winner_of(self._view)]
            failed = [
                n.message for n in trouble_notes(self._view) if n.traceback and "refit" in n.message
            ]
            unasked = f"Only a search with refit=True fits its winner, so call refit({name!r})."
            reason = failed[-1] if failed else unasked
            raise ValueError(f"There is no best_model. {reason}")
        return self._in_memory.best_model

    def refit(self, candidate: str | None = None, rows: str = "searched") -> BaseEstimator:
        """Fit one candidate anew, on the data that the study was given.

        Parameters
        ----------
        candidate : str, optional
            Its name. The default is the one that had the final test, or else the winner.
        rows : "searched" or "all", default "searched"
            "all" includes the rows that a search set aside for testing.

        Returns
        -------
        estimator
            With the study's seed and, after early stopping, the median of its splits' rounds.
        """
        if self._in_memory is None:
            raise ValueError(f"{_NOT_IN_MEMORY}. Fit a model with best_params.")
        if self._in_memory.refit is None:
            raise ValueError("Only dcv.evaluate, dcv.search and dcv.bootstrap can refit a model.")
        number = self._choice if candidate is None else self._view.number_of(candidate)
        return self._in_memory.refit(number, rows, self._view.table())

    def best_estimate(self, level: float = 0.95) -> pd.Series:
        """Estimate the winner's score, freed of the luck that made it the winner.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the interval.

        Returns
        -------
        Series
            The `estimate`, `low` and `high` of the first metric.
        """
        (level,) = checked_levels(level)
        return selection.best_estimate(self._view, level)

    def select(self, simpler: Mapping[str, str | Sequence[object]]) -> str:
        """Choose the simplest candidate within one standard error of the best.

        Parameters
        ----------
        simpler : dict
            Says of each parameter, the most important first, whether "high" or "low" is simpler,
            or lists its values from the simplest on. None counts as unlimited.

        Returns
        -------
        str
            The candidate's name.
        """
        return selection.simplest(self._view, simpler)

    def final_test(
        self, candidate: str | None = None, level: float | Sequence[float] = 0.95
    ) -> pd.DataFrame:
        """Score one candidate on the rows set aside.

        The first candidate tested is the only one: asking again gives the same answer.

        Parameters
        ----------
        candidate : str, optional
            Its name. The default is the winner.
        level : float or list of floats, default 0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            With the columns of `summary()`.
        """
        view = self._view
        if self._record.test is None:
            raise ValueError("No test rows were set aside. Pass test_size or test to dcv.search.")
        checked_levels(level)
        number = selection.winner_of(view) if candidate is None else view.number_of(candidate)
        tested = view.finally_tested().tolist()
        if tested and tested != [number]:
            raise ValueError(
                f"The test rows have already judged {view.names[tested[0]]!r}. To test "
                f"{view.names[number]!r} as well would make them part of the choice, and their "
                "score would no longer be honest. Choose with summary(), compare() or select()."
            )
        if not tested:
            if self._in_memory is None or self._in_memory.run_final_test is None:
                raise ValueError(f"{_NOT_IN_MEMORY}, so they cannot run a first final test.")
            if final := self._in_memory.run_final_test(number, self._outcomes):
                self._record, self._in_memory.best_model = final
                del self._view  # it holds the earlier record
        return summary_table(view.on_test_rows(), level, candidates=[number])

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Add this study to a run folder, from which `dcv.load` opens it.

        Parameters
        ----------
        folder : str or path
            A run folder, or the place for a new one.
        """
        save_study(folder, self_contained(self._view, resamples_holdout=True), self._outcomes)

    def plot(
        self,
        kind: str | None = None,
        metric: str | None = None,
        level: float | Sequence[float] = 0.95,
        by: Any = None,
    ) -> "LayoutDOM":
        """Plot one metric, or the held-out predictions.

        Parameters
        ----------
        kind : str, optional
            "intervals", "curve", "heatmap", "distribution", "components", "windows" or "race",
            where they apply. The study picks the default. Any kind of `curve()`, "subgroups",
            "groups" and "importance" can be drawn too.
        metric : str, optional
            Its name. The default is the first.
        level : float or list of floats, default 0.95
            The coverage of the intervals.
        by : column name or array, optional
            Draw the metric in each of these subgroups.

        Returns
        -------
        Bokeh figure
            Show it with `bokeh.io.show`.
        """
        from dcv.results.report.curves import PLOTS, plot_predictions
        from dcv.results.report.plots import plot

        if by is not None and kind not in (None, "subgroups"):
            raise ValueError(f"by draws the scores of subgroups, and not kind={kind!r}.")
        if by is not None or kind in PLOTS:
            first = checked_levels(level)[0]
            return plot_predictions(self._view_by(by), kind or "subgroups", metric, first)
        return plot(self._view, kind, metric, level)

    def report(
        self, path: str | os.PathLike[str], level: float | Sequence[float] = 0.95, by: Any = None
    ) -> Path:
        """Write one HTML file that opens offline: the answer, tables, plots, findings, methods.

        Parameters
        ----------
        path : str or path
            The file to write.
        level : float or list of floats, default 0.95
            The coverage of the intervals.
        by : column name, list of names, array, or dict of named arrays, optional
            Show the subgroups of each. The default is the study's own `subgroups`.

        Returns
        -------
        Path
            The file that was written.
        """
        from dcv.results.report.page import write_report

        return write_report(self._view_by(by), path, level)

    def __repr__(self) -> str:
        return display.as_text(self._view)

    def _repr_html_(self) -> str:
        return display.as_html(self._view)


def load(folder: str | os.PathLike[str], study: int | None = None) -> Results:
    """Open a study in a run folder: saved, finished, interrupted or still running.

    Parameters
    ----------
    folder : str or path
        The run folder.
    study : int, optional
        Counts the folder's studies from 0, the oldest. The default is the latest.

    Returns
    -------
    Results
        Nothing is unpickled, so they hold neither data nor models.
    """
    return Results(*load_study(folder, study))

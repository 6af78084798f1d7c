"""What every study returns."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dcv.core.outcomes import Outcomes
from dcv.metrics import resolve_metrics
from dcv.results import display, subgroups, tables
from dcv.results.choosing import Choosing
from dcv.results.comparison import comparison_table
from dcv.results.curves import KINDS
from dcv.results.diagnosing import Diagnosing
from dcv.results.intervals import checked_levels, summary_table
from dcv.results.kept import leading, scorable, with_metrics
from dcv.results.notes import notes_table
from dcv.results.record import Record
from dcv.results.row_errors import self_contained
from dcv.results.state import InMemory as InMemory
from dcv.results.stored import load_study, save_study
from dcv.results.view import View
from dcv.results.work import Work, work_of
from dcv.stats.comparisons import Rope

if TYPE_CHECKING:
    from bokeh.models import LayoutDOM


class Results(Diagnosing, Choosing):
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

    def __reduce__(self) -> tuple[Any, ...]:
        return Results, (self_contained(self._view), self._outcomes)

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each candidate, split and metric that was run.

        Where `fit_is_shared`, one fit served several trials, and `fit_time` is this one's share.

        Returns
        -------
        DataFrame
            With `candidate`, `split`, `metric`, `score`, `train_score`, `status`, `fit_time` and
            `fit_is_shared`, and after early stopping `n_rounds`.
        """
        return tables.scores_table(self._view)

    @property
    def candidates(self) -> pd.DataFrame:
        """Each candidate's name and parameters.

        Returns
        -------
        DataFrame
            With `candidate`, and a column for each parameter.
        """
        return tables.params_table({"candidate": self._view.names}, self._settings)

    @property
    def chosen(self) -> pd.DataFrame:
        """In nested cross-validation, the parameters that each search chose on each split.

        Returns
        -------
        DataFrame
            With `candidate`, `split`, and a column for each parameter. It is empty for other
            studies.
        """
        return tables.chosen_table(self._view)

    @property
    def notes(self) -> pd.DataFrame:
        """Failures, warnings and findings: a row for each kind, with its traceback if any.

        Returns
        -------
        DataFrame
            With `code`, `message`, `candidate`, `count` and `traceback`.
        """
        return notes_table(self._view)

    @property
    def work(self) -> Work:
        """The trials asked for, the fits they took, and the shortcuts used or declined.

        Returns
        -------
        Work
            It has the counts `n_trials`, `n_finished` and `n_fits`, and the table `shortcuts`.
        """
        return work_of(self._view)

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
            "basic", "bca", "cross_validation", "632", "632+" and "optimism", where they apply.
        by : column name, list of names, or array with a value for each row of X, optional
            Give a row for each `subgroup`, with its `n_rows`, for the best 20 candidates. Numbers
            and dates with more than ten values are cut into quarters; several columns are crossed.
            An array or a Series is matched to the rows by position. After `load`, a name must be
            one of the study's `subgroups`, or that of its groups or time.

        Returns
        -------
        DataFrame
            With `estimate`, `low`, `high` and `rank` among its columns. `mean` is the plain mean of
            the splits, as in scikit-learn. A candidate that lacks a score on some split ranks
            last. An interval drawn from resamples comes with `low_error` and `high_error`: how
            far another seed would move its ends.

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> results = dcv.evaluate(Ridge(0.1), X, y, scoring="mae")
        >>> results.summary()[["estimate", "low", "high"]].round()
           estimate   low  high
        0      44.0  40.0  49.0
        >>> results.summary(by=X["sex"] > 0)[["subgroup", "n_rows", "estimate"]].round()
           subgroup  n_rows  estimate
        0     False     235      46.0
        1      True     207      43.0
        """
        if by is None:
            return summary_table(self._view, level, method)
        columns, view = list(self._columns(by).values()), scorable(self._view)
        return subgroups.subgroup_table(view, columns, level, method, leading(view))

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

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> results = dcv.evaluate(Ridge(0.1), X, y, scoring="mae")
        >>> results.score("r2").summary()[["metric", "estimate"]].round(2)
          metric  estimate
        0     r2       0.5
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
            the interval allows, and `remedy` says what would narrow that gap. Candidates
            that a strategy dropped early are left out.

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> results = dcv.evaluate({"light": Ridge(0.1), "heavy": Ridge(100)}, X, y)
        >>> results.compare()["verdict"].item()
        'light is better'
        """
        return comparison_table(self._view, baseline, rope, level)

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
            Draw the metric, or the best candidate's curve, in each of these subgroups.

        Returns
        -------
        Bokeh figure
            Show it with `bokeh.io.show`.
        """
        from dcv.results.report.curves import PLOTS, plot_predictions
        from dcv.results.report.plots import plot

        if by is not None and kind in KINDS:
            columns = list(self._columns(by).values())
            return plot_predictions(self._view, kind, metric, checked_levels(level)[0], columns)
        if by is not None and kind not in (None, "subgroups"):
            raise ValueError(f"by draws the scores or curves of subgroups, and not kind={kind!r}.")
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

    Examples
    --------
    >>> import dcv
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> results = dcv.evaluate(Ridge(0.1), X, y, scoring="mae")
    >>> import tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> results.save(folder.name)
    >>> dcv.load(folder.name).score("rmse").summary()["metric"].item()
    'rmse'
    >>> folder.cleanup()
    """
    return Results(*load_study(folder, study))

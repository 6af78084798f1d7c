"""The members of `Results` that say where a model fails."""

from typing import Any

import pandas as pd

from dcv.results import subgroups, tables
from dcv.results.curves import curve_table
from dcv.results.importance import importance_table
from dcv.results.intervals import one_level
from dcv.results.kept import leading, leading_view, scorable
from dcv.results.record import Column
from dcv.results.state import State
from dcv.results.threshold import best_threshold


class Diagnosing(State):
    """Reads the held-out predictions, and fits nothing."""

    def _columns(self, by: Any) -> dict[str, Column]:
        reader = None if self._in_memory is None else self._in_memory.column
        return subgroups.subgroup_columns(self._view, by, reader)

    @property
    def predictions(self) -> pd.DataFrame:
        """Held-out predictions by candidate, split and row (its position in `X`).

        They come with the row's `index`, `time` and `group`, where it has those.

        Returns
        -------
        DataFrame
            With `candidate`, `split`, `row`, `actual`, `prediction`, and a column such as
            `probability_yes` for each class, or else `decision`. Of several targets, each has its
            own columns.
        """
        return tables.predictions_table(self._view)

    @property
    def importance(self) -> pd.DataFrame:
        """How much worse the first metric gets when a column is shuffled, with 95% intervals.

        Returns
        -------
        DataFrame
            With `candidate`, `feature`, `estimate`, `low` and `high`, the most important first. It
            is positive where the model needs the feature, and takes
            `dcv.evaluate(importance=True)`.

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> dcv.evaluate(Ridge(), X, y, importance=True).importance["feature"].head(2).tolist()
        ['bmi', 's5']
        """
        return importance_table(self._view)

    def curve(
        self,
        kind: str,
        level: float = 0.95,
        candidate: str | None = None,
        method: str | None = None,
        by: Any = None,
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
        by : column name, list of names, or array with a value for each row of X, optional
            Give the held-out curve of each `subgroup`, as `summary` makes them. One that has too
            few rows or classes for the curve is left out.

        Returns
        -------
        DataFrame
            With `candidate`, `x`, `y`, `low` and `high`. With several classes or targets, each
            has its own curve, and `label` names it.

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.naive_bayes import GaussianNB
        >>> X, y = load_diabetes(return_X_y=True)
        >>> results = dcv.evaluate(GaussianNB(), X, y > 200)
        >>> results.curve("calibration")[["x", "y", "low", "high"]].tail(2).round(2)
              x     y   low  high
        8  0.96  0.57  0.36  0.75
        9  1.00  0.80  0.59  0.92
        """
        view, columns = self._view, [] if by is None else list(self._columns(by).values())
        return curve_table(
            view, kind, one_level(level), leading(view, candidate), method, by=columns
        )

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

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.naive_bayes import GaussianNB
        >>> X, y = load_diabetes(return_X_y=True)
        >>> results = dcv.evaluate(GaussianNB(), X, y > 200)
        >>> results.threshold("f1").round(2).to_dict()
        {'threshold': 0.73, 'estimate': 0.59, 'low': 0.49, 'high': 0.69}
        """
        level, (number,) = one_level(level), leading(self._view, candidate, most=1)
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

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> results = dcv.evaluate(Ridge(0.1), X, y, scoring="mae", groups=X.index % 20)
        >>> results.group_scores()[["group", "n_rows", "score"]].head(2).round()
           group  n_rows  score
        0      0      23   48.0
        1      1      23   35.0
        """
        return subgroups.group_table(scorable(self._view), leading(self._view, candidate))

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

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> results = dcv.evaluate(Ridge(0.1), X, y, scoring="mae", groups=X.index % 20)
        >>> results.new_group()[["mean", "low", "high"]].round()
           mean   low  high
        0  44.0  31.0  64.0
        """
        level = one_level(level)
        view = scorable(self._view)
        groups = subgroups.group_table(view, leading(view, candidate))
        return subgroups.new_group_table(view, groups, level)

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

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> results = dcv.bootstrap(Ridge(0.1), X, y, n_replicates=50)
        >>> results.stability()[["row", "n_fits", "mean"]].head(2).round()
           row  n_fits   mean
        0    0      17  199.0
        1    1      22   72.0
        """
        level = one_level(level)
        return tables.stability_table(self._view, leading(self._view, candidate), level)

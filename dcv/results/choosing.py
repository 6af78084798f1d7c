"""The members of `Results` that choose one candidate, fit it and test it."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from dcv.results import selection
from dcv.results.intervals import checked_levels, one_level, summary_table
from dcv.results.notes import trouble_notes
from dcv.results.state import State

_NOT_IN_MEMORY = "Results that were loaded or unpickled hold neither data nor models"


class Choosing(State):
    """Names the winner, and guards the rows that were set aside to test it."""

    @property
    def _choice(self) -> int:
        """The candidate that had the final test, or else the winner."""
        tested = self._view.finally_tested()
        return int(tested[0]) if len(tested) else selection.winner_of(self._view)

    @property
    def best_params(self) -> dict[str, Any]:
        """The parameters of the best candidate by the first metric, or of the one finally tested.

        Those of a search rebuild `best_model`, so they hold any seed and rounds that dcv chose.

        Returns
        -------
        dict
            For `clone(model).set_params(**best_params)`.
        """
        final = self._record.final_params.get(self._choice, {})
        return {**self._settings[self._choice], **final}

    @property
    def best_model(self) -> BaseEstimator:
        """A search's winner, or the candidate finally tested, fitted on all the rows searched.

        Returns
        -------
        estimator
            Results that were loaded or unpickled have none.
        """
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

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> results = dcv.search(Ridge(), {"alpha": [0.01, 0.1, 100]}, X, y)
        >>> results.refit("alpha=100").alpha
        100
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

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> results = dcv.search(Ridge(), {"alpha": [0.01, 0.1, 100]}, X, y)
        >>> results.best_estimate().round(1).to_dict()
        {'estimate': 0.5, 'low': 0.3, 'high': 0.6}
        """
        level = one_level(level)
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

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> results = dcv.search(Ridge(), {"alpha": [0.01, 0.1, 100]}, X, y)
        >>> results.select(simpler={"alpha": "high"})
        'alpha=0.1'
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

        Examples
        --------
        >>> import dcv
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> results = dcv.search(Ridge(), {"alpha": [0.1, 100]}, X, y, test_size=0.25)
        >>> results.final_test()[["candidate", "metric", "method"]]
           candidate metric method
        0  alpha=0.1     r2    bca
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

"""`dcv.search`."""

import math
import time as clock
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from itertools import islice
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from dcv.core.anatomy import is_splitter
from dcv.core.errors import did_you_mean
from dcv.core.options import current_options
from dcv.core.outcomes import Status
from dcv.core.plain import plain_params
from dcv.core.sklearn_private import num_samples, rows_of_params
from dcv.findings.spaces import pairs_of_values, unknown_parameters
from dcv.results.notes import trouble_notes
from dcv.results.record import MAIN, Note
from dcv.results.results import Results
from dcv.splits.safe import is_number, set_aside
from dcv.strategies.auto import Auto
from dcv.strategies.elimination import Exhaustive, Halving, Race, RaceInTime
from dcv.strategies.proposals import Bayes
from dcv.strategies.protocol import Strategy
from dcv.strategies.sizes import Sizes
from dcv.strategies.space import Space
from dcv.studies.candidates import Candidates, check_early_stopping, checked_fit_params
from dcv.studies.data import StudyData, joined
from dcv.studies.final_fit import FinalFit, design_of_test
from dcv.studies.refitting import Refitter
from dcv.studies.runner import StudyStep
from dcv.studies.searching import SearchRun
from dcv.studies.study import Study, StudyPlan
from dcv.studies.types import CV, ColumnLike, Features, Grid, Scoring
from dcv.worker.request import Fitting, Request

_FIXED_LISTS = {"grid": Exhaustive, "random": Exhaustive, "halving": Halving, "race": Race}
_DEFAULT_CANDIDATES = {"grid": 0, "random": 10, "halving": 50, "race": 50, "bayes": 30, "auto": 60}
# With a time budget, so many candidates bound the memory, and so many are reckoned with.
_MOST_CANDIDATES = 100_000
_LIKELY_CANDIDATES = {"random": 1000, "bayes": 200, "auto": 200, "halving": 200, "race": 200}


def search(
    model: BaseEstimator,
    space: Grid,
    X: Features,
    y: ColumnLike = None,
    *,
    strategy: Literal["grid", "random", "halving", "race", "bayes", "auto"] = "grid",
    n_candidates: int | None = None,
    time_budget: float | str | timedelta | None = None,
    test_size: float | None = None,
    test: tuple[Features, ColumnLike] | Features | None = None,
    refit: bool = True,
    cv: CV = 5,
    repeats: int = 1,
    scoring: Scoring = None,
    groups: ColumnLike = None,
    time: ColumnLike = None,
    sample_weight: ColumnLike = None,
    fit_params: Mapping[str, Any] | None = None,
    early_stopping: int | None = None,
    train_score: bool = False,
    predictions: bool = False,
    subgroups: Any = None,
    epochs: int | None = None,
    max_train_rows: int | None = None,
    random_state: int | None = 0,
) -> Results:
    """Tune a model's hyperparameters by cross-validation, and refit the best candidate.

    Parameters
    ----------
    model : estimator
        It is cloned, and seeded from `random_state` wherever it has no seed.
    space : dict, or list of dicts
        For each hyperparameter, a list of values, or a distribution from `scipy.stats` or optuna.
    X : array, sparse matrix, list or data frame
        Or a Dask array or frame, or the path of Parquet files, which only the workers read.
    y : array or column name, optional
        The target. A column that any argument names is not a feature.
    strategy : "grid", "random", "halving", "race", "bayes" or "auto", default "grid"
        "halving" gives the best third of the candidates three times the splits, round by round.
        "race" drops a candidate once it clearly cannot gain. "bayes" proposes candidates from the
        scores so far. "auto" seeks the best winner for the time, with such proposals, few splits
        for most of them, and few trees or rounds at first. Those two need optuna.
    n_candidates : int, optional
        How many to draw: by default 10 for "random", 30 for "bayes" and 60 for "auto". "halving"
        and "race" take the whole grid, or 50 if the space has a distribution.
    time_budget : seconds, or a duration such as "2h", optional
        End the search when this is spent; the refit follows. The number of candidates then has no
        default limit.
    test_size : float or int, optional
        The share or number of rows to set aside for `final_test()`: of whole groups with `groups`,
        the latest with `time`, and keeping the shares of the classes.
    test : (X, y), optional
        Test rows of your own. Columns that the study names are read from them too.
    refit : bool, default True
        Fit the winner on all the rows searched, as `best_model`.
    cv : int, splitter or pairs of row numbers, default 5
        A number gives shuffled folds: stratified for a classifier, of whole groups with `groups`,
        and moving forward with `time`. Splits that cut a group or train on the future are refused.
    repeats : int, default 1
        Repeat a number of folds this many times, with other shuffles. It narrows the intervals.
    scoring : name, scorer, or a list or dict of them, optional
        The first picks the winner. The names are scikit-learn's and those of `dcv.evaluate`, such
        as "mae" and "rmse". The default is the model's own `score`.
    groups : array, or names of columns, optional
        The rows of a group stay on one side of every split, the splits inside a model included.
    time : array, column name or False, optional
        Models train on the past and are tested on what follows. Rows that are sorted by date are
        taken to be a time series; False says that order does not matter.
    sample_weight : array or column name, optional
        Weights for the scores, and for the fit of a model's last step.
    fit_params : dict, optional
        Passed to `fit`. Values with one entry for each row are cut to each split's rows.
    early_stopping : int, optional
        Stop a boosted last step after this many rounds without improvement on validation rows,
        which are taken from each split's training rows. Its own number of rounds is the cap.
    train_score : bool, default False
        Score each fit on its training rows too.
    predictions : bool, default False
        Keep the held-out predictions, however many they are. A small study keeps them anyway.
    subgroups : column name, list of names, or dict of named arrays, optional
        Keep these columns with the predictions, and show the score in their subgroups in reports.
    epochs : int, optional
        On partitioned data, stream models whose steps all have `partial_fit`, this many times.
    max_train_rows : int, optional
        On partitioned data, fit the other models on a seeded sample of each split's training rows.
    random_state : int or None, default 0
        Seeds the splits and the models. None draws a new seed.

    Returns
    -------
    Results
        With `best_params`, `best_model`, `best_estimate()` and `final_test()`.

    Raises
    ------
    ValueError
        If every fit failed. It names the cause, and has the results as `results`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> results = search(Ridge(), {"alpha": [0.1, 10]}, X, y, test_size=0.25)
    >>> results.final_test()["candidate"].item()
    'alpha=0.1'
    """
    return SearchStudy.of(**locals()).run()


@dataclass(frozen=True)
class SearchPlan(StudyPlan):
    """What a search will do."""

    fit_params: Mapping[str, Any] = field(default_factory=dict)  # cut to the rows searched


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SearchStudy(Study):
    """The arguments of `dcv.search`, as a value. `models` holds the one model."""

    call = "search"

    space: Any
    strategy: str = "grid"
    n_candidates: int | None = None
    time_budget: Any = None
    test_size: float | None = None
    test: Any = None
    refit: bool = True

    @classmethod
    def of(cls, model: Any, **arguments: Any) -> Self:
        """Make the study from the arguments of `dcv.search`."""
        if isinstance(model, dict):
            raise TypeError(
                "search tunes one model. To try several, list them for a pipeline's step."
            )
        return cls(models=model, **arguments)

    def plan(self) -> SearchPlan:
        space, n_drawn = self._space_and_count()
        check_early_stopping(self.early_stopping, [*self.models.values(), space.parts])
        settings, budget = [], checked_budget(self.time_budget)
        if self.strategy in _FIXED_LISTS and n_drawn:
            n_first = _DEFAULT_CANDIDATES[self.strategy] if self._is_unlimited else n_drawn
            settings = list(islice(space.draws(self.random_state, n_drawn), n_first))
        elif self.strategy in _FIXED_LISTS:
            settings = space.grid()
        whole = self._open()
        searched, test = self._set_aside(whole)
        n_likely = _LIKELY_CANDIDATES[self.strategy] if self._is_unlimited and n_drawn else n_drawn
        plan = self._plan(
            whole,
            settings,
            space.at_most(n_likely) or len(settings),
            searched,
            space.parts,
            strategy=self.strategy,
            time_budget=budget,
        )
        (model,) = self.models.values()
        found = [*unknown_parameters(model, space.parts)]
        found += pairs_of_values(space.parts) if n_drawn else ()
        notes = (*plan.record.findings, *(Note(each.code, each.message) for each in found))
        plan = replace(plan, record=replace(plan.record, findings=notes))
        if test is not None:
            plan.scorers(test)  # checks the weights before any work
            record = replace(plan.record, test=design_of_test(test, plan.rows.design.n_rows))
            plan = replace(plan, record=record, test=test)
        fit_params = checked_fit_params(self.fit_params, self.early_stopping)
        if searched is not None:
            fit_params = rows_of_params(whole.table.X, fit_params, searched[1])
        full = SearchPlan(**vars(plan), fit_params=fit_params)
        request = plan.request(list(map(self._candidates(full).make, settings)))
        return replace(
            full, settings=settings, steps=[StudyStep(MAIN, range(len(settings)), request)]
        )

    def run(self) -> Results:
        began, plan = clock.monotonic(), self.plan()
        strategy, maker = self._strategy(plan), self._candidates(plan)
        candidates = list(plan.steps[0].request.candidates)
        final = FinalFit(plan, self._refitter(plan, strategy))
        runner, params = final.runner, plan.record.params

        def request_for(numbers: Sequence[int]) -> Request:
            nonlocal params
            if new := strategy.settings[len(candidates) :]:
                candidates.extend(map(maker.make, new))
                params += plain_params(new)
                final.update(params=params)
            return plan.request([candidates[number] for number in numbers])

        is_open_ended = self.time_budget is not None or self.strategy not in _FIXED_LISTS
        with final.opened():
            SearchRun(strategy, runner, plan.record, request_for, began, is_open_ended).run()
            winner = runner.results()._view.metrics[0].leader
            best_model = None if winner is None else final.choose(winner, bool(self.refit))
        results = runner.results(
            plan.in_memory(settings=strategy.settings, best_model=best_model, **final.for_results())
        )
        _check_some_fit_worked(results)
        return results

    def _set_aside(
        self, whole: StudyData
    ) -> tuple[tuple[StudyData, np.ndarray] | None, StudyData | None]:
        """Give the rows to search with their positions (None for all), and those to test on."""
        cv, test = self.cv, self.test
        if self.test_size is None:
            X, y = test if isinstance(test, tuple | list) and len(test) == 2 else (test, None)
            time = getattr(cv, "time", None) if self.time is None else self.time
            columns = self._columns | {"time": time}
            return None, None if test is None else whole.open_test(X, y, columns)
        if test is not None:
            raise ValueError("Pass test_size or test, not both.")
        if not (is_number(cv) or is_splitter(cv)) or hasattr(cv, "test_fold"):
            raise ValueError(
                "cv numbers the rows, but test_size takes some away. Pass the test rows as "
                "test=(X, y)."
            )
        sides = set_aside(self.test_size, cv, whole.labels, self._classifies, self.random_state)
        searched, tested = map(np.sort, sides)
        kernel = searched if get_tags(*self.models.values()).input_tags.pairwise else None
        return (whole.of_rows(searched, kernel), searched), whole.of_rows(tested, kernel)

    def _candidates(self, plan: SearchPlan) -> Candidates:
        ((name, model),) = self.models.items()
        return Candidates(name, model, plan.rows, plan.fit_params, self.early_stopping)

    def _refitter(self, plan: SearchPlan, strategy: Strategy) -> Refitter:
        return Refitter(
            self.models,
            plan.fit_params,
            self.early_stopping,
            plan.rows,
            Fitting(**self._limits, refits=bool(self.refit)),
            strategy.settings,
            None if plan.test is None else partial(self._with_test_rows, plan.rows.data, plan.test),
        )

    def _with_test_rows(
        self, searched: StudyData, test: StudyData
    ) -> tuple[StudyData, Mapping[str, Any]]:
        fit_params = self.fit_params or {}
        if self.test_size is not None:
            return self._open(), fit_params
        for name, value in fit_params.items():
            if hasattr(value, "__len__") and num_samples(value) == searched.table.n_rows:
                raise ValueError(f"fit_params[{name!r}] has no values for the test rows.")
        return joined(searched, test), fit_params

    def _strategy(self, plan: StudyPlan) -> Strategy:
        (space, n_drawn), seed = self._space_and_count(), self.random_state
        design, n_splits = plan.rows.design, len(plan.rows.splits)
        if self.strategy in _FIXED_LISTS:
            more = islice(space.draws(seed, n_drawn), len(plan.settings), None)
            is_endless = self._is_unlimited and n_drawn
            kind = _FIXED_LISTS[self.strategy]
            kind = RaceInTime if kind is Race and design.in_time else kind
            return kind(list(plan.settings), n_splits, more if is_endless else None)
        if self.strategy == "bayes":
            return Bayes(space, n_drawn, n_splits, seed)
        (model,) = self.models.values()
        return Auto(
            space, self._sizes(space), n_drawn, n_splits, design.test_size, seed, model.get_params()
        )

    def _sizes(self, space: Space) -> Sizes | None:
        """Find the parameter of which one fit scores every smaller value, if the space has one."""
        (model,), prefix = self.models.values(), ""
        while getattr(model, "steps", None):
            name, model = model.steps[-1]
            if any(prefix + name in part for part in space.parts):
                return None
            prefix += f"{name}__"
        has_shortcuts = current_options().shortcuts and self.early_stopping is None
        return Sizes.find(space, type(model), prefix) if has_shortcuts else None

    @property
    def draws_until_due(self) -> bool:
        """Whether only the time budget limits the number of candidates."""
        space, n_drawn = self._space_and_count()
        return self._is_unlimited and bool(n_drawn and space.drawn)

    @property
    def _is_unlimited(self) -> bool:
        return self.time_budget is not None and self.n_candidates is None

    def _space_and_count(self) -> tuple[Space, int]:
        space = Space(self.space)
        n_drawn = checked_count(self.strategy, self.n_candidates, space)
        return space, _MOST_CANDIDATES if n_drawn and self._is_unlimited else n_drawn


def _check_some_fit_worked(results: Results) -> None:
    """Raise with the commonest cause if every fit failed. The error carries the results."""
    table = results._view.table()
    if table.failures and not (table.status == Status.OK).any():
        cause = max(trouble_notes(results._view), key=lambda n: (n.code != "warning", n.count))
        error = ValueError(f"Every fit of the search failed. {cause.message}")
        vars(error).update(results=results)
        if cause.traceback:
            error.add_note(cause.traceback)
        raise error


def checked_budget(budget: Any) -> float | None:
    """Turn a time budget into seconds."""
    if budget is None:
        return None
    seconds = math.nan
    with suppress(ValueError, TypeError, AttributeError):
        if isinstance(budget, timedelta | np.timedelta64):
            seconds = pd.Timedelta(budget).total_seconds()
        elif not isinstance(budget, bool):
            # Text without a unit is seconds too, where pandas would take nanoseconds.
            is_bare = isinstance(budget, Real) or not any(
                map(str.isalpha, budget.replace(":", "h"))
            )
            seconds = float(budget) if is_bare else pd.Timedelta(budget).total_seconds()
    if not 0 < seconds < math.inf:
        raise ValueError(
            f"time_budget must be a number of seconds above 0, or a duration such as '90s', "
            f"'20min' or '2h'; got {budget!r}."
        )
    return seconds


def checked_count(strategy: Any, n_candidates: Any, space: Space) -> int:
    """Check the strategy, and say how many candidates to draw; 0 for the whole grid."""
    if not isinstance(strategy, str) or strategy not in _DEFAULT_CANDIDATES:
        raise ValueError(
            f"Unknown strategy {strategy!r}.{did_you_mean(strategy, _DEFAULT_CANDIDATES)} "
            f"The strategies are {', '.join(_DEFAULT_CANDIDATES)}."
        )
    if n_candidates is None:
        takes_grid = strategy in ("halving", "race") and not space.drawn
        return 0 if takes_grid else _DEFAULT_CANDIDATES[strategy]
    if strategy == "grid":
        raise ValueError(
            "A grid tries every candidate. To draw n_candidates, use strategy='random'."
        )
    if not isinstance(n_candidates, Integral) or int(n_candidates) < 1:
        raise ValueError(f"n_candidates must be a whole number above 0; got {n_candidates!r}.")
    return int(n_candidates)

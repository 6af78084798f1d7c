"""`dcv.bootstrap`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from dcv.results.intervals import ESTIMATES
from dcv.results.record import APPARENT, FOLDS, MAIN, STATISTIC, Measure, no_information_name
from dcv.results.results import Results
from dcv.splits import Bootstrap
from dcv.splits.bootstrap import BootstrapFolds, Resamples
from dcv.studies.design import split_rows, with_held_out
from dcv.studies.keeping import with_draws
from dcv.studies.opening import all_rows, is_in_memory
from dcv.studies.runner import StudyStep
from dcv.studies.scorers import OfModel, WithoutInformation
from dcv.studies.study import Study, StudyPlan
from dcv.studies.types import ColumnLike, Features, Models, Scoring
from dcv.worker.request import Candidate, Request, Scorer

# The folds add at most a tenth to the fits.
_N_FOLDS, _FEWEST_REPLICATES, _FEWEST_UNITS = 10, 100, 20


def bootstrap(
    models: Models,
    X: Features,
    y: ColumnLike = None,
    *,
    n_replicates: int = 1000,
    scoring: Scoring = None,
    groups: ColumnLike = None,
    time: ColumnLike = None,
    sample_weight: ColumnLike = None,
    fit_params: Mapping[str, Any] | None = None,
    early_stopping: int | None = None,
    stratify: bool = False,
    estimates: Sequence[str] = (),
    statistic: Callable[[Any], ArrayLike | Mapping[str, ArrayLike]] | None = None,
    predictions: bool = False,
    subgroups: Any = None,
    epochs: int | None = None,
    max_train_rows: int | None = None,
    random_state: int | None = 0,
) -> Results:
    """Refit on each resample, and score on the rows that it left out.

    Copies of a row stay together in any split inside a model. With 100 or more replicates, ten
    folds are run too, and give the estimates if a model does far better on them than out of bag.

    Parameters
    ----------
    models : estimator, or dict of named estimators
        They are cloned, and seeded from `random_state` wherever they have no seed.
    X : array, sparse matrix, list or data frame
        Or a Dask array or frame, or the path of Parquet files, which only the workers read.
    y : array or column name, optional
        The target. A column that any argument names is not a feature.
    n_replicates : int, default 1000
        The number of resamples.
    scoring : name, scorer, or a list or dict of them, optional
        The first ranks. The names are those of `dcv.evaluate`. The default is the model's own
        `score`.
    groups : array, or names of columns, optional
        Draw whole groups.
    time : array, column name or False, optional
        Rows in time, or sorted by date, are refused. False says that order does not matter.
    sample_weight : array or column name, optional
        Weights for the scores, and for the fit of a model's last step.
    fit_params : dict, optional
        Passed to `fit`. Values that have one entry for each row are cut by rows.
    early_stopping : int, optional
        Stop a boosted last step after this many rounds without gain on validation rows, which are
        taken from each split's training rows. The model's own number of rounds is the cap.
    stratify : bool, default False
        Keep the size of each class, or the number of events of a survival target.
    estimates : list of "632", "632+" and "optimism", optional
        Do the extra work that `summary(method=...)` needs for these.
    statistic : callable, optional
        Takes a fitted model, and gives a number, a vector or a dict. Each component is reported as
        a metric, `statistic[0]` and so on, whose estimate is from the model fitted on all rows.
    predictions : bool, default False
        Keep the out-of-bag predictions, however many they are. A small study keeps them anyway.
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
        Each model is a candidate, and each resample a split.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> results = bootstrap(Ridge(), X, y, n_replicates=50, statistic=lambda fit: fit.coef_[:2])
    >>> results.summary()["metric"].tolist()
    ['r2', 'statistic[0]', 'statistic[1]']
    """
    return BootstrapStudy(**locals()).run()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BootstrapStudy(Study):
    """The arguments of `dcv.bootstrap`, as a value. They decide `cv` and `train_score`."""

    call = "bootstrap"

    n_replicates: int = 1000
    stratify: bool = False
    estimates: Any = ()
    statistic: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.statistic is None or callable(self.statistic)):
            raise TypeError(
                f"statistic must be a function of a fitted model; got {self.statistic!r}."
            )
        estimates = _checked_estimates(self.estimates)
        cv = Bootstrap(self.n_replicates, self.stratify, self.random_state)
        vars(self).update(cv=cv, estimates=estimates, train_score="optimism" in estimates)

    def plan(self) -> StudyPlan:
        plan, candidates = self._plan_of_models(estimates=self.estimates)
        request, record, seed = plan.request(candidates), plan.record, self.random_state
        by_chance = [
            replace(
                s, name=no_information_name(s.name), function=WithoutInformation(s.function, seed)
            )
            for s in request.scorers
            if "632+" in self.estimates
        ]
        if self.statistic is not None:
            if any(scorer.name == STATISTIC for scorer in request.scorers):
                raise ValueError(f"With a statistic, no metric can be named {STATISTIC!r}.")
            scorer = Scorer(STATISTIC, OfModel(self.statistic))
            measure = Measure(STATISTIC, is_statistic=True)
            request = replace(request, scorers=[*request.scorers, scorer])
            record = replace(record, measures=(*record.measures, measure))
            if isinstance(splits := plan.rows.splits, Resamples):
                drawn_by = splits.draws.strata, splits.draws.groups
                record = replace(record, design=replace(record.design, drawn_by=drawn_by))
        if "optimism" in self.estimates:
            request = replace(request, parts=(*request.parts, "all"))
            if "predict_proba" in (request.keep_responses or ()):
                design = with_draws(record.design, plan.rows.labels, plan.rows.splits)
                record = replace(record, design=design)
        rows = range(len(candidates))
        steps = [StudyStep(MAIN, rows, request)]
        if self.estimates or self.statistic is not None:
            whole = all_rows(plan.rows.data.table.X)
            apparent = Request(candidates, whole, [*request.scorers, *by_chance], seed)
            apparent = replace(apparent, keep_responses=request.kept_methods("all") or None)
            steps.insert(0, StudyStep(APPARENT, rows, apparent))
        return self._with_folds(replace(plan, record=record, steps=steps), candidates)

    def _with_folds(self, plan: StudyPlan, candidates: Sequence[Candidate]) -> StudyPlan:
        """Add folds, which show whether the models suffer from the rows that a resample lacks."""
        data, design = plan.rows.data, plan.rows.design
        is_enough = (design.n_groups or design.n_rows) >= _FEWEST_UNITS
        if self.n_replicates < _FEWEST_REPLICATES or not (is_enough and is_in_memory(data.table.X)):
            return plan
        rows = split_rows(data, _N_FOLDS, self._classifies, self.random_state)
        folds = replace(rows.design, naive_errors=design.naive_errors, sketch=None)
        splits, sample = BootstrapFolds(rows.splits, design.n_rows), rows.sample(len(candidates))
        request = replace(plan.request(candidates), splits=splits, parts=("test",), sample=sample)
        if request.keep_responses is not None:
            folds = with_held_out(folds, rows.labels, rows.splits)
        steps = [*plan.steps, StudyStep(FOLDS, range(len(candidates)), request)]
        return replace(plan, record=replace(plan.record, folds=folds), steps=steps)


def _checked_estimates(estimates: Any) -> tuple[str, ...]:
    given = [estimates] if isinstance(estimates, str | int) else list(estimates or ())
    names = [str(name).lstrip(".") for name in given]
    if unknown := [name for name in names if name not in ESTIMATES]:
        raise ValueError(f"Unknown estimate {unknown[0]!r}. The estimates are {list(ESTIMATES)}.")
    # The work for .632+ includes that for .632.
    return tuple(name for name in ESTIMATES if name in names or f"{name}+" in names)

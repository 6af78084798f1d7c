"""`dcv.evaluate`."""

from dataclasses import replace
from typing import Any

from dcv.model_selection.searches import SEARCH_CLASSES
from dcv.results.record import MAIN
from dcv.results.results import Results
from dcv.studies.entry import open_study
from dcv.studies.ledger import Ledger
from dcv.studies.models import checked_seed, last_step, named_models


def evaluate(
    models: Any,
    X: Any,
    y: Any = None,
    *,
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    train_score: bool = False,
    predictions: bool = False,
    epochs: int | None = None,
    max_train_rows: int | None = None,
    random_state: int | None = 0,
) -> Results:
    """Score models on the same splits. A search given as a model makes it nested.

    Parameters
    ----------
    models : estimator, or dict of named estimators
        They are cloned, and seeded from `random_state` wherever they have no seed.
    X : array, sparse matrix, list or data frame
        Or a Dask array or frame, or the path of Parquet files, which only the workers read.
    y, groups, time, sample_weight : array or column name
        A named column is not a feature. `groups` and `time` also reach the folds inside a model.
        `time=False` says that order does not matter, even if the rows are sorted by date.
    cv : int, splitter or pairs of row numbers
        A number gives shuffled folds: stratified for a classifier, of whole groups with `groups`,
        and moving forward with `time`. Splits that cut a group or train on the future are refused.
    scoring : name, scorer, or a list or dict of them
        The first ranks. Beside scikit-learn's names there are "mae", "mse", "rmse", "msle",
        "mape", "max_error", "log_loss" and "brier", which are positive and better when lower.
    train_score : bool
        Score each fit on its training rows too.
    predictions : bool
        Keep the held-out predictions.
    epochs : int
        On partitioned data, stream models whose steps all have `partial_fit`, this many times.
    max_train_rows : int
        On partitioned data, fit the other models on a seeded sample of each split's training rows.
    random_state : int or None
        None draws a new seed.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> results = evaluate(Ridge(0.1), *load_diabetes(return_X_y=True), scoring="mae")
    >>> results.summary()[["estimate", "low", "high"]].round().to_numpy()
    array([[44., 42., 47.]])
    """
    columns = {"y": y, "groups": groups, "time": time, "sample_weight": sample_weight}
    fitting = {"epochs": epochs, "max_train_rows": max_train_rows}
    seed = checked_seed(random_state)
    study, *_ = open_study(named_models(models), X, columns, cv, scoring, seed, fitting)
    candidates = [study.candidates_of(name).make({}) for name in study.models]
    record = study.record_of_models(
        "evaluate", train_score=bool(train_score), predictions=bool(predictions)
    )
    ledger = Ledger(study.keeping_rows(record, len(candidates)))
    # A search inside a pipeline runs whole, so each fit must be asked what it chose.
    hides_search = [
        type(model) not in SEARCH_CLASSES and isinstance(last_step(model), tuple(SEARCH_CLASSES))
        for model in study.models.values()
    ]
    with study.session() as session:
        for is_asked in sorted(set(hides_search)):
            rows = [row for row, hides in enumerate(hides_search) if hides == is_asked]
            request = study.request(ledger.record, [candidates[row] for row in rows])
            ledger.run(
                session, replace(request, statistic=_chosen if is_asked else None), MAIN, rows
            )
    return ledger.results(study.live())


def _chosen(model: Any) -> Any:
    return last_step(model).best_params_

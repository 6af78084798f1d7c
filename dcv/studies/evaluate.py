"""`dcv.evaluate`."""

from collections.abc import Mapping
from typing import Any

from dcv.results.results import Results
from dcv.studies.study import Study
from dcv.studies.types import CV, ColumnLike, Features, Models, Scoring


def evaluate(
    models: Models,
    X: Features,
    y: ColumnLike = None,
    *,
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
    importance: bool = False,
    epochs: int | None = None,
    max_train_rows: int | None = None,
    random_state: int | None = 0,
) -> Results:
    """Cross-validate one or more models on the same splits, with confidence intervals.

    A search given as a model is run inside each split, which is nested cross-validation.

    Parameters
    ----------
    models : estimator, or dict of named estimators
        They are cloned, and seeded from `random_state` wherever they have no seed.
    X : array, sparse matrix, list or data frame
        Or a Dask array or frame, or the path of Parquet files, which only the workers read.
    y : array or column name, optional
        The target. A column that any argument names is not a feature.
    cv : int, splitter or pairs of row numbers, default 5
        A number gives shuffled folds: stratified for a classifier, of whole groups with `groups`,
        and moving forward with `time`. Splits that cut a group or train on the future are refused.
    repeats : int, default 1
        Repeat a number of folds this many times, with other shuffles. It narrows the intervals.
    scoring : name, scorer, or a list or dict of them, optional
        The first ranks the models. Beside scikit-learn's names there are "mae", "mse", "rmse",
        "msle", "mape", "max_error", "log_loss" and "brier", which are positive and best when low.
        Further names are "specificity", "npv", "calibration_slope" (best nearest 1),
        "calibration_intercept" (best nearest 0), "c_index", "ndcg" and "mase". The default is the
        model's own `score`.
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
        Keep these columns with the predictions, in a run folder too, and show the score in each
        of their subgroups in the report. They stay features.
    importance : bool, default False
        Measure permutation importance: how much worse the first metric gets when a column of X is
        shuffled in the held-out rows. It takes five more predictions for each column and split,
        and turns shortcuts off.
    epochs : int, optional
        On partitioned data, stream models whose steps all have `partial_fit`, this many times.
    max_train_rows : int, optional
        On partitioned data, fit the other models on a seeded sample of each split's training rows.
    random_state : int or None, default 0
        Seeds the splits and the models. None draws a new seed.

    Returns
    -------
    Results
        Each model is a candidate. Start with `summary()`, `compare()` and `notes`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> results = evaluate(Ridge(0.1), *load_diabetes(return_X_y=True), scoring="mae")
    >>> results.summary()[["estimate", "low", "high"]].round().to_numpy()
    array([[44., 40., 49.]])
    """
    return Study(**locals()).run()

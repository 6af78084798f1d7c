"""The jobs that `race.py` times. Each takes a contender and a seed, and gives the call to time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import datasets
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.impute import KNNImputer
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge
from sklearn.metrics import average_precision_score, r2_score
from sklearn.model_selection import KFold, LeaveOneOut, RepeatedStratifiedKFold, ShuffleSplit
from sklearn.naive_bayes import ComplementNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

FOLDS = KFold(5)


@dataclass(frozen=True)
class Workload:
    prepare: Callable
    is_search: bool  # dask-ml has searches only
    tolerance: float
    exact: bool | None
    mix: str

    @property
    def description(self):
        return self.prepare.__doc__


WORKLOADS = {}


def workload(is_search=False, tolerance=1e-8, exact=None, mix="shortcuts"):
    def register(prepare):
        WORKLOADS[prepare.__name__] = Workload(prepare, is_search, tolerance, exact, mix)
        return prepare

    return register


def regression(n_rows, n_columns, seed):
    return datasets.make_regression(n_rows, n_columns, noise=40, random_state=seed)


def classification(n_rows, n_columns, seed):
    return datasets.make_classification(n_rows, n_columns, n_informative=8, random_state=seed)


def resampled(contender, score_rows, n_rows, n_replicates):
    """The loop that is written where there is no bootstrap to call."""

    def mean_of(seed, count):
        draws = np.random.default_rng(seed)
        return np.mean([score_rows(draws.integers(0, n_rows, n_rows)) for _ in range(count)])

    parts = [delayed(mean_of)(seed, n_replicates // 10) for seed in range(10)]
    return lambda: np.mean(Parallel(contender.n_jobs)(parts))


@workload(is_search=True)
def ridge_grid(contender, seed):
    """Scaler and ridge, 40 alphas, 10,000 rows"""
    model = make_pipeline(StandardScaler(), Ridge())
    grid = {"ridge__alpha": np.logspace(-2, 4, 40)}
    return contender.search(model, grid, *regression(10_000, 30, seed), FOLDS)


@workload()
def nested(contender, seed):
    """Nested 5 x 5 folds, 20 alphas"""
    inner = contender.module.GridSearchCV(Ridge(), {"alpha": np.logspace(-2, 4, 20)}, cv=FOLDS)
    return contender.validate(inner, *regression(5000, 30, seed), FOLDS)


@workload()
def leave_one_out(contender, seed):
    """Leave-one-out least squares, 1,000 rows"""
    X, y = regression(1000, 15, seed)
    return contender.validate(LinearRegression(), X, y, LeaveOneOut(), "neg_mean_squared_error")


@workload()
def permutations(contender, seed):
    """Permutation test of ridge, 200 orders"""
    X, y = regression(2000, 20, seed)
    test = contender.module.permutation_test_score
    return lambda: test(Ridge(), X, y, n_permutations=200, **contender.keywords)[1]


@workload(is_search=True)
def neighbours(contender, seed):
    """Scaler, 3 PCA sizes, 10 neighbour counts"""
    model = make_pipeline(StandardScaler(), PCA(), KNeighborsClassifier())
    grid = {"pca__n_components": [4, 8, 16], "kneighborsclassifier__n_neighbors": range(1, 20, 2)}
    return contender.search(model, grid, *classification(3000, 30, seed), FOLDS)


@workload(is_search=True)
def feature_counts(contender, seed):
    """Mutual information, 8 feature counts"""

    def information(X, y):
        return mutual_info_classif(X, y, random_state=0)

    model = make_pipeline(SelectKBest(information), GaussianNB())
    grid = {"selectkbest__k": range(2, 18, 2)}
    return contender.search(model, grid, *classification(1000, 20, seed), FOLDS)


@workload(is_search=True)
def forest_sizes(contender, seed):
    """Extra trees, 5 sizes"""
    grid = {"n_estimators": [25, 50, 75, 100, 150]}
    model = ExtraTreesClassifier(random_state=0)
    return contender.search(model, grid, *classification(1000, 20, seed), FOLDS, "neg_log_loss")


@workload()
def boosting_rounds(contender, seed):
    """Validation curve of gradient boosting, 6 sizes"""
    X, y = regression(600, 8, seed)
    sizes = {"param_name": "n_estimators", "param_range": range(20, 121, 20), "cv": KFold(6)}
    curve, model = contender.module.validation_curve, GradientBoostingRegressor(random_state=0)
    return lambda: curve(model, X, y, **sizes, **contender.keywords)


@workload(is_search=True)
def svm(contender, seed):
    """Support vector machine, 8 values of C"""
    grid = {"C": np.logspace(-1, 2, 8)}
    return contender.search(SVC(), grid, *classification(1500, 100, seed), KFold(6))


@workload(is_search=True)
def text_pipeline(contender, seed):
    """TF-IDF and naive Bayes, 8 alphas"""
    draws = np.random.default_rng(seed)
    labels = draws.integers(0, 3, 2000)
    words = (draws.zipf(1.3, (2000, 150)) + labels[:, None]) % 5000
    texts = np.array([" ".join(f"w{word}" for word in row) for row in words], object)
    model = make_pipeline(TfidfVectorizer(), ComplementNB())
    grid = {"complementnb__alpha": np.logspace(-2, 1, 8)}
    return contender.search(model, grid, texts, labels, KFold(6))


@workload(is_search=True)
def table_pipeline(contender, seed):
    """Imputing, encoding and a tree, 12 settings"""
    X, y = classification(1500, 12, seed)
    table = pd.DataFrame(np.where(X > 2.5, np.nan, X)).add_prefix("x")
    table["kind"] = (X[:, 0] * 3).round().astype(str)
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["kind"]),
        remainder=KNNImputer(),
        sparse_threshold=0,
    )
    model = make_pipeline(columns, DecisionTreeClassifier(random_state=0))
    grid = {"decisiontreeclassifier__min_samples_leaf": range(1, 25, 2)}
    return contender.search(model, grid, table, y, KFold(6))


@workload()
def many_metrics(contender, seed):
    """Five metrics on 200 folds"""
    cv = RepeatedStratifiedKFold(n_splits=5, n_repeats=40, random_state=seed)
    metrics = ["accuracy", "balanced_accuracy", "f1_macro", "roc_auc_ovr", "neg_log_loss"]
    return contender.validate(GaussianNB(), *datasets.load_wine(return_X_y=True), cv, metrics)


@workload(tolerance=0.01)
def bootstrap_linear(contender, seed):
    """1,000 bootstrap refits of ridge, 5,000 rows"""
    X, y = regression(5000, 10, seed)
    if contender.is_dcv:
        return lambda: contender.dcv.bootstrap(Ridge(), X, y).summary()["estimate"]

    def out_of_bag(rows):
        left = np.bincount(rows, minlength=len(y)) == 0
        return r2_score(y[left], clone(Ridge()).fit(X[rows], y[rows]).predict(X[left]))

    return resampled(contender, out_of_bag, len(y), 1000)


@workload(tolerance=0.01)
def bootstrap_ranking(contender, seed):
    """500 resamples of average precision, 30,000 rows"""
    draws = np.random.default_rng(seed)
    y = draws.integers(0, 2, 30_000)
    risk = draws.normal(y)
    if contender.is_dcv:
        study = {"scoring": "average_precision", "n_replicates": 500}
        return lambda: contender.dcv.bootstrap_predictions(y, risk, **study).scores["score"].mean()
    return resampled(contender, lambda at: average_precision_score(y[at], risk[at]), len(y), 500)


@workload(is_search=True)
def nothing_to_share(contender, seed):
    """Neural networks, 6 settings"""
    grid = {"hidden_layer_sizes": [(16,), (48,), (96,)], "alpha": [1e-4, 1]}
    model = MLPRegressor(max_iter=60, random_state=0)
    return contender.search(model, grid, *regression(2000, 20, seed), FOLDS)


@workload()
def few_large_fits(contender, seed):
    """Naive Bayes, 4 splits of a 300 MB array"""
    X = np.random.default_rng(seed).normal(size=(375_000, 100))
    return contender.validate(GaussianNB(), X, X[:, 0] > X[:, 1], ShuffleSplit(4, random_state=0))


@workload()
def tiny_calls(contender, seed):
    """20 calls on 150 rows"""
    X, y = datasets.load_iris(return_X_y=True)
    models = [DecisionTreeClassifier(random_state=seed + n) for n in range(20)]
    calls = [contender.validate(model, X, y, 5) for model in models]
    return lambda: [call() for call in calls]


@workload(is_search=True, tolerance=0.02, exact=False)
def forest_shapes(contender, seed):
    """Extra trees, 4 depths x 3 split sizes, `exact=False`"""
    grid = {"max_depth": [6, 9, 12, None], "min_samples_split": [2, 6, 12]}
    model = ExtraTreesClassifier(50, random_state=0)
    return contender.search(model, grid, *classification(1000, 20, seed), FOLDS, "roc_auc")


@workload(is_search=True, tolerance=1e-3, exact=False)
def elastic_net(contender, seed):
    """Elastic net, 30 alphas, `exact=False`"""
    grid = {"alpha": np.logspace(-3, 0, 30)}
    return contender.search(ElasticNet(), grid, *regression(6000, 120, seed), FOLDS)

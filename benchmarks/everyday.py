"""The everyday searches that `race.py` times, on generated and bundled tables.

The mix follows 73 searches drawn from public code: two in five tune a forest, one in five a boosted
model, and the rest networks, logistic regression, SVMs, neighbours and trees. Numbers of trees and
rounds are about a fifth of the usual, so that a run takes minutes.
"""

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_resampling_pipeline
from lightgbm import LGBMClassifier
from scipy.stats import loguniform, randint, uniform
from sklearn import datasets, ensemble
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import shuffle
from workloads import FOLDS, classification, workload
from xgboost import XGBClassifier, XGBRegressor

everyday = workload(is_search=True, tolerance=1e-6, mix="everyday")
large = workload(is_search=True, tolerance=1e-6, mix="large")


def tumours(seed):
    return shuffle(*datasets.load_breast_cancer(return_X_y=True), random_state=seed)


def customers(n_rows, seed):
    """A frame of numbers with gaps and of categories, and an outcome in one row of five."""
    X, y = datasets.make_classification(
        n_rows, 10, n_informative=6, weights=[0.8], random_state=seed
    )
    frame = pd.DataFrame(X.round(1), columns=list("abcdefghij"))
    frame["a"] = frame["a"].mask(frame["j"] > 2)
    return frame.assign(i=pd.qcut(X[:, 8], 8, labels=list("stuvwxyz")).astype(str)), y


def prepared(*steps, make=make_pipeline):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    labels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make(make_column_transformer((labels, ["i"]), remainder=numbers), *steps)


def of_last(model, **grid):
    return {f"{model.steps[-1][0]}__{name}": values for name, values in grid.items()}


@everyday
def forest_grid(contender, seed):
    """Forest: size, depth, split and leaf sizes"""
    grid = {
        "n_estimators": [10, 20, 40],
        "max_depth": [None, 10, 20],
        "min_samples_split": [2, 5, 10],
        "min_samples_leaf": [1, 4],
    }
    model = ensemble.RandomForestClassifier(random_state=0)
    return contender.search(model, grid, *tumours(seed), KFold(3))


@everyday
def forest_numbers(contender, seed):
    """Forest for regression: size and depth"""
    X, y = datasets.make_friedman1(1500, noise=1, random_state=seed)
    grid = {"n_estimators": [10, 20, 30], "max_depth": [5, 10, 30, None]}
    return contender.search(ensemble.RandomForestRegressor(random_state=0), grid, X, y, FOLDS)


@everyday
def forest_drawn(contender, seed):
    """Forest with class weights: 20 random candidates"""
    model = prepared(ensemble.RandomForestClassifier(class_weight="balanced", random_state=0))
    space = of_last(
        model,
        n_estimators=randint(10, 60),
        max_depth=randint(4, 30),
        min_samples_leaf=randint(1, 6),
        criterion=["gini", "entropy"],
    )
    return contender.search(model, space, *customers(1500, seed), KFold(3), "f1", n_drawn=20)


@workload(tolerance=1e-6, mix="everyday")  # dask-ml never ends on a resampling pipeline
def forest_resampled(contender, seed):
    """Forest after SMOTE: size, depth and features"""
    forest = ensemble.RandomForestClassifier(random_state=0)
    model = prepared(SMOTE(random_state=0), forest, make=make_resampling_pipeline)
    grid = of_last(model, n_estimators=[10, 30], max_depth=[8, None], max_features=["sqrt", "log2"])
    return contender.search(model, grid, *customers(2500, seed), FOLDS, "roc_auc")


@workload(is_search=True, tolerance=0.03, mix="everyday")
def forest_unseeded(contender, seed):
    """Forest without a seed: size, depth and split size"""
    grid = {"n_estimators": [20, 40], "max_depth": [5, 10, None], "min_samples_split": [2, 10]}
    model = ensemble.RandomForestClassifier()
    return contender.search(model, grid, *classification(1500, 16, seed), FOLDS, "roc_auc")


@everyday
def xgboost_grid(contender, seed):
    """XGBoost: rounds, rate and depth"""
    X, y = datasets.make_friedman1(5000, noise=1, random_state=seed)
    grid = {"n_estimators": [20, 40, 60], "learning_rate": [0.05, 0.2], "max_depth": [3, 6]}
    return contender.search(XGBRegressor(), grid, X, y, FOLDS)


@everyday
def xgboost_drawn(contender, seed):
    """XGBoost: 15 random candidates"""
    model = prepared(XGBClassifier())
    space = of_last(
        model,
        n_estimators=randint(20, 80),
        max_depth=randint(3, 9),
        learning_rate=loguniform(0.01, 0.3),
        subsample=uniform(0.6, 0.4),
    )
    return contender.search(model, space, *customers(5000, seed), FOLDS, "roc_auc", n_drawn=15)


@everyday
def lightgbm_grid(contender, seed):
    """LightGBM: rounds, leaves and depth"""
    grid = {"n_estimators": [20, 40], "num_leaves": [15, 31, 63], "max_depth": [4, 8, -1]}
    model = LGBMClassifier(n_jobs=1, verbose=-1, force_col_wise=True, random_state=0)
    return contender.search(model, grid, *classification(5000, 16, seed), KFold(3), "roc_auc")


@everyday
def network_grid(contender, seed):
    """Network: layers, solver, schedule and penalty"""
    model = make_pipeline(StandardScaler(), MLPClassifier(max_iter=40, random_state=0))
    grid = of_last(
        model,
        hidden_layer_sizes=[(30,), (30, 30)],
        solver=["sgd", "adam"],
        learning_rate=["constant", "adaptive"],
        alpha=[1e-4, 0.05],
    )
    return contender.search(model, grid, *tumours(seed), FOLDS)


@everyday
def logistic_grid(contender, seed):
    """Logistic regression: C, solver and iterations"""
    model = prepared(LogisticRegression(random_state=0))
    grid = of_last(
        model, C=np.logspace(-2, 2, 5), solver=["lbfgs", "liblinear"], max_iter=[100, 500]
    )
    return contender.search(model, grid, *customers(8000, seed), FOLDS, "roc_auc")


@everyday
def svm_grid(contender, seed):
    """SVM: C, gamma and kernel"""
    model = make_pipeline(StandardScaler(), SVC())
    grid = of_last(model, C=[0.1, 1, 10], gamma=[0.001, 0.01, 0.1], kernel=["linear", "rbf"])
    return contender.search(model, grid, *classification(1200, 20, seed), FOLDS)


@everyday
def neighbours_grid(contender, seed):
    """Neighbours: number and weights"""
    model = prepared(KNeighborsClassifier())
    grid = of_last(model, n_neighbors=range(3, 22, 2), weights=["uniform", "distance"])
    return contender.search(model, grid, *customers(4000, seed), FOLDS)


@everyday
def tree_grid(contender, seed):
    """Decision tree: depth, criterion and pruning"""
    grid = {
        "max_depth": [3, 5, 10, 20, None],
        "criterion": ["gini", "entropy"],
        "ccp_alpha": [0, 0.001, 0.01],
    }
    model = DecisionTreeClassifier(random_state=0)
    return contender.search(model, grid, *classification(2000, 16, seed), FOLDS)


@large
def forest_large(contender, seed):
    """Forest on 100,000 rows: size, depth and split size"""
    grid = {"n_estimators": [2, 4], "max_depth": [None, 50], "min_samples_split": [2, 5]}
    model = ensemble.RandomForestClassifier(min_samples_leaf=4, random_state=0)
    return contender.search(model, grid, *classification(100_000, 16, seed), KFold(2))


@large
def lightgbm_large(contender, seed):
    """LightGBM on 100,000 rows: rounds, leaves and depth"""
    grid = {"n_estimators": [20, 40], "num_leaves": [31, 63], "max_depth": [4, -1]}
    model = LGBMClassifier(n_jobs=1, verbose=-1, force_col_wise=True, random_state=0)
    return contender.search(model, grid, *classification(100_000, 16, seed), KFold(2), "roc_auc")

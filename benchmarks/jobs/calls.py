"""The Python calls. Most of these models share no work, so what shows is dcv's own cost.

The peer's call takes `n_jobs`.
"""

import tempfile

import lightgbm
import numpy as np
import optuna
import pandas as pd
import scipy.stats
import sklearn.model_selection as sk
from joblib import Parallel, delayed
from jobs.pairs import Pair
from jobs.tables import classes, customers, numbers, texts
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import dcv

_FOLDS = sk.KFold(5, shuffle=True, random_state=0)
_TREE = DecisionTreeClassifier(random_state=0)
_LEAVES = {"min_samples_leaf": [1, 2, 4, 8, 16, 32, 64, 128, 256]}
_PENALTIES = {"ccp_alpha": scipy.stats.loguniform(1e-4, 1e-1)}


def _drop_in(call):
    return Pair(lambda: call(dcv.model_selection, None), lambda n_jobs: call(sk, n_jobs))


def _drop_in_search(name, X, y, *arguments, **settings):
    def call(library, n_jobs):
        search = getattr(library, name)(*arguments, cv=_FOLDS, n_jobs=n_jobs, **settings)
        return search.fit(X, y).cv_results_["mean_test_score"]

    return _drop_in(call)


def _evaluation(models, X, y, cv, groups=None, **settings):
    def theirs(n_jobs):
        same = {"cv": cv, "groups": groups, "n_jobs": n_jobs}
        return [sk.cross_val_score(model, X, y, **same).mean() for model in models.values()]

    def ours():
        return dcv.evaluate(models, X, y, cv=cv, groups=groups, **settings).summary()["estimate"]

    return Pair(ours, theirs)


def _search(strategy, peer, X, y, cv=_FOLDS, space=_LEAVES, tolerance=0.03, **settings):
    def ours():
        results = dcv.search(_TREE, space, X, y, strategy=strategy, cv=cv, **settings)
        return results.summary().sort_values("rank")["estimate"].iloc[0]

    return Pair(ours, lambda n_jobs: peer(n_jobs).fit(X, y).best_score_, tolerance)


def _resampled(function, n_rows, n_replicates, n_jobs):
    """The mean over resamples, by the loop that is written where there is no bootstrap to call."""

    def block(seed):
        draws = np.random.default_rng(seed)
        return [function(draws.integers(0, n_rows, n_rows)) for _ in range(n_replicates // 10)]

    return np.mean(Parallel(n_jobs)(map(delayed(block), range(10))))


def cross_validate(scale, folder):
    """`cross_validate`, 10 folds of a tree"""
    X, y = classes(1500 * scale)
    return _drop_in(lambda ms, n: ms.cross_validate(_TREE, X, y, cv=10, n_jobs=n)["test_score"])


def cross_val_score(scale, folder):
    """`cross_val_score`, histogram boosting"""
    X, y = classes(2500 * scale)
    model = HistGradientBoostingClassifier(max_iter=30, random_state=0)
    return _drop_in(lambda ms, n: ms.cross_val_score(model, X, y, n_jobs=n))


def cross_val_predict(scale, folder):
    """`cross_val_predict`, a text pipeline"""
    X, y = texts(800 * scale)
    model = make_pipeline(TfidfVectorizer(), SGDClassifier(random_state=0))
    return _drop_in(lambda ms, n: ms.cross_val_predict(model, X, y, n_jobs=n))


def learning_curve(scale, folder):
    """`learning_curve`"""
    X, y = numbers(1000 * scale)
    model = DecisionTreeRegressor(max_depth=8, random_state=0)
    return _drop_in(lambda ms, n: ms.learning_curve(model, X, y, n_jobs=n)[1:])


def validation_curve(scale, folder):
    """`validation_curve`, logistic regression"""
    X, y = classes(4000 * scale, 30)
    sizes = {"param_name": "C", "param_range": np.logspace(-3, 1, 6)}
    model = LogisticRegression()
    return _drop_in(lambda ms, n: ms.validation_curve(model, X, y, **sizes, n_jobs=n))


def permutation_test_score(scale, folder):
    """`permutation_test_score`"""
    X, y = classes(200)
    orders = {"n_permutations": 15 * scale}
    return _drop_in(lambda ms, n: ms.permutation_test_score(_TREE, X, y, **orders, n_jobs=n)[1])


def grid_search_cv(scale, folder):
    """`GridSearchCV`, a frame with categories"""
    table = customers(1500 * scale)
    columns = make_column_transformer(
        (OneHotEncoder(), ["plan", "town"]), remainder=SimpleImputer(), sparse_threshold=0
    )
    model = make_pipeline(columns, StandardScaler(), LogisticRegression())
    grid = {"logisticregression__C": [0.01, 0.1, 1, 10]}
    return _drop_in_search("GridSearchCV", table.drop(columns="left"), table["left"], model, grid)


def randomized_search_cv(scale, folder):
    """`RandomizedSearchCV`"""
    draws = {"n_iter": 10 * scale, "random_state": 0}
    return _drop_in_search("RandomizedSearchCV", *classes(300), _TREE, _PENALTIES, **draws)


def halving_search_cv(scale, folder):
    """`HalvingGridSearchCV`"""
    X, y = classes(1500 * scale)
    return _drop_in_search("HalvingGridSearchCV", X, y, _TREE, _LEAVES, random_state=0)


def nested(scale, folder):
    """`cross_val_score` of a search"""
    X, y = classes(400 * scale)

    def call(library, n_jobs):
        search = library.GridSearchCV(_TREE, {"max_depth": [3, 6, 9]}, cv=3)
        return library.cross_val_score(search, X, y, cv=6, n_jobs=n_jobs)

    return _drop_in(call)


def evaluate(scale, folder):
    """`evaluate`, two models, groups"""
    X, y = classes(2500 * scale)
    models = {"tree": _TREE, "logistic": LogisticRegression()}
    return _evaluation(models, X, y, sk.GroupKFold(5), np.arange(len(y)) // 8)


def evaluate_in_time(scale, folder):
    """`evaluate`, rolling windows"""
    X, y = numbers(2500 * scale)
    days = pd.date_range("2020", periods=len(y), freq="h")
    models = {"tree": DecisionTreeRegressor(max_depth=8, random_state=0)}
    return _evaluation(models, X, y, dcv.splits.Rolling(8, time=days))


def evaluate_neighbours(scale, folder):
    """`evaluate`, neighbours, whose time goes into predicting"""
    return _evaluation({"neighbours": KNeighborsClassifier()}, *classes(2000 * scale), _FOLDS)


def evaluate_repeats(scale, folder):
    """`evaluate`, 5 folds repeated 4 times"""
    X, y = classes(800 * scale)
    cv = sk.RepeatedStratifiedKFold(n_repeats=4, random_state=0)
    return Pair(
        lambda: dcv.evaluate(_TREE, X, y, repeats=4).summary()["mean"],
        lambda n_jobs: sk.cross_val_score(_TREE, X, y, cv=cv, n_jobs=n_jobs).mean(),
        tolerance=0.03,
    )


def evaluate_leaving_one_out(scale, folder):
    """`evaluate`, pooled AUC under leave-one-out"""
    X, y = classes(60 * scale)
    model, cv = LogisticRegression(), sk.LeaveOneOut()

    def theirs(n_jobs):
        said = sk.cross_val_predict(model, X, y, cv=cv, method="decision_function", n_jobs=n_jobs)
        return roc_auc_score(y, said)

    def ours():
        return dcv.evaluate(model, X, y, cv=cv, scoring="roc_auc").summary()["estimate"]

    return Pair(ours, theirs)


def evaluate_survival(scale, folder):
    """`evaluate`, a Cox model"""
    X, time = numbers(500 * scale)
    y = Surv.from_arrays(X[:, -1] < 0.7, time - time.min() + 1)
    return _evaluation({"Cox": CoxPHSurvivalAnalysis()}, X, y, _FOLDS)


def evaluate_importance(scale, folder):
    """`evaluate` with importance; the peer adds `permutation_importance`"""
    X, y = classes(2000 * scale)

    def of_fold(train, test):
        model = clone(_TREE).fit(X[train], y[train])
        return permutation_importance(model, X[test], y[test], random_state=0).importances_mean

    def theirs(n_jobs):
        folds = Parallel(n_jobs)(delayed(of_fold)(*rows) for rows in _FOLDS.split(X))
        return np.mean(folds, axis=0).sum()

    def ours():
        return dcv.evaluate(_TREE, X, y, cv=_FOLDS, importance=True).importance["estimate"].sum()

    return Pair(ours, theirs, tolerance=0.1)


def evaluate_stopping_early(scale, folder):
    """`evaluate`, LightGBM with early stopping; the peer is a joblib loop"""
    X, y = numbers(2000 * scale)
    model = lightgbm.LGBMRegressor(n_estimators=150, learning_rate=0.3, n_jobs=1, verbose=-1)

    def of_fold(train, test):
        fit, stop = sk.train_test_split(train, test_size=0.1, random_state=0)
        stopping = {"eval_X": X[stop], "eval_y": y[stop]}
        stopping["callbacks"] = [lightgbm.early_stopping(10, verbose=False)]
        return clone(model).fit(X[fit], y[fit], **stopping).score(X[test], y[test])

    return Pair(
        lambda: dcv.evaluate(model, X, y, cv=_FOLDS, early_stopping=10).summary()["mean"],
        lambda n_jobs: np.mean(Parallel(n_jobs)(delayed(of_fold)(*at) for at in _FOLDS.split(X))),
        tolerance=0.02,
    )


def search_grid(scale, folder):
    """`search`, grid"""

    def peer(n_jobs):
        return sk.GridSearchCV(_TREE, _LEAVES, cv=_FOLDS, n_jobs=n_jobs)

    return _search("grid", peer, *classes(600 * scale), tolerance=1e-7)


def search_stored(scale, folder):
    """`search`, grid, with a store"""
    unstored = search_grid(scale, folder)

    def ours():
        with dcv.options(store=tempfile.mkdtemp(dir=folder)):
            return unstored.ours()

    return unstored._replace(ours=ours)


def search_tracked(scale, folder):
    """`search`, grid, with a time budget to spare and a tracker"""

    def peer(n_jobs):
        return sk.GridSearchCV(_TREE, _LEAVES, cv=_FOLDS, n_jobs=n_jobs)

    plain = _search("grid", peer, *classes(600 * scale), tolerance=1e-7, time_budget="1h")

    def ours():
        with dcv.options(on_result=[].append):
            return plain.ours()

    return plain._replace(ours=ours)


def search_random(scale, folder):
    """`search`, random"""

    def peer(n_jobs):
        return sk.RandomizedSearchCV(_TREE, _PENALTIES, n_iter=10 * scale, cv=_FOLDS, n_jobs=n_jobs)

    draws = {"space": _PENALTIES, "n_candidates": 10 * scale, "tolerance": 0.1}
    return _search("random", peer, *classes(300), **draws)


def search_halving(scale, folder):
    """`search`, halving; the peer halves rows"""

    def peer(n_jobs):
        return sk.HalvingGridSearchCV(_TREE, _LEAVES, cv=_FOLDS, n_jobs=n_jobs, random_state=0)

    return _search("halving", peer, *classes(1000 * scale), tolerance=None)


def search_race(scale, folder):
    """`search`, race; the peer runs the grid"""
    cv = sk.KFold(12, shuffle=True, random_state=0)

    def peer(n_jobs):
        return sk.GridSearchCV(_TREE, _LEAVES, cv=cv, n_jobs=n_jobs)

    return _search("race", peer, *classes(300 * scale), cv)


def _against_optuna(strategy, scale):
    X, y = classes(400 * scale)
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def theirs(n_jobs):
        def objective(trial):
            penalty = trial.suggest_float("ccp_alpha", 1e-4, 1e-1, log=True)
            model = clone(_TREE).set_params(ccp_alpha=penalty)
            return sk.cross_val_score(model, X, y, cv=_FOLDS, n_jobs=n_jobs).mean()

        study = optuna.create_study(direction="maximize")
        study.optimize(objective, n_trials=14)
        clone(_TREE).set_params(**study.best_params).fit(X, y)
        return study.best_value

    draws = {"space": _PENALTIES, "n_candidates": 14, "tolerance": 0.1}
    return _search(strategy, None, X, y, **draws)._replace(theirs=theirs)


def search_bayes(scale, folder):
    """`search`, Bayesian; the peer is Optuna"""
    return _against_optuna("bayes", scale)


def search_auto(scale, folder):
    """`search`, `auto`; the peer is Optuna with as many candidates"""
    return _against_optuna("auto", scale)


def bootstrap(scale, folder):
    """`bootstrap` of a tree"""
    X, y = classes(400)

    def out_of_bag(rows):
        left = np.bincount(rows, minlength=len(y)) == 0
        return clone(_TREE).fit(X[rows], y[rows]).score(X[left], y[left])

    return Pair(
        lambda: dcv.bootstrap(_TREE, X, y, n_replicates=60 * scale).summary()["estimate"],
        lambda n_jobs: _resampled(out_of_bag, len(y), 60 * scale, n_jobs),
        tolerance=0.05,
    )


def bootstrap_predictions(scale, folder):
    """`bootstrap_predictions`, F1"""
    X, y = classes(4000 * scale)
    said = LogisticRegression().fit(X, y).predict(X)
    study = {"scoring": "f1", "n_replicates": 200}
    return Pair(
        lambda: dcv.bootstrap_predictions(y, said, **study).summary()["estimate"],
        lambda n_jobs: _resampled(lambda at: f1_score(y[at], said[at]), len(y), 200, n_jobs),
        tolerance=0.01,
    )


def bootstrap_statistic(scale, folder):
    """`bootstrap_statistic`, a trimmed mean; the peer is a joblib loop"""
    data = np.random.default_rng(5).lognormal(size=3000 * scale)

    def trimmed(values):
        return np.sort(values)[len(values) // 10 : -len(values) // 10].mean()

    return Pair(
        lambda: dcv.bootstrap_statistic(trimmed, data).summary()["estimate"],
        lambda n_jobs: _resampled(lambda at: trimmed(data[at]), len(data), 2000, n_jobs),
        tolerance=0.01,
    )


def bootstrap_vectorized(scale, folder):
    """`bootstrap_statistic`, vectorised, two samples; the peer is SciPy"""
    samples = tuple(np.random.default_rng(5).lognormal(size=(2, 400 * scale)))
    settings = {"paired": False, "vectorized": True}

    def ratio(first, second, axis):
        return np.median(first, axis=axis) / np.median(second, axis=axis)

    def theirs(n_jobs):
        found = scipy.stats.bootstrap(samples, ratio, n_resamples=2000, batch=200, **settings)
        return found.confidence_interval

    def ours():
        return dcv.bootstrap_statistic(ratio, samples, **settings).summary()[["low", "high"]]

    return Pair(ours, theirs, tolerance=0.05)


def partitioned(scale, folder):
    """`search` of Parquet files, ridge; the peer reads them whole"""
    X, y = numbers(40_000 * scale, 24)
    table, path = pd.DataFrame(X).add_prefix("x").assign(y=y), tempfile.mkdtemp(dir=folder)
    for number, rows in enumerate(np.array_split(table.index, 8)):
        table.loc[rows].to_parquet(f"{path}/{number}.parquet", index=False)
    grid = {"alpha": [0.1, 10, 1000]}

    def theirs(n_jobs):
        whole = pd.read_parquet(path)
        search = sk.GridSearchCV(Ridge(), grid, n_jobs=n_jobs)
        return search.fit(whole.drop(columns="y"), whole["y"]).cv_results_["mean_test_score"]

    return Pair(lambda: dcv.search(Ridge(), grid, path, "y").summary()["estimate"], theirs, 0.01)

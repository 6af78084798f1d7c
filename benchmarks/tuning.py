"""Compare the model that `strategy="auto"` finds with Optuna's and FLAML's, in half their time.

    pip install flaml && python benchmarks/tuning.py [TASK ...] [--seconds 20] [--seeds 2]

All have the same space, five folds and all cores. Each winner is refitted, and its loss is measured
on 20,000 new rows. Optuna has its default sampler and prunes after each fold. FLAML starts from the
smallest model.
"""

import argparse
import time
import warnings

import joblib
import numpy as np
import optuna
from lightgbm import LGBMClassifier
from optuna.distributions import FloatDistribution as Floats
from optuna.distributions import IntDistribution as Integers
from sklearn import datasets
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, train_test_split
from xgboost import XGBRegressor

import dcv

FOLDS, N_NEW = KFold(5, shuffle=True, random_state=0), 20_000
BOOSTED = {
    "n_estimators": Integers(10, 1000, log=True),
    "learning_rate": Floats(0.01, 0.5, log=True),
    "colsample_bytree": Floats(0.3, 1),
}
TASKS = {
    "lightgbm": (
        LGBMClassifier(n_jobs=1, verbose=-1, random_state=0),
        BOOSTED
        | {"num_leaves": Integers(4, 200, log=True), "reg_lambda": Floats(0.01, 50, log=True)},
        datasets.make_classification(
            N_NEW + 6000, 16, n_informative=9, flip_y=0.05, random_state=0
        ),
        "neg_log_loss",
    ),
    "xgboost": (
        XGBRegressor(n_jobs=1),
        BOOSTED | {"max_depth": Integers(2, 10), "subsample": Floats(0.5, 1)},
        datasets.make_friedman1(N_NEW + 6000, noise=1, random_state=0),
        "neg_root_mean_squared_error",
    ),
    "forest": (
        ExtraTreesRegressor(random_state=0),
        {
            "n_estimators": Integers(10, 300, log=True),
            "max_features": Floats(0.1, 1),
            "min_samples_leaf": Integers(1, 40, log=True),
        },
        datasets.make_friedman1(N_NEW + 4000, 12, noise=3, random_state=0),
        "neg_root_mean_squared_error",
    ),
}


def losses(model, X, y, scoring):
    for train, test in FOLDS.split(X):
        yield -get_scorer(scoring)(clone(model).fit(X[train], y[train]), X[test], y[test])


def by_dcv(model, space, X, y, scoring, seconds, seed):
    settings = {"cv": FOLDS, "scoring": scoring, "refit": False, "random_state": seed}
    found = dcv.search(model, space, X, y, strategy="auto", time_budget=seconds / 2, **settings)
    return found.best_params


def by_optuna(model, space, X, y, scoring, seconds, seed):
    def objective(trial):
        params = {
            name: (trial.suggest_int if isinstance(each, Integers) else trial.suggest_float)(
                name, each.low, each.high, log=each.log
            )
            for name, each in space.items()
        }
        so_far = []
        for loss in losses(clone(model).set_params(**params), X, y, scoring):
            so_far.append(loss)
            trial.report(np.mean(so_far), len(so_far))
            if trial.should_prune():
                raise optuna.TrialPruned
        return np.mean(so_far)

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, timeout=seconds, n_jobs=joblib.cpu_count())
    return study.best_params


def by_flaml(model, space, X, y, scoring, seconds, seed):
    from flaml import CFO, tune

    def domain(each):
        if isinstance(each, Integers):
            return (tune.lograndint if each.log else tune.randint)(each.low, each.high + 1)
        return (tune.loguniform if each.log else tune.uniform)(each.low, each.high)

    def objective(params):
        tried = clone(model).set_params(n_jobs=joblib.cpu_count(), **params)
        return {"loss": np.mean(list(losses(tried, X, y, scoring)))}

    config, goal = (
        {name: domain(each) for name, each in space.items()},
        {"metric": "loss", "mode": "min"},
    )
    smallest = {n: space[n].low for n in ("n_estimators", "num_leaves", "max_depth") if n in space}
    searcher = CFO(space=config, low_cost_partial_config=smallest, seed=seed, **goal)
    limits = {"time_budget_s": seconds, "num_samples": -1, "verbose": 0}
    return tune.run(objective, config, search_alg=searcher, **limits, **goal).best_config


def main(names, seconds, n_seeds):
    print(
        "| Task | dcv | Optuna | FLAML | dcv's loss over the better peer's |\n|---|--:|--:|--:|--:|"
    )
    for name in names:
        model, space, table, scoring = TASKS[name]
        X, X_new, y, y_new = train_test_split(*table, test_size=N_NEW, random_state=0)
        means, cells = [], []
        for tune in (by_dcv, by_optuna, by_flaml):
            start = time.monotonic()
            winners = [tune(model, space, X, y, scoring, seconds, seed) for seed in range(n_seeds)]
            spent = (time.monotonic() - start) / n_seeds
            fitted = (clone(model).set_params(**params).fit(X, y) for params in winners)
            means.append(np.mean([-get_scorer(scoring)(each, X_new, y_new) for each in fitted]))
            cells.append(f"{means[-1]:.4f} in {spent:.0f} s")
        print(f"| {name} | {' | '.join(cells)} | {means[0] / min(means[1:]):.3f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default all")
    parser.add_argument("--seconds", type=float, default=20, help="for each peer")
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    main(arguments.tasks or list(TASKS), arguments.seconds, arguments.seeds)

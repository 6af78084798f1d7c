"""What `race` saves on random searches of 50 boosted or forest candidates, and what it loses."""

import argparse
import time
from typing import Any

import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import loguniform, randint, uniform
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier

import dcv

BOOSTED = {
    "learning_rate": loguniform(0.02, 0.5),
    "num_leaves": randint(4, 32),
    "min_child_samples": randint(5, 80),
    "colsample_bytree": uniform(0.4, 0.6),
}
FOREST = {
    "max_depth": randint(3, 16),
    "min_samples_leaf": randint(1, 20),
    "max_features": uniform(0.1, 0.6),
}
SMALL = {"n_estimators": 30, "max_bin": 31, "n_jobs": 1, "verbose": -1}
TASKS = {
    "LightGBM, RMSE": (LGBMRegressor(**SMALL), BOOSTED, "rmse"),
    "LightGBM, log loss": (LGBMClassifier(**SMALL), BOOSTED, "log_loss"),
    "extra trees, R2": (ExtraTreesRegressor(10), FOREST, "r2"),
    "random forest, ROC AUC": (RandomForestClassifier(8), FOREST, "roc_auc"),
}
N_ROWS = 1500
FIRST_SEED = 10  # the rule's margins were chosen on the seeds below it


def timed_search(task: str, seed: int, strategy: str) -> tuple[Any, float]:
    """Search one generated data set, and count the processor's seconds."""
    model, space, scoring = TASKS[task]
    if scoring in ("rmse", "r2"):
        X, y = make_friedman1(N_ROWS, noise=1, random_state=seed)
    else:
        X, y = make_classification(N_ROWS, 10, n_informative=6, flip_y=0.1, random_state=seed)
    how = {"strategy": strategy, "n_candidates": 50, "refit": False, "random_state": seed}
    began = time.process_time()
    with dcv.options(n_jobs=1, progress=False):
        results = dcv.search(model, space, X, y, scoring=scoring, **how)
    return results, time.process_time() - began


def errors_behind(full: Any, race: Any) -> float:
    """Measure how far the race's pick trails the full winner, in that one's standard errors."""
    table = full.summary().set_index("candidate")
    best = table.loc[table["rank"].idxmin()]
    picked = race.summary().set_index("candidate")["rank"].idxmin()
    return abs(best["estimate"] - table["estimate"][picked]) / (best["std"] / best.n_splits**0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=15, help="for each task")
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + parser.parse_args().data_sets):
        for task in TASKS:
            (full, whole), (race, part) = (timed_search(task, seed, s) for s in ("random", "race"))
            trials = len(race.scores) / len(full.scores)
            rows.append((task, part / whole, trials, errors_behind(full, race) <= 1))
    table = pd.DataFrame(rows, columns=["task", "time", "trials", "within one error"])
    both = pd.concat([table, table.assign(task="all")])
    print(both.groupby("task", sort=False).mean().to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()

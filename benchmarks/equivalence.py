"""Check that equivalent shortcuts leave the distribution of scores as it is.

    python benchmarks/equivalence.py [N_SEEDS]

Forests are scored on one split under many seeds, with trees cut to each shape and with trees grown
to it. Bootstraps are run on the same resamples with and without the shortcuts.
"""

import sys

import numpy as np
from scipy import stats
from sklearn import datasets, ensemble
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv

GRID = {"max_depth": [2, 4, 8, None], "min_samples_split": [2, 20]}
TUMOURS = datasets.load_breast_cancer(return_X_y=True)
DIABETES = datasets.load_diabetes(return_X_y=True)
FORESTS = {
    "Random forest, Brier score": (ensemble.RandomForestClassifier(10), TUMOURS, "brier"),
    "Random forest, MSE": (ensemble.RandomForestRegressor(10, max_features=0.5), DIABETES, "mse"),
    "Extra trees, MSE": (ensemble.ExtraTreesRegressor(10), DIABETES, "mse"),
}
BOOTSTRAPS = {
    "Logistic regression, AUC": (
        make_pipeline(StandardScaler(), LogisticRegression()),
        TUMOURS,
        "roc_auc",
    ),
    "Lasso, MSE": ({a: Lasso(a) for a in (0.01, 0.1)}, DIABETES, "mse"),
}


def forest_scores(model, data, metric, seeds, exact):
    settings = {"cv": dcv.splits.Holdout(0.3), "scoring": metric, "refit": False}
    with dcv.options(exact=exact, n_jobs=1):
        runs = (dcv.search(model, GRID, *data, random_state=seed, **settings) for seed in seeds)
        return np.array([run.scores["score"] for run in runs])


def main(n_seeds):
    print("| Forest | Largest gap of means | Ratio of spreads | Least p, of 8 shapes |")
    print("|---|--:|--:|--:|")
    for name, case in FORESTS.items():
        cut = forest_scores(*case, range(n_seeds), None)
        grown = forest_scores(*case, range(n_seeds, 2 * n_seeds), True)
        gaps = np.abs(stats.ttest_ind(cut, grown).statistic)
        spreads, p = cut.std(axis=0) / grown.std(axis=0), stats.ks_2samp(cut, grown).pvalue
        ratios = f"{spreads.min():.2f} to {spreads.max():.2f}"
        print(f"| {name} | {gaps.max():.1f} | {ratios} | {p.min():.2f} |")
    print("\n| Bootstrap | Largest move of the estimate or a bound, in Monte Carlo errors |")
    print("|---|--:|")
    for name, (models, data, metric) in BOOTSTRAPS.items():
        tables = []
        for exact in (None, True):
            with dcv.options(exact=exact, n_jobs=1):
                tables.append(dcv.bootstrap(models, *data, scoring=metric).summary())
        moves = (tables[0][c] - tables[1][c] for c in ("estimate", "low", "high"))
        error = tables[1]["std"] / np.sqrt(tables[1]["n_splits"])
        print(f"| {name} | {max((move.abs() / error).max() for move in moves):.2g} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)

"""Time dcv's bootstraps beside a loop over scikit-learn, and beside SciPy's `bootstrap`.

    python benchmarks/bootstraps.py [JOB ...] [--share 1]

Both sides run in this process, and are measured in seconds of processor time. `--share` scales
the number of replicates. The answers must agree to within their Monte Carlo error.
"""

import argparse
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import dcv


def optimism(model, n_rows, scoring, n_replicates, has_text=False):
    """Give dcv's call and the usual loop, for a score that is corrected for optimism."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 10))
    y = (random.random(n_rows) < expit(X[:, :4].sum(axis=1) / 2 - 1)) * 1
    if has_text:
        X = pd.DataFrame(X).add_prefix("x").assign(site=random.choice(list("abcd"), n_rows))
    score = get_scorer(scoring)

    def ours():
        keywords = {"scoring": scoring, "estimates": ["optimism"], "n_replicates": n_replicates}
        return dcv.bootstrap(model, X, y, **keywords).summary(method="optimism")["estimate"]

    def change(rows):
        drawn = X.take(rows, axis=0), y[rows]
        fitted = clone(model).fit(*drawn)
        return score(fitted, X, y) - score(fitted, *drawn)

    def loop():
        changes = [change(random.integers(n_rows, size=n_rows)) for _ in range(n_replicates)]
        return score(clone(model).fit(X, y), X, y) + np.mean(changes)

    return ours, loop


def bca(function, sizes, n_replicates):
    """Give dcv's call and SciPy's, for the BCa interval of a vectorised statistic."""
    random, paired = np.random.default_rng(0), len(set(sizes)) == 1
    shared = random.normal(size=max(sizes))
    data = tuple(10 * (at + 1) + shared[:n] + random.normal(size=n) for at, n in enumerate(sizes))
    keywords = {"paired": paired, "vectorized": True}

    def ours():
        results = dcv.bootstrap_statistic(function, data, n_replicates=n_replicates, **keywords)
        return results.summary()[["low", "high"]]

    def scipy():
        found = stats.bootstrap(data, function, n_resamples=n_replicates, batch=200, **keywords)
        return found.confidence_interval

    return ours, scipy


def correlation(a, b, axis):
    return stats.pearsonr(a, b, axis=axis).statistic


def gap(a, b, axis):
    return a.mean(axis=axis) - b.mean(axis=axis)


LOGISTIC = LogisticRegression()
SCALED = make_pipeline(StandardScaler(), LogisticRegression(C=np.inf))
ENCODED = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["site"]), remainder=StandardScaler()), LOGISTIC
)
# Each has its number of replicates.
JOBS = {
    "logistic_auc_1000_rows": (partial(optimism, LOGISTIC, 1000, "roc_auc"), 1000),
    "logistic_auc_20000_rows": (partial(optimism, LOGISTIC, 20_000, "roc_auc"), 400),
    "scaled_unpenalised_brier": (partial(optimism, SCALED, 1000, "neg_brier_score"), 1000),
    "column_transformer_auc": (partial(optimism, ENCODED, 1000, "roc_auc", has_text=True), 400),
    "trimmed_mean": (partial(bca, partial(stats.trim_mean, proportiontocut=0.1), [5000]), 10_000),
    "correlation": (partial(bca, correlation, [5000, 5000]), 10_000),
    "two_small_samples": (partial(bca, gap, [80, 130]), 10_000),
}


def timed(call):
    start = time.process_time()
    return np.ravel(call()), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"of {', '.join(JOBS)}")
    parser.add_argument("--share", type=float, default=1)
    given, wrong = parser.parse_args(), []
    print("| Job | Replicates | dcv | Peer | Ratio |\n|---|--:|--:|--:|--:|")
    for name in given.jobs:
        prepare, n_replicates = JOBS[name]
        n_replicates = round(given.share * n_replicates)
        prepare(2)[0]()  # imports are not timed
        (got, ours), (want, theirs) = map(timed, prepare(n_replicates))
        print(
            f"| {name} | {n_replicates:,} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}x |"
        )
        wrong += [] if np.allclose(got, want, rtol=0.02) else [name]
    sys.exit(f"The answers differ on {', '.join(wrong)}." if wrong else 0)


if __name__ == "__main__":
    with dcv.options(n_jobs=1), threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()

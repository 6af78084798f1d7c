"""What `best_estimate`, `compare` and `race` achieve. benchmarks/intervals.py runs these."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from populations import Line, Nearest, linear
from scipy.stats import norm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import RepeatedKFold

import dcv
from dcv.splits import Holdout, Rolling

Row = tuple[str, str, str]  # what was checked, the figure, and the figure wanted


class OneColumn(ClassifierMixin, BaseEstimator):
    """The nearer class mean on one column: candidates are as unlike as their columns."""

    def __init__(self, column: int = 0) -> None:
        self.column = column

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.array([0, 1])
        self.means_ = np.bincount(y, X[:, self.column]) / np.bincount(y)
        return self

    def predict(self, X: np.ndarray) -> Any:
        return np.abs(X[:, [self.column]] - self.means_).argmin(axis=1)


def useless_candidates(n_data_sets: int) -> Iterator[Row]:
    """50 classifiers of noise on 100 rows, whose true accuracy is 0.5."""
    random, found = np.random.default_rng(0), []
    for seed in range(n_data_sets):
        X, y = random.normal(size=(100, 50)), random.integers(2, size=100)
        results = dcv.search(
            OneColumn(), {"column": list(range(50))}, X, y, refit=False, random_state=seed
        )
        estimate, low, high = results.best_estimate()
        differs = (results.compare().p_adjusted < 0.05).any()
        found.append((results.summary().estimate.max(), estimate, low <= 0.5 <= high, differs))
    naive, corrected, covered, differs = np.mean(found, axis=0)
    yield "The best of 50 useless candidates: its mean score", f"{naive:.3f}", ""
    yield "Its `best_estimate()`", f"{corrected:.3f}", "0.475 to 0.525"
    yield "That interval covers 0.5", f"{covered:.1%}", ""
    yield "`compare()` finds a difference", f"{differs:.1%}", "at most 5%"


def after_strategies(n_data_sets: int) -> Iterator[Row]:
    """30 such classifiers on five folds, whose true accuracies are known.

    In noise every column is useless. Otherwise the classes lie 0 to 1.2 deviations apart.
    """
    searches: dict[str, dict[str, Any]] = {
        "grid": {},
        "random": {"n_candidates": 15},
        "halving": {},
        "race": {},
        "bayes": {"n_candidates": 15},
        "auto": {"n_candidates": 15},
    }
    kinds = {
        "noise": (200, np.zeros(30)),
        "signal": (200, np.linspace(0, 1.2, 30)),
        "much noise": (5000, np.zeros(30)),  # enough rows for auto to drop candidates too
    }
    for data, (n_rows, gaps) in kinds.items():
        for strategy, how in searches.items():
            random, found = np.random.default_rng(4), []
            for seed in range(n_data_sets):
                y = random.integers(2, size=n_rows)
                X = random.normal(size=(n_rows, 30)) + np.outer(y, gaps)
                how = {**how, "strategy": strategy, "refit": False, "random_state": seed}
                results = dcv.search(OneColumn(), {"column": list(range(30))}, X, y, **how)
                truth = norm.cdf(gaps[results.best_params["column"]] / 2)
                own = results.summary().query("rank == 1").estimate.iloc[0]
                estimate, low, high = results.best_estimate()
                found.append((own - truth, estimate - truth, low <= truth <= high))
            naive, bias, covered = np.mean(found, axis=0)
            what = f"`{strategy}` on {data}: bias of the score, of `best_estimate()`; its coverage"
            yield what, f"{naive:+.3f}, {bias:+.3f}; {covered:.1%}", "within 0.025; 92% or more"


def bootstrapped_candidates(n_data_sets: int) -> Iterator[Row]:
    """10 such classifiers, on 40 resamples."""
    random, found = np.random.default_rng(1), []
    models = {column: OneColumn(column) for column in range(10)}
    for seed in range(n_data_sets):
        X, y = random.normal(size=(100, 10)), random.integers(2, size=100)
        results = dcv.bootstrap(models, X, y, n_replicates=40, random_state=seed)
        found.append((results.summary().estimate.max(), results.best_estimate()["estimate"]))
    naive, corrected = np.mean(found, axis=0)
    yield "The best of 10 in a bootstrap: its mean score", f"{naive:.3f}", ""
    yield "Its `best_estimate()`", f"{corrected:.3f}", "0.475 to 0.525"


def few_folds(n_data_sets: int) -> Iterator[Row]:
    """Three ridge penalties on 150 rows, by RMSE, for which the folds are resampled."""
    random, alphas = np.random.default_rng(2), [0.1, 3, 30]

    def rmse(alpha: float, n_rows: int) -> float:
        model = Ridge(alpha).fit(*linear(random, n_rows)[:2])
        X, y, _ = linear(random, 2000)
        return root_mean_squared_error(y, model.predict(X))

    for cv in (3, 5):
        truth = {a: np.mean([rmse(a, 150 - 150 // cv) for _ in range(400)]) for a in alphas}
        covered = []
        for seed in range(n_data_sets):
            X, y, _ = linear(random, 150)
            results = dcv.search(
                Ridge(), {"alpha": alphas}, X, y, cv=cv, scoring="rmse", random_state=seed
            )
            _, low, high = results.best_estimate()
            covered.append(low <= truth[results.best_params["alpha"]] <= high)
        what = f"`best_estimate()` covers the RMSE of the best of 3 penalties, on {cv} folds"
        yield what, f"{np.mean(covered):.1%}", "92% or more"


def racing(n_data_sets: int) -> Iterator[Row]:
    """50 ridge penalties over 4 x 5 folds of 200 rows, with 35 idle features added."""
    random, found = np.random.default_rng(0), []
    grid = {"alpha": np.logspace(-2, 4, 50)}
    for seed in range(n_data_sets):
        X, y, _ = linear(random, 200)
        X = np.hstack([X, random.normal(size=(200, 35))])
        cv = RepeatedKFold(n_repeats=4, random_state=seed)
        full, race = (
            dcv.search(Ridge(), grid, X, y, cv=cv, strategy=strategy, refit=False)
            for strategy in ("grid", "race")
        )
        table = full.summary()
        best = table.loc[table.estimate.idxmax()]
        picked = table.estimate[grid["alpha"] == race.best_params["alpha"]].item()
        loss = (best.estimate - picked) / (best["std"] / np.sqrt(best.n_splits))
        found.append((len(race.scores) / len(full.scores), loss <= 1))
    shares, is_close = np.transpose(found)
    share = f"{shares.mean():.1%} (most {shares.max():.1%})"
    yield "`race`, 50 candidates, 20 splits: mean share of trials run", share, "under 40%"
    yield "Its pick is within a standard error of the grid's winner", f"{is_close.mean():.1%}", ""


def equal_models(n_data_sets: int) -> Iterator[Row]:
    """Two models that each read one of two equally useful columns, on 200 rows."""
    groups, time = np.arange(200) // 5, np.arange(200)
    designs: dict[str, tuple[Any, dict[str, Any]]] = {
        "five folds": (Line, {}),
        "five folds, unstable models": (Nearest, {}),
        "5 x 5 folds": (Line, {"repeats": 5}),
        "5 x 5 folds, unstable models": (Nearest, {"repeats": 5}),
        "five folds of 40 groups": (Line, {"groups": groups}),
        "overlapping windows": (Line, {"cv": Rolling(20, test_size=30, step=3), "time": time}),
        "a holdout": (Line, {"cv": Holdout(0.5)}),
    }
    for name, (kind, design) in designs.items():
        differs = _share_that_differ(kind, design, 0.4, n_data_sets)
        yield f"`compare()` parts equal models: {name}", f"{differs:.1%}", "at most 7%"
    for name in ("five folds", "5 x 5 folds"):
        differs = _share_that_differ(*designs[name], 0.1, n_data_sets)
        yield f"`compare()` finds a real gap: {name}", f"{differs:.1%}", ""


def _share_that_differ(kind: Any, design: dict[str, Any], slope: float, n_data_sets: int) -> float:
    random, models, found = np.random.default_rng(3), {"a": kind([0]), "b": kind([1])}, []
    for seed in range(n_data_sets):
        both = random.normal(size=(200, 3))
        if "groups" in design:
            both = (both + random.normal(size=(200, 3))[design["groups"]]) / np.sqrt(2)
        X, y = both[:, :2], both @ [0.4, slope, 1]
        results = dcv.evaluate(models, X, y, scoring="mse", random_state=seed, **design)
        found.append(results.compare()["p"].item() < 0.05)
    return float(np.mean(found))


CHECKS = (
    equal_models,
    useless_candidates,
    after_strategies,
    bootstrapped_candidates,
    few_folds,
    racing,
)

"""How often dcv's default 95% intervals cover their targets, and what its selection tools do.

    python benchmarks/intervals.py [--data-sets 400] [--cache FOLDER] [--only TEXT]

Prints the Markdown tables of docs/statistics.md. Estimates come from dcv's public calls, and true
values from scikit-learn alone, on fresh rows. Everything is seeded.
"""

import argparse
import pickle
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from populations import GROUP_SIZE, POPULATIONS, Sample
from selection import CHECKS
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.model_selection import RepeatedKFold, ShuffleSplit
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import dcv
from dcv.splits import Holdout, Rolling

WIDEST = 2.3  # times the narrowest honest width
REPLICATES = 200
TRUTH_FITS, TRUTH_ROWS, ROWS_FOR_ONE_MODEL = 400, 2000, 10_000

MODELS = {
    "least squares": LinearRegression(),
    "regression tree": DecisionTreeRegressor(random_state=0),
    "ridge classifier": RidgeClassifier(),
    "tree": DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
}
REGRESSION = {
    "r2": metrics.r2_score,
    "mse": metrics.mean_squared_error,
    "mae": metrics.mean_absolute_error,
}
CLASSIFICATION = {
    "accuracy": metrics.accuracy_score,
    "roc_auc": metrics.roc_auc_score,
    "f1": metrics.f1_score,
}
# For each design: its `cv` from a seed, the share of rows trained on, and the coverage it owes.
DESIGNS: dict[str, tuple[Callable[[int], Any], float, float | None]] = {
    "5-fold": (lambda seed: 5, 0.8, 0.92),
    "10-fold": (lambda seed: 10, 0.9, 0.92),
    "5 x 5-fold": (lambda seed: RepeatedKFold(n_repeats=5, random_state=seed), 0.8, 0.90),
    "shuffle-split": (lambda seed: ShuffleSplit(20, test_size=0.2, random_state=seed), 0.8, 0.90),
    "holdout": (lambda seed: Holdout(0.25, seed), 0.75, 0.90),
    "forward": (lambda seed: 5, np.nan, None),
    "bootstrap": (lambda seed: None, 1, 0.92),
    "predictions": (lambda seed: None, np.nan, None),
}


class Scenario(NamedTuple):
    design: str
    population: str
    n_rows: int
    model: str

    @property
    def metrics(self) -> dict[str, Any]:
        return CLASSIFICATION if is_classifier(MODELS[self.model]) else REGRESSION

    def draw(self, random: np.random.Generator, n_rows: int | None = None) -> Sample:
        return POPULATIONS[self.population](random, n_rows or self.n_rows)

    def fit(self, sample: Sample, rows: Any = slice(None)) -> Any:
        return clone(MODELS[self.model]).fit(sample.X[rows], sample.y[rows])

    def score(self, fitted: Any, sample: Sample, rows: Any = slice(None)) -> list[float]:
        X, y = sample.X[rows], sample.y[rows]
        labels = fitted.predict(X)
        return [
            metric(y, _ranking(fitted, X) if name == "roc_auc" else labels)
            for name, metric in self.metrics.items()
        ]


FOUR = (
    ("linear", "least squares"),
    ("linear", "regression tree"),
    ("two classes", "ridge classifier"),
    ("two classes", "tree"),
)
AWKWARD = (("heavy tails", "least squares"), ("20% positive", "ridge classifier"))
EXTREME = (("random classes", "ridge classifier"), ("distant classes", "ridge classifier"))
GROUPED = (("grouped", "least squares"), ("grouped classes", "tree"))
SERIES = (("series", "least squares"), ("series of classes", "tree"))
SCENARIOS = [
    Scenario(design, population, n_rows, model)
    for design, n_rows, cases in (
        ("5-fold", 100, (*FOUR, *AWKWARD, *EXTREME)),
        ("5-fold", 500, (*FOUR, *AWKWARD, *EXTREME)),
        ("10-fold", 200, FOUR[::3]),
        ("5-fold", 30 * GROUP_SIZE, GROUPED),
        ("5 x 5-fold", 500, (FOUR[0], *FOUR[2:], *AWKWARD)),
        ("shuffle-split", 500, (FOUR[0], *FOUR[2:], *AWKWARD)),
        ("holdout", 500, (*FOUR, *AWKWARD)),
        ("forward", 600, (*SERIES, ("slow series", "least squares"))),
        ("predictions", 200, (FOUR[0], FOUR[2], *AWKWARD)),
        ("bootstrap", 30 * GROUP_SIZE, GROUPED[:1]),
        ("bootstrap", 200, (FOUR[0], FOUR[2], *AWKWARD, FOUR[3])),
    )
    for population, model in cases
]


def _ranking(fitted: Any, X: np.ndarray) -> np.ndarray:
    has_margin = hasattr(fitted, "decision_function")
    return fitted.decision_function(X) if has_margin else fitted.predict_proba(X)[:, 1]


def expected_scores(scenario: Scenario, random: np.random.Generator) -> np.ndarray:
    """The mean score on new rows of models that are trained as the design trains them."""
    scores = []
    for _ in range(TRUTH_FITS):
        sample = scenario.draw(random)
        if scenario.design == "forward":
            for train, test in Rolling(5).split(sample.X):
                scores.append(scenario.score(scenario.fit(sample, train), sample, test))
            continue
        rows = np.arange(round(scenario.n_rows * DESIGNS[scenario.design][1]))
        if scenario.design == "bootstrap":
            units = rows.reshape(-1, GROUP_SIZE if sample.known else 1)
            rows = random.choice(units, len(units)).ravel()
        scores.append(scenario.score(scenario.fit(sample, rows), scenario.draw(random, TRUTH_ROWS)))
    return np.mean(scores, axis=0)


def simulate(scenario: Scenario, n_data_sets: int) -> Iterator[tuple[list[dcv.Results], Any]]:
    """For each data set, its studies and the true value of each metric."""
    random = np.random.default_rng(zlib.crc32(repr(tuple(scenario)).encode()))
    model, names = MODELS[scenario.model], list(scenario.metrics)
    if scenario.design == "predictions":
        fitted = scenario.fit(scenario.draw(random))
        truth: Any = scenario.score(fitted, scenario.draw(random, 1_000_000))
    elif scenario.design != "holdout":
        truth = expected_scores(scenario, random)
    for seed in range(n_data_sets):
        X, y, known = sample = scenario.draw(random)
        cv, shared = DESIGNS[scenario.design][0](seed), {"random_state": seed, **known}
        if scenario.design == "predictions":
            outputs = (_ranking(fitted, X) if n == "roc_auc" else fitted.predict(X) for n in names)
            studies = [
                dcv.bootstrap_predictions(y, output, scoring=name, **shared)
                for name, output in zip(names, outputs, strict=True)
            ]
        elif scenario.design == "bootstrap":
            studies = [dcv.bootstrap(model, X, y, n_replicates=REPLICATES, scoring=names, **shared)]
        else:
            studies = [dcv.evaluate(model, X, y, cv=cv, scoring=names, **shared)]
        if scenario.design == "holdout":
            fitted = scenario.fit(sample, next(cv.split(X, y))[0])
            truth = scenario.score(fitted, scenario.draw(random, ROWS_FOR_ONE_MODEL))
        yield studies, truth


def table_row(scenario: Scenario, simulated: list[tuple[list[dcv.Results], Any]]) -> str:
    """Each metric's coverage in percent and width ratio, in bold where it misses."""
    rows = pd.concat(study.summary() for studies, _ in simulated for study in studies)
    rows["truth"] = np.concatenate([truth for _, truth in simulated])
    owed, cells = DESIGNS[scenario.design][2], []
    for name, own in rows.groupby("metric", sort=False):
        coverage = own.truth.between(own.low, own.high).mean()
        narrowest = 2 * 1.96 * np.sqrt(np.mean((own.estimate - own.truth) ** 2))
        ratio = (own.high - own.low).mean() / narrowest
        cell = f"{name} {100 * coverage:.1f} ({ratio:.2f})"
        cells.append(f"**{cell}**" if owed and (coverage < owed or ratio > WIDEST) else cell)
    return f"| {' | '.join(map(str, (*scenario, *cells)))} |"


def cached(folder: Path | None, name: str, compute: Callable[[], Any]) -> Any:
    if folder is None:
        return list(compute())
    if not (path := folder / f"{name}.pickle").exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(list(compute())))
    return pickle.loads(path.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-sets", type=int, default=400, help="for each scenario")
    parser.add_argument("--cache", type=Path, help="a folder that keeps finished scenarios")
    parser.add_argument("--only", default="", help="run the lines whose name holds this text")
    given = parser.parse_args()
    n = given.data_sets
    with dcv.options(n_jobs=1, progress=False):
        print("| Design | Data | Rows | Model | Coverage (width) | | |\n" + "|---" * 7 + "|")
        for scenario in SCENARIOS:
            if given.only in (name := " ".join(map(str, scenario))):
                simulated = cached(given.cache, f"{name} {n}", partial(simulate, scenario, n))
                print(table_row(scenario, simulated), flush=True)
        print("\n| Check | Measured | Wanted |\n|---|---|---|")
        for check in CHECKS:
            if given.only in check.__name__:
                lines = cached(given.cache, f"{check.__name__} {n}", partial(check, n))
                print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


if __name__ == "__main__":
    main()

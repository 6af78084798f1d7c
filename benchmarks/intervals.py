"""How often dcv's default 95% intervals cover their targets, and what its selection tools do.

    python benchmarks/intervals.py [TEXT ...] [--data-sets 400] [--processes 1]

Runs the scenarios and checks whose names contain any TEXT, and prints Markdown tables. A cell is
one metric in one scenario. Estimates come from dcv's public calls, and true values from
scikit-learn's metrics on fresh rows. Everything is seeded. The exit status is 1 if a cell misses.
"""

import argparse
import sys
import time
import warnings
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from designs import DESIGN_CHECKS
from populations import (
    CLASSES,
    POPULATIONS,
    Discriminant,
    Line,
    Nearest,
    NearestClass,
    Risk,
    Sample,
)
from selection import CHECKS
from sklearn.base import clone
from sklearn.metrics import check_scoring, get_scorer

import dcv
from dcv.metrics.names import _SHORT_NAMES, function_named
from dcv.splits import Rolling

AIM, WIDEST = 0.92, 1.5  # coverage; the median width of five folds over the narrowest honest one
REPLICATES, REPLICATES_WITHOUT_FITS = 50, 500
TRUTH_FITS, TRUTH_ROWS, ROWS_FOR_ONE_MODEL = 150, 2400, 240_000
SEARCHED_FOR_FINDINGS = 100  # data sets
REASONS = ("few_groups", "autocorrelated_losses", "heavy_tails", "extreme_score")

OF_AMOUNTS = [
    "r2",
    "mse",
    "rmse",
    "mae",
    "msle",
    "mape",
    "explained_variance",
    "neg_median_absolute_error",
    "neg_root_mean_squared_log_error",
    "max_error",
]
OF_LABELS = [
    "accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "f1",
    "jaccard",
    "matthews_corrcoef",
]
OF_PROBABILITIES = ["roc_auc", "average_precision", "log_loss", "brier"]
OF_THREE_CLASSES = [
    *["accuracy", "balanced_accuracy", "matthews_corrcoef", "log_loss", "brier"],
    *["roc_auc_ovr", "roc_auc_ovr_weighted"],
    *(f"{a}_{b}" for a in OF_LABELS[2:6] for b in ("macro", "micro", "weighted")),
]
# These have no block metric, so each takes dozens of calls of scikit-learn's function.
BY_SCORER = {
    "linear": "d2_absolute_error_score neg_mean_poisson_deviance neg_mean_gamma_deviance",
    "two classes": """d2_brier_score d2_log_loss_score positive_likelihood_ratio
        neg_negative_likelihood_ratio""",
    "three classes": "top_k_accuracy adjusted_rand_score",
}
# The metrics that scikit-learn lacks.
OF_CALIBRATION = ["calibration_slope", "calibration_intercept"]
FURTHER = {"survival": ["c_index"], "queries": ["ndcg"], "series": ["mase"]}
FURTHER |= {name: ["specificity", "npv", *OF_CALIBRATION] for name in CLASSES}


class Scenario(NamedTuple):
    design: str
    population: str
    n_rows: int
    model: str = "stable"  # or "unstable"; "by scorer" and "further" are it with other metrics

    @property
    def name(self) -> str:
        return ", ".join(map(str, self))

    @property
    def metrics(self) -> list[str]:
        if self.model == "by scorer":
            return BY_SCORER[self.population].split()
        if self.model == "further":
            return FURTHER[self.population]
        if self.population == "three classes":
            return OF_THREE_CLASSES
        return OF_LABELS + OF_PROBABILITIES if self.population in CLASSES else OF_AMOUNTS

    @property
    def estimator(self) -> Any:
        if self.population == "survival":
            return Risk()
        kinds = (Discriminant, NearestClass) if self.population in CLASSES else (Line, Nearest)
        return kinds[self.model == "unstable"]()

    @property
    def cv(self) -> Any:
        return Rolling(40, test_size=60, step=6) if self.design == "overlapping windows" else 5

    def draw(self, random: np.random.Generator, n_rows: int | None = None) -> Sample:
        return POPULATIONS[self.population](random, n_rows or self.n_rows)

    def fit(self, sample: Sample, rows: Any = slice(None)) -> Any:
        fitted = clone(self.estimator).fit(sample.X[rows], sample.y[rows])
        fitted.trained_on_ = sample.y[rows]
        return fitted

    def score(self, fitted: Any, sample: Sample, rows: Any, n_tested: int) -> list[float]:
        """Score a model on fresh rows. The largest error is of `n_tested` rows at a time."""
        X, y = sample.X[rows], sample.y[rows]
        if self.model == "further":
            return [_further(name, fitted, X, y, sample.known) for name in self.metrics]
        scorers = {name: get_scorer(_SHORT_NAMES.get(name, name)) for name in self.metrics}
        scores = check_scoring(fitted, scorers)(fitted, X, y)
        if "max_error" in scores:
            errors = np.abs(fitted.predict(X) - y)[: len(y) - len(y) % n_tested]
            scores["max_error"] = -errors.reshape(-1, n_tested).max(axis=1).mean()
        return [-scores[name] if name in _SHORT_NAMES else scores[name] for name in self.metrics]


def _further(name: str, fitted: Any, X: np.ndarray, y: np.ndarray, known: dict[str, Any]) -> float:
    """Compute a metric that scikit-learn lacks. The tests hold these to other libraries."""
    if name == "mase":
        return np.abs(fitted.predict(X) - y).mean() / np.abs(np.diff(fitted.trained_on_)).mean()
    response = fitted.predict_proba(X)[:, 1] if name in OF_CALIBRATION else fitted.predict(X)
    return function_named(name)(np.c_[y, known["groups"]] if name == "ndcg" else y, response)


def _scenarios(design: str, *cases: tuple) -> list[Scenario]:
    return [Scenario(design, *case) for case in cases]


HARD = (("rare events", 600), ("distant classes", 150), ("heavy tails", 300))
GROUPED = (("few groups", 240), ("unequal groups", 320), ("classes in unequal groups", 320))
SCENARIOS = [
    *_scenarios("5-fold", ("linear", 500), ("linear", 50), ("linear", 200, "unstable")),
    *_scenarios("5-fold", ("two classes", 500), ("two classes", 60), ("three classes", 200)),
    *_scenarios("5-fold", ("two classes", 200, "unstable"), ("40 features", 100), *HARD),
    *_scenarios("5-fold", ("random classes", 200), ("groups", 240)),
    *_scenarios("5-fold", *GROUPED, *((name, 200, "by scorer") for name in BY_SCORER)),
    *_scenarios("5 x 5-fold", ("linear", 50), ("two classes", 100, "unstable"), *HARD[::2]),
    *_scenarios("5 x 5-fold", GROUPED[1]),
    *_scenarios("forward", ("series", 600), ("slow series", 600), ("series of classes", 600)),
    *_scenarios("overlapping windows", ("series", 600)),
    *_scenarios("holdout", ("linear", 100), ("rare events", 400), GROUPED[0]),
    *_scenarios("predictions", ("linear", 100), *HARD, *GROUPED[:2]),
    *_scenarios("predictions", ("classes in few groups", 240)),
    *_scenarios("bootstrap", ("linear", 100, "unstable"), *HARD, GROUPED[1]),
    *_scenarios("optimism", ("rare events", 800), ("two classes", 100, "unstable")),
]
CLINICAL, TIMED = (("two classes", 300), ("rare events", 600)), ("survival", 200)
for design, cases in {
    "5-fold": (*CLINICAL, ("classes in groups", 320), TIMED, ("queries", 320)),
    "forward": (("series", 600),),
    "holdout": (TIMED, ("queries", 320)),
    "predictions": (*CLINICAL, TIMED, ("queries", 320)),
    "optimism": (CLINICAL[0],),
}.items():
    SCENARIOS += _scenarios(design, *((*case, "further") for case in cases))


def expected_scores(scenario: Scenario, random: np.random.Generator) -> np.ndarray:
    """The mean score on new rows of models that are trained as the design trains them."""
    scores, n_rows = [], scenario.n_rows
    for number in range(TRUTH_FITS):
        sample = scenario.draw(random)
        if "time" in sample.known:
            cv = Rolling(5) if scenario.cv == 5 else scenario.cv
            windows = list(cv.split(sample.X))
            # The estimate is a mean over windows, so the truth is that of windows of their size.
            for train, test in windows[number % (step := len(windows) // 5) :: step]:
                scores.append(scenario.score(scenario.fit(sample, train), sample, test, len(test)))
            continue
        units = sample.known.get("groups", np.arange(n_rows))
        counts = random.permutation(units.max() + 1) % 5 > 0
        if scenario.design == "bootstrap":
            counts = random.multinomial(len(counts), np.full(len(counts), 1 / len(counts)))
        n_tested = round(n_rows * np.mean(counts == 0))
        if scenario.design == "optimism":
            counts, n_tested = np.ones_like(counts), n_rows
        fitted = scenario.fit(sample, np.arange(n_rows).repeat(counts[units]))
        scores.append(scenario.score(fitted, scenario.draw(random, TRUTH_ROWS), ..., n_tested))
    return np.nanmean(scores, axis=0)


def studies(scenario: Scenario, first: Sample, sample: Sample, seed: int) -> Iterator[dcv.Results]:
    """Run the design on one data set. Designs that judge one model train it on `first`."""
    model, names, (X, y, known) = scenario.estimator, scenario.metrics, sample
    given = {"scoring": names, "random_state": seed, **known}
    if scenario.design == "predictions":
        fitted, given["n_replicates"] = scenario.fit(first), REPLICATES_WITHOUT_FITS
        of_labels = [name for name in names if name not in OF_PROBABILITIES + OF_CALIBRATION]
        yield dcv.bootstrap_predictions(y, fitted.predict(X), **given | {"scoring": of_labels})
        if others := names[len(of_labels) :]:
            yield dcv.bootstrap_predictions(
                y, fitted.predict_proba(X), **given | {"scoring": others}
            )
    elif scenario.design == "holdout":
        if known:
            given["groups"] = np.append(first.known["groups"], known["groups"] + len(y))
        cv = [np.split(np.arange(2 * len(y)), 2)]
        yield dcv.evaluate(model, np.vstack([first.X, X]), np.append(first.y, y), cv=cv, **given)
    elif scenario.design in ("bootstrap", "optimism"):
        estimates = ["optimism"] if scenario.design == "optimism" else []
        yield dcv.bootstrap(model, X, y, n_replicates=REPLICATES, estimates=estimates, **given)
    else:
        repeats = 5 if scenario.design == "5 x 5-fold" else 1
        yield dcv.evaluate(model, X, y, cv=scenario.cv, repeats=repeats, **given)


def cells_of(scenario: Scenario, n_data_sets: int) -> pd.DataFrame:
    """Give each metric's coverage and width and, if it misses, how often a finding says why."""
    seed = zlib.crc32(scenario.name.encode())
    random = np.random.default_rng(seed)
    first = scenario.draw(random)
    if scenario.design in ("predictions", "holdout"):
        fresh = scenario.draw(random, ROWS_FOR_ONE_MODEL)
        truth: Any = scenario.score(scenario.fit(first), fresh, ..., scenario.n_rows)
    else:
        truth = expected_scores(scenario, random)
    method, tables, kept = "optimism" if scenario.design == "optimism" else None, [], []
    for number in range(n_data_sets):
        found = list(studies(scenario, first, scenario.draw(random), number))
        summaries = [each.summary(method=method)[["estimate", "low", "high"]] for each in found]
        tables.append(np.vstack(summaries))
        kept += [found] if number < SEARCHED_FOR_FINDINGS else []
    estimate, low, high = np.transpose(tables, (2, 0, 1))
    cells = pd.DataFrame({**scenario._asdict(), "metric": scenario.metrics})
    cells["coverage"] = ((low <= truth) & (truth <= high)).mean(axis=0)
    narrowest = 2 * 1.96 * np.sqrt(np.nanmean((estimate - truth) ** 2, axis=0))
    cells["width"] = np.nanmean(high - low, axis=0) / narrowest
    cells["is_low"] = cells.coverage < AIM - 2 * np.sqrt(AIM * (1 - AIM) / n_data_sets)
    notes = [pd.concat(each.notes for each in found) for found in kept if cells.is_low.any()]
    cells["explained"] = [
        np.mean([_explains(each, name) for each in notes]) if is_low else np.nan
        for name, is_low in zip(cells.metric, cells.is_low, strict=True)
    ]
    cells["misses"] = cells.is_low & ~(cells.explained >= 0.9)
    return cells


def _explains(notes: pd.DataFrame, metric: str) -> bool:
    is_about_it = notes.code.isin(REASONS[:2]) | notes.message.str.contains(rf"[Ii]ts {metric}\b")
    return bool((notes.code.isin(REASONS) & is_about_it).any())


def run(task: Any, n_data_sets: int) -> tuple[Any, float]:
    start = time.process_time()
    with dcv.options(n_jobs=1, progress=False), warnings.catch_warnings(action="ignore"):
        found = (
            cells_of(task, n_data_sets) if isinstance(task, Scenario) else list(task(n_data_sets))
        )
    return found, time.process_time() - start


def scenario_line(cells: pd.DataFrame) -> str:
    lowest = cells.loc[cells.coverage.idxmin()]
    low = [
        f"{'**' * c.misses}{c.metric} {c.coverage:.0%}{'**' * c.misses} ({c.explained:.0%})"
        for c in cells[cells.is_low].itertuples()
    ]
    columns = [*lowest.iloc[:4], f"{cells.coverage.median():.1%}"]
    columns += [f"{lowest.metric} {lowest.coverage:.1%}", f"{cells.width.median():.2f}"]
    return f"| {' | '.join(map(str, columns))} | {', '.join(low)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("texts", nargs="*", default=[""], help="such as '5-fold, rare events'")
    parser.add_argument("--data-sets", type=int, default=400, help="for each scenario")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--cells", help="a CSV file to write every cell to")
    given = parser.parse_args()
    named = {each.name: each for each in SCENARIOS} | {
        each.__name__: each for each in (*CHECKS, *DESIGN_CHECKS)
    }
    tasks = [task for name, task in named.items() if any(text in name for text in given.texts)]
    tables, lines, seconds = [], [], 0.0
    print("| Design | Data | Rows | Model | Median coverage | Lowest | Median width ", end="")
    print("| Under the aim (with a finding) |\n" + "|---" * 8 + "|")
    with ProcessPoolExecutor(given.processes) as pool:
        for found, spent in pool.map(partial(run, n_data_sets=given.data_sets), tasks):
            seconds += spent
            if isinstance(found, list):
                lines += found
            else:
                tables.append(found)
                print(scenario_line(found), flush=True)
    print("\n| Check | Measured | Wanted |\n|---|---|---|")
    misses = False
    if tables:
        cells = pd.concat(tables, ignore_index=True)
        width = cells.width[cells.design == "5-fold"].median()
        print(f"| Cells that miss, of {len(cells)} | {cells.misses.sum()} | 0 |")
        if not np.isnan(width):
            print(f"| Median width for five folds | {width:.2f} | at most {WIDEST} |")
        misses = cells.misses.any() or width > WIDEST
        if given.cells:
            cells.to_csv(given.cells, index=False)
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n")
    print(f"\n{seconds / 60:.1f} minutes of processor time")
    sys.exit(int(misses))


if __name__ == "__main__":
    main()

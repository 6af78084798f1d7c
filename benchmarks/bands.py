"""How fast a ROC band is, and how often the 95% intervals of dcv's diagnostics cover.

    python benchmarks/bands.py [speed] [curves] [others] [--data-sets 200]

Prints Markdown tables. Estimates come from dcv's public calls. True values come from scikit-learn
and numpy on fresh rows, for the model that is fitted on all the rows. Everything is seeded, and
times are CPU times on one core. The exit status is 1 if a figure misses its aim.
"""

import argparse
import sys
import time
import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve, roc_curve

import dcv

SPEED_AIM, AIM, FRESH_ROWS = 20, 0.92, 60_000
SLOPES = np.array([1.0, 0.7, 0.4, 0.0])
POINTS = {"roc": [0.01, 0.05, 0.1, 0.3, 0.6, 0.9], "pr": [0.05, 0.2, 0.5, 0.8, 0.95, 0.99]}
POINTS["decision"] = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9]


class Scenario(NamedTuple):
    call: str
    n_rows: int = 400
    intercept: float = -0.5
    tie: str = ""  # "groups", "time" or "weights"
    n_useless: int = 0
    keywords: tuple = ()


SCENARIOS = {
    "fixed predictions, 400 rows": Scenario("fixed"),
    "fixed predictions, 100 rows": Scenario("fixed", 100),
    "fixed predictions, 3,000 rows, 5% events": Scenario("fixed", 3000, -3.6),
    "fixed predictions, weights": Scenario("fixed", tie="weights"),
    "fixed predictions in time, 1,000 rows": Scenario("fixed", 1000, tie="time"),
    "5 folds": Scenario("evaluate"),
    "5 folds, 3 repeats": Scenario("evaluate", keywords=(("repeats", 3),)),
    "5 folds of 20 groups": Scenario("evaluate", tie="groups"),
    "bootstrap, optimism, 20 features": Scenario(
        "bootstrap", n_useless=16, keywords=(("estimates", ["optimism"]), ("n_replicates", 40))
    ),
}


def draw(scenario, n_rows, random):
    """Draw features, classes, amounts and the study's further arguments."""
    X = random.normal(size=(n_rows, len(SLOPES) + scenario.n_useless))
    signal, extra = X[:, : len(SLOPES)] @ SLOPES + scenario.intercept, {}
    if scenario.tie == "groups":
        extra["groups"] = np.arange(n_rows) // 20
        signal = signal + random.normal(0, 0.8, n_rows)[extra["groups"]]
    elif scenario.tie == "time":
        signal = signal + lfilter([0.6], [1, -0.8], random.normal(size=n_rows))
    elif scenario.tie == "weights":
        extra["sample_weight"] = random.lognormal(0, 0.7, n_rows)
    y = (random.random(n_rows) < expit(signal)).astype(int)
    return X, y, signal + random.normal(size=n_rows), extra


def study(scenario, X, y, extra, classifies):
    """Give the results, the model's predictions for any rows, and those that the curves bin."""
    if scenario.call == "fixed":

        def predict(rows):
            line = 1.2 * rows[:, :2] @ SLOPES[:2] + scenario.intercept
            return expit(line) if classifies else line

        blocks = {"block": 30} if scenario.tie == "time" else {}
        keywords = {"scoring": "brier" if classifies else "mse", "n_replicates": 2}
        return dcv.bootstrap_predictions(y, predict(X), **keywords, **extra, **blocks), predict
    model = LogisticRegression() if classifies else LinearRegression()
    results = getattr(dcv, scenario.call)(model, X, y, **extra, **dict(scenario.keywords))
    model.fit(X, y)
    return results, (lambda rows: model.predict_proba(rows)[:, 1]) if classifies else model.predict


def true_curve(kind, x, y, predicted, seen):
    if kind == "roc":
        return np.interp(x, *roc_curve(y, predicted)[:2])
    if kind == "pr":
        precision, recall, _ = precision_recall_curve(y, predicted)
        return np.interp(x, recall[::-1], precision[::-1])
    if kind == "decision":
        return np.array([np.mean((predicted >= t) * (y - (1 - y) * t / (1 - t))) for t in x])
    bins = np.quantile(seen, np.arange(1, 10) / 10).searchsorted(predicted)
    gaps = np.bincount(bins, y - predicted) / np.bincount(bins)
    return gaps + x if kind == "calibration" else gaps


def coverage_of_curves(n_data_sets):
    rows = {}
    for name, scenario in SCENARIOS.items():
        random, hits = np.random.default_rng(0), defaultdict(list)
        fresh, *truths, _ = draw(scenario, FRESH_ROWS, random)
        for _ in range(n_data_sets):
            X, *targets, extra = draw(scenario, scenario.n_rows, random)
            kinds = ["roc", "pr", "calibration", "decision"], ["residuals"]
            if scenario.call == "bootstrap":
                kinds = (["calibration"],)
            for y, truth, own in zip(targets, truths, kinds, strict=False):
                results, predict = study(scenario, X, y, extra, own != ["residuals"])
                for kind in own:
                    curve = results.curve(kind)
                    if kind in POINTS:
                        curve = curve[curve["x"].round(2).isin(POINTS[kind])]
                    true = true_curve(kind, curve["x"], truth, predict(fresh), predict(X))
                    hits[kind].append((curve["low"] <= true) & (true <= curve["high"]))
        rows[name] = {kind: np.mean(each, axis=0) for kind, each in hits.items()}
    print("| Design | " + " | ".join(kinds := next(iter(rows.values()))) + " |")
    print("|---" + "|--:" * len(kinds) + "|")
    for name, row in rows.items():
        cells = (f"{row[k].mean():.0%} ({row[k].min():.0%})" if k in row else "" for k in kinds)
        print(f"| {name} | {' | '.join(cells)} |")
    print("\nA cell is the mean coverage of a curve's points, and in brackets that of the worst.\n")
    return all(shares.mean() >= AIM for row in rows.values() for shares in row.values())


def coverage_of_others(n_data_sets):
    random, hits = np.random.default_rng(0), defaultdict(list)
    plain, grouped = Scenario("evaluate"), Scenario("evaluate", tie="groups")
    fresh, classes, _, _ = draw(plain, FRESH_ROWS, random)

    def note(name, row, true):
        hits[name].append(np.mean((row["low"] <= true) & (true <= row["high"])))

    for _ in range(n_data_sets):
        X, y, amounts, _ = draw(plain, plain.n_rows, random)
        model = LogisticRegression().fit(X, y)
        results = dcv.evaluate(model, X, y)
        chosen = results.threshold("f1")
        flagged = model.predict_proba(fresh)[:, 1] >= chosen["threshold"]
        note("F1 at the chosen threshold", chosen, f1_score(classes, flagged))
        is_right = pd.Series(model.predict(fresh) == classes)
        true = is_right.groupby(fresh[:, 0] > 1.3).mean()
        table = results.summary(by=X[:, 0] > 1.3)
        note("accuracy in a subgroup of 90%", table.iloc[0], true[False])
        note("accuracy in a subgroup of 10%", table.iloc[1], true[True])
        # Shuffling a column raises the squared error of a true line by twice its squared slope.
        table = dcv.evaluate(LinearRegression(), X, amounts, scoring="mse", importance=True)
        for row in table.importance.to_dict("records"):
            slope = SLOPES[row["feature"]]
            note(f"importance of a column of slope {slope}", row, 2 * slope**2)
        for n_groups in (8, 60):
            X, y, _, extra = draw(grouped, 20 * n_groups, random)
            results = dcv.evaluate(model, X, y, scoring="brier", **extra)
            X_new, y_new, _, _ = draw(grouped, 4000, random)
            losses = (results.refit().predict_proba(X_new)[:, 1] - y_new) ** 2
            true = losses.reshape(-1, 20).mean(axis=1)
            note(f"Brier score of a new group, from {n_groups}", results.new_group().iloc[0], true)
    print("| Interval | Coverage |\n|---|--:|")
    for name in sorted(hits):
        print(f"| {name} | {np.mean(hits[name]):.0%} |")
    return all(np.mean(each) >= AIM for each in hits.values())


def speed(_):
    random, n_rows, n_replicates = np.random.default_rng(0), 100_000, 1000
    y = (random.random(n_rows) < 0.3).astype(int)
    scores, grid = random.normal(y), np.arange(101) / 100

    def timed(work):
        start = time.process_time()
        return work(), time.process_time() - start

    def loop():
        samples = (random.integers(n_rows, size=n_rows) for _ in range(n_replicates))
        curves = [np.interp(grid, *roc_curve(y[rows], scores[rows])[:2]) for rows in samples]
        return np.quantile(curves, [0.025, 0.975], axis=0)

    keywords = {"scoring": "roc_auc", "n_replicates": n_replicates}
    results, of_study = timed(lambda: dcv.bootstrap_predictions(y, scores, **keywords))
    curve, of_band = timed(lambda: results.curve("roc"))
    ends, of_loop = timed(loop)
    apart = np.abs(curve[["low", "high"]].to_numpy().T - ends).max()
    print("| Work | Seconds | Times the loop |\n|---|--:|--:|")
    print(f"| A loop over `roc_curve` | {of_loop:.2f} | |")
    print(f"| `curve('roc')` | {of_band:.2f} | {of_loop / of_band:.0f} |")
    both = of_study + of_band
    print(f"| That, and `bootstrap_predictions` of the AUC | {both:.2f} | {of_loop / both:.0f} |")
    print(f"\nThe ends of the two bands differ by at most {apart:.4f}.\n")
    return of_loop / of_band >= SPEED_AIM and apart < 0.005


PARTS = {"speed": speed, "curves": coverage_of_curves, "others": coverage_of_others}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--data-sets", type=int, default=200)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with dcv.options(n_jobs=1):
        held = [PARTS[part](arguments.data_sets) for part in arguments.parts]
    sys.exit(not all(held))

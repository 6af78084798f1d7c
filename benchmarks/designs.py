"""The coverage of the intervals that belong to one design: further checks for `intervals.py`."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from populations import LEVEL, POPULATIONS, SLOPES, Discriminant, Line, linear, series
from scipy.special import ndtr
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score, r2_score, roc_auc_score
from sklearn.model_selection import LeaveOneOut

import dcv

Row = tuple[str, str, str]
Summarise = Callable[[np.random.Generator, int], pd.DataFrame]
WANTED = "92% or more"


def coverage(names: list[str], truth: object, summarise: Summarise, n: int) -> Iterator[Row]:
    """Count how often the last rows of a summary contain their true values."""
    random = np.random.default_rng(0)
    ends = [summarise(random, seed)[["low", "high"]].tail(len(names)) for seed in range(n)]
    low, high = np.transpose(ends, (2, 0, 1))
    for name, share in zip(names, ((low <= truth) & (truth <= high)).mean(axis=0), strict=True):
        yield name, f"{share:.1%}", WANTED


def design_leave_one_out(n: int) -> Iterator[Row]:
    def pooled(model: object, population: str, scoring: list[str]) -> Summarise:
        return lambda random, _: dcv.evaluate(
            model, *POPULATIONS[population](random, 60)[:2], cv=LeaveOneOut(), scoring=scoring
        ).summary()

    random, truths = np.random.default_rng(1), []
    for _ in range(200):
        (X, y, _), (new, amounts, _) = linear(random, 59), linear(random, 2000)
        line, classifier = Line().fit(X, y), Discriminant().fit(X, y > LEVEL)
        risk = classifier.predict_proba(new)[:, 1]
        of_classes = roc_auc_score(amounts > LEVEL, risk), f1_score(amounts > LEVEL, risk > 0.5)
        truths.append([r2_score(amounts, line.predict(new)), *of_classes])
    truth = np.mean(truths, axis=0)
    names = [f"Leave-one-out on 60 rows: pooled {name}" for name in ("R²", "AUC", "F1")]
    yield from coverage(names[:1], truth[:1], pooled(Line(), "linear", ["r2"]), n)
    summarise = pooled(Discriminant(), "two classes", ["roc_auc", "f1"])
    yield from coverage(names[1:], truth[1:], summarise, n)

    model, y = LogisticRegression(C=0.01), np.arange(60) % 2
    for gap in (0, 0.5):

        def draw(random: np.random.Generator, gap: float = gap) -> np.ndarray:
            return random.normal(size=(60, 2)) + np.outer(y, [gap, 0])

        def penalised(random: np.random.Generator, _: int, draw: Callable = draw) -> pd.DataFrame:
            keywords = {"cv": LeaveOneOut(), "scoring": "roc_auc"}
            return dcv.evaluate(model, draw(random), y, **keywords).summary()

        slopes = np.vstack([model.fit(draw(random), y).coef_ for _ in range(400)])
        true = ndtr(gap * slopes[:, 0] / np.linalg.norm(slopes, axis=1) / np.sqrt(2)).mean()
        name = f"The same AUC of a heavily penalised model, where it is {true:.2f}"
        yield from coverage([name], true, penalised, n)


class Truthful(Line):
    """Knows the true line, and has a `score` of its own: minus the mean absolute error."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Truthful":
        self.coef_ = np.append(LEVEL, SLOPES)
        return self

    def score(self, X: np.ndarray, y: np.ndarray) -> float:
        return -np.abs(self.predict(X) - y).mean()


def design_own_score(n: int) -> Iterator[Row]:
    for population, n_rows, text in (("linear", 200, "100 rows"), ("groups", 480, "30 groups")):

        def summarise(random: np.random.Generator, seed: int, case=(population, n_rows)) -> object:
            X, y, known = POPULATIONS[case[0]](random, case[1])
            cv = dcv.splits.Holdout(0.5)
            return dcv.evaluate(Truthful(), X, y, cv=cv, random_state=seed, **known).summary()

        name = f"A model's own `score` on a holdout of {text}"
        yield from coverage([name], -np.sqrt(2 / np.pi), summarise, n)


def design_two_samples(n: int) -> Iterator[Row]:
    def summarise(random: np.random.Generator, seed: int) -> pd.DataFrame:
        samples = random.exponential(2, 40), random.exponential(1, 90)
        return dcv.bootstrap_statistic(
            lambda a, b, axis: a.mean(axis) - b.mean(axis),
            samples,
            paired=False,
            vectorized=True,
            random_state=seed,
        ).summary()

    name = "`paired=False`: the gap between means of 40 and 90 exponential values"
    return coverage([name], 1, summarise, n)


def design_automatic_blocks(n: int) -> Iterator[Row]:
    for memory in (0.0, 0.7, 0.9):

        def summarise(random: np.random.Generator, seed: int, memory: float = memory) -> object:
            X, y, _ = series(random, 600, memory)
            keywords = {"block": "auto", "n_replicates": 500, "random_state": seed}
            return dcv.bootstrap_predictions(
                y, LEVEL + X @ SLOPES, scoring="mae", **keywords
            ).summary()

        name = f'`block="auto"`: MAE of 600 errors with a lag-1 correlation of {memory}'
        yield from coverage([name], np.sqrt(2 / np.pi), summarise, n)


def design_strata_and_weights(n: int) -> Iterator[Row]:
    def summarise(random: np.random.Generator, seed: int) -> pd.DataFrame:
        y = np.arange(200) < 25
        keywords = {"stratify": True, "sample_weight": random.uniform(0.2, 2, 200)}
        keywords |= {"scoring": "roc_auc", "n_replicates": 500, "random_state": seed}
        return dcv.bootstrap_predictions(y, random.normal(y * 2**0.5), **keywords).summary()

    return coverage(["Strata and weights: AUC of 25 events in 200 rows"], 0.8413, summarise, n)


def design_bca_of_refits(n: int) -> Iterator[Row]:
    def summarise(random: np.random.Generator, seed: int) -> pd.DataFrame:
        X, y, _ = linear(random, 100)
        keywords = {"statistic": lambda fit: fit.coef_[1], "scoring": "mse", "random_state": seed}
        return dcv.bootstrap(Line(), X, y, n_replicates=400, **keywords).summary(method="bca")

    return coverage(["BCa for a refitted coefficient, 100 rows"], SLOPES[0], summarise, n)


def design_steep_curves(n: int) -> Iterator[Row]:
    for n_features in (40, 5):
        random, truth = np.random.default_rng(0), 1.01 * (1 + n_features / (98 - n_features))
        samples = (linear(random, 100, n_features)[:2] for _ in range(n))
        keywords = {"scoring": "mse", "n_replicates": 200}
        rows = pd.concat(
            dcv.bootstrap(LinearRegression(), *s, **keywords).summary() for s in samples
        )
        case, leads = f"{n_features} features on 100 rows", rows["method"] == "cross_validation"
        wanted = "90% or more" if n_features == 40 else "at most 5%"
        yield f"A bootstrap of {case} leads with its folds", f"{leads.mean():.1%}", wanted
        both = f"{rows['estimate'].mean():.2f}; {rows['mean'].mean():.2f}"
        yield "Its MSE: `estimate`; out of bag", both, f"{truth:.2f}"
        covers = (rows["low"] <= truth) & (truth <= rows["high"])
        yield "That interval covers the MSE of training on all rows", f"{covers.mean():.1%}", WANTED


DESIGN_CHECKS = [
    design_leave_one_out,
    design_own_score,
    design_two_samples,
    design_automatic_blocks,
    design_strata_and_weights,
    design_bca_of_refits,
    design_steep_curves,
]
